"""Checks diff, stats and hash against NumPy: on a real model, at the ends of each type's range, and
on 500 million values, which take 3 GB of disk for a while. Arguments choose among real, edges and huge."""

import hashlib
import json
import math
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from scripts.lib import figures, models
from scripts.lib.figures import Figures
from scripts.lib.tools import Arg, binary, expect, run, scratch

TOLERANCE = 1e-6
SETTINGS = (("1", "portable"), ("2", "avx2"), ("7", "avx512"))


def ours(*args: Arg) -> Any:
    """Returns a command's JSON, which must not depend on the cores or on their kind."""
    outputs = {
        run("env", f"GOMAXPROCS={cores}", f"MODELFS_CPU={level}", binary(), *args, "--json", statuses=(0, 1))
        for cores, level in SETTINGS
    }
    expect(len(outputs) == 1, f"{args[0]} gives the same bytes on 1, 2 and 7 threads and at each CPU level")
    return json.loads(outputs.pop())["tensors"]


def worst_error(name: str, got: Figures, want: Figures) -> float:
    """Returns the largest relative error among the floats. All else must be equal."""
    worst = 0.0
    for key, value in want.items():
        if got[key] == value:
            continue
        error = abs(got[key] / value - 1) if isinstance(value, float) and value else math.inf
        if not error <= TOLERANCE:
            raise SystemExit(f"FAILED: {name}: {key} is {got[key]}, but NumPy gives {value}")
        worst = max(worst, error)
    return worst


def check_histogram(name: str, got: Figures, values: Any) -> None:
    counts = got["counts"]
    edges = got["start"] + got["width"] * np.arange(len(counts) + 1, dtype=np.longdouble)
    want = sum(np.histogram(piece, edges.astype(np.float64))[0] for piece in figures.pieces(values, np.float64))
    if counts != np.asarray(want).tolist() or sum(counts) != values.size or not counts[0] or not counts[-1]:
        raise SystemExit(f"FAILED: {name}: the histogram is {got}, but NumPy counts {want}")


def check(what: str, a: Path, b: Path, pairs: Any, wide: Any = np.float64) -> None:
    """Checks diff A B and stats B. pairs yields each tensor's name and its values in both."""
    differences, summaries = ours("diff", a, b), ours("stats", b)
    errors = []
    for name, x, y in pairs:
        errors.append(worst_error(name, differences[name], figures.difference(x, y, wide)))
        errors.append(worst_error(name, summaries[name], figures.summary(y, wide)))
        check_histogram(name, summaries[name]["histogram"], y)
    expect(len(errors) == 2 * len(differences), f"{what}: {len(differences)} tensors agree to {max(errors):.1e}")


def text(s: str | bytes) -> bytes:
    encoded = s.encode() if isinstance(s, str) else s
    return struct.pack("<Q", len(encoded)) + encoded


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{1 + len(values)}Q", len(values), *values)


def tree_digest(header: bytes, data: bytes, piece: int) -> str:
    leaves = (hashlib.sha256(data[at : at + piece]).digest() for at in range(0, len(data), piece))
    return hashlib.sha256(header + b"".join(leaves)).hexdigest()


def check_hashes(path: Path) -> None:
    """Computes the digests from their definition in docs/reference/commands.md."""
    stored, by_value = {}, {}
    for name, tensor in figures.gguf_tensors(path).items():
        values, raw = figures.decoded(tensor), tensor.data.tobytes()
        description = text(tensor.tensor_type.name) + numbers(*values.shape) + text("") + numbers(len(raw))
        stored[name] = tree_digest(text("modelfs stored 1") + text(description), raw, 1 << 20)
        flat = values.reshape(-1) + np.float32(0)
        tiles = b"".join(b"\4" + flat[at : at + 2048].tobytes() for at in range(0, flat.size, 2048))
        by_value[name] = tree_digest(text("modelfs values 1") + numbers(*values.shape), tiles, 64 * (1 + 4 * 2048))
    expect(ours("hash", path) == stored, "hash follows its definition")
    expect(ours("hash", "--values", path) == by_value, "hash --values follows its definition")


def real() -> None:
    original = models.real_gguf(models.SMOLLM, "f16")
    before = figures.gguf_tensors(original)
    for kind in ("Q8_0", "Q4_K_M"):
        quantized = models.real_gguf(models.SMOLLM, kind)
        after = figures.gguf_tensors(quantized)
        pairs = ((name, figures.decoded(before[name]), figures.decoded(after[name])) for name in before)
        check(f"SmolLM2 in f16 against {kind}", original, quantized, pairs)
    check_hashes(quantized)


def check_arrays(what: str, pairs: dict[str, tuple[Any, Any]], wide: Any) -> None:
    with scratch() as folder:
        paths = folder / "a.safetensors", folder / "b.safetensors"
        for side, path in enumerate(paths):
            save_file({name: pair[side] for name, pair in pairs.items()}, path)
        check(what, *paths, ((name, *pair) for name, pair in pairs.items()), wide)


def edges() -> None:
    """Squares of these overflow or vanish in float64, so NumPy works in long double."""
    expect(np.finfo(np.longdouble).maxexp > 2048, "long double is wider than float64 here")
    rng, shape = np.random.default_rng(0), (301, 1001)
    pairs = {}
    for dtype, sizes in (("f4", (1e38, 1.0, 1e-30, 1e-44)), ("f8", (1e307, 1e300, 1e-300, 1e-310))):
        for size in sizes:
            a, b = ((size * rng.uniform(-3, 3, shape)).astype(dtype) for _ in range(2))
            nearly = a.copy()
            nearly[::50, ::100] = np.nextafter(nearly[::50, ::100], 0)
            pairs[f"{dtype} near {size}"], pairs[f"{dtype} near {size}, nearly equal"] = (a, b), (a, nearly)
    for dtype, mean, spread in (("f4", 1e6, 0.1), ("f4", 1e30, 1e23), ("f8", 1e12, 1e-3), ("f8", 1e300, 1e287)):
        a, b = (rng.normal(mean, spread, shape).astype(dtype) for _ in range(2))
        pairs[f"{dtype} with mean {mean}"] = a, b
    a, b = (rng.normal(0, 1, shape) * 10.0 ** rng.uniform(-300, 300, shape) for _ in range(2))
    pairs["f8 of every size"], pairs["f8 against f4"] = (a, b), (a := rng.normal(0, 1, shape), a.astype("f4"))
    for dtype in ("i1", "u2", "i4", "u4", "i8", "u8"):
        info = np.iinfo(dtype)
        integers = rng.integers(info.min, info.max, shape, dtype)
        pairs[f"{dtype} off by one"] = integers, integers ^ (rng.random(shape) < 0.01)
    check_arrays("the ends of each range", pairs, np.longdouble)


def huge() -> None:
    a = np.random.default_rng(0).random((20_000, 25_000), np.float32)
    a += 100
    check_arrays("500 million values", {"huge": (a.astype(np.float16), a)}, np.float64)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("edges", "real", "huge"):
        {"real": real, "edges": edges, "huge": huge}[part]()
