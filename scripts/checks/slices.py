"""Checks random slices and their text, through the mount and cat, against NumPy: for every type that
NumPy or gguf-py decodes."""

import io
import random
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from scripts.lib.dequantizers import GGML_BLOCKS, with_gguf_py
from scripts.lib.fixtures import listed
from scripts.lib.models import write_gguf
from scripts.lib.slices import as_text, index, random_subscripts
from scripts.lib.tools import binary, expect, mounted, scratch

SHAPE = (5, 9, 768)
TURNS = 60
MAX_FILE_NAME = 255


def plain_arrays(path: Path, noise: Any) -> dict[str, Any]:
    arrays = {}
    for dtype in ("f2", "f4", "f8", "c8", "c16", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">f4"):
        arrays[dtype] = np.frombuffer(noise.bytes(np.prod(SHAPE) * np.dtype(dtype).itemsize), dtype).reshape(SHAPE)
    arrays["f2"] = arrays["f2"] * np.float16(1)  # NumPy would widen a NaN without making it quiet, as modelfs does
    arrays |= {"bool": arrays["i1"] > 0, "fortran": np.asfortranarray(arrays["f4"])}
    np.savez(path, allow_pickle=False, **arrays)
    return arrays


def quantized_arrays(path: Path, noise: Any) -> dict[str, Any]:
    writer, arrays = gguf.GGUFWriter(path, "test"), {}
    for name, (length, size) in GGML_BLOCKS.items():
        if name != "Q8_K":  # which gguf-py lacks
            blocks = np.frombuffer(noise.bytes(np.prod(SHAPE) // length * size), np.uint8)
            writer.add_tensor(name, blocks.reshape(*SHAPE[:-1], -1), raw_dtype=gguf.GGMLQuantizationType[name])
            arrays[name] = with_gguf_py(name, blocks.reshape(-1, size)).reshape(SHAPE)
    write_gguf(writer)
    return arrays


def agrees(point: Path, stem: str, want: Any) -> bool:
    if want is None:
        return not (point / f"{stem}.npy").exists()
    suffix, data = listed(want)
    got = np.load(point / f"{stem}.npy")
    if got.shape != want.shape or got.tobytes() != data or (point / f"{stem}.{suffix}").read_bytes() != data:
        return False
    if not got.size:
        return (point / f"{stem}.txt").read_bytes() == b""
    text = io.BytesIO()
    as_text(text, got)
    back = np.loadtxt(point / f"{stem}.txt", got.dtype).reshape(got.shape)
    return (point / f"{stem}.txt").read_bytes() == text.getvalue() and np.array_equal(back, got, equal_nan=True)


def main() -> None:
    np.seterr(all="ignore")
    rng, noise = random.Random(1), np.random.default_rng(1)
    with scratch() as folder:
        for path, make in ((folder / "plain.npz", plain_arrays), (folder / "blocks.gguf", quantized_arrays)):
            arrays = make(path, noise)
            with mounted(path) as point:
                for name, array in arrays.items():
                    cases = (random_subscripts(rng, SHAPE) for _ in range(TURNS))
                    fitting = [s for s in cases if len(f"{name}{s}.c128") <= MAX_FILE_NAME]
                    wrong = [s for s in fitting if not agrees(point, name + s, index(array, s))]
                    piped = subprocess.check_output([binary(), "cat", path, f"{name}[1:,-1,::-7].npy"])
                    if np.load(io.BytesIO(piped)).tobytes() != listed(array[1:, -1, ::-7])[1]:
                        wrong.append("cat")
                    expect(not wrong, f"{len(fitting)} slices of {name}, and their text, are NumPy's {wrong or ''}")


main()
