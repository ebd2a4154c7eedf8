"""NCT files, and the haagenti-neural crate as their reference. The crate needs cargo."""

import functools
import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from scripts.lib import models
from scripts.lib.tools import ROOT, WORK, Arg, run, scratch

MADE_WITH = "written and decoded by haagenti-neural 0.1.0"


@functools.cache
def _program() -> Path:
    manifest = ROOT / "scripts/checks/nct_reference/Cargo.toml"
    run("cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--target-dir", WORK / "cargo")
    return WORK / "cargo/release/nct_reference"


def encode(out: Arg, seed: int, scale: int) -> None:
    """Has the crate quantize random tensors, whose sizes grow with scale."""
    run(_program(), "write", out, str(seed), str(scale))


def decode(path: Arg) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the crate's tensors, each cut to its shape, and the model's id and extra keys."""
    tensors: dict[str, Any] = {}
    metadata = {}
    with scratch() as folder:
        for line in run(_program(), "decode", path, folder).splitlines():
            kind, name, value = line.split("\t")
            if kind == "tensor":
                shape = json.loads(value)
                tensors[name] = np.fromfile(folder / f"{len(tensors)}.f32", "<f4", math.prod(shape)).reshape(shape)
            else:
                metadata[name] = value
    return tensors, metadata


def random_model(centroids: int, dim: int, residuals: bool, matrices: int = 16) -> Path:
    """Matrices of 4096 x 4096 with random indices. The crate's encoder would take hours over as many."""

    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    def make(out: Path) -> None:
        rng = np.random.default_rng(0)
        side, layer = 4096, 0
        count = -(-side * side // dim)
        codebooks = struct.pack("<QIQQB?QQ", 1, layer, centroids, dim, 16, False, 1, centroids * dim)
        codebooks += rng.normal(size=centroids * dim).astype("<f4").tobytes() + text("") + bytes(32 + 16)
        tensors = [struct.pack("<Q", matrices)]
        for number in range(matrices):
            tensors += [text(f"matrix{number}"), struct.pack("<3Q", 2, side, side), text("float32")]
            tensors += [struct.pack("<IQ", layer, count), rng.integers(0, centroids, count, np.uint16).tobytes()]
            tensors += [struct.pack("<?Q", True, count * dim), rng.bytes(count * dim)] if residuals else [bytes(1)]
            tensors += [struct.pack("<f", 0.01 * residuals), bytes(28)]
        metadata = bytes(56)
        offsets = np.cumsum([42, len(codebooks), sum(map(len, tensors)), len(metadata)])
        with out.open("wb") as file:
            file.writelines([struct.pack("<4sHI4Q", b"NCT\0", 1, matrices, *offsets), codebooks, *tensors, metadata])

    return models.cached(f"random-{matrices}-{centroids}x{dim}{'-residuals' * residuals}.nct", make)
