"""Tensors as text, and slices by name."""

import functools
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from scripts.lib import figures, models
from scripts.lib.slices import as_text
from scripts.lib.timing import MIB, Report, in_pieces, race, timed
from scripts.lib.tools import binary, mounted, scratch
from scripts.lib.tools import run as run_program

TEXT_GOAL = 10


def text(report: Report, work: str, array: Any, path: Path) -> None:
    """Each side writes the same bytes to the null device. Ours includes the start of its process."""
    np.savez(path, w=array)
    with open(os.devnull, "wb") as null, mounted(path) as point:
        size = (point / "w.txt").stat().st_size
        piped, read, theirs = race(
            lambda: timed(lambda: run_program("sh", "-c", '"$0" cat "$1" w.txt >/dev/null', binary(), path)),
            lambda: timed(lambda: in_pieces(MIB)([point / "w.txt"])),
            lambda: timed(lambda: as_text(null, array)),
            rounds=2,
        )
    report.ratio(f"{work} as text, cat", piped, "np.savetxt", theirs, TEXT_GOAL, size)
    report.ratio(f"{work} as text, mount", read, "np.savetxt", theirs, TEXT_GOAL, size)


def slices(report: Report) -> None:
    """The peer has the file open already, and decodes only the blocks that it needs."""
    path = models.large_q4_k_m()
    stored = figures.gguf_tensors(path)["token_embd.weight"]
    block = gguf.GGML_QUANT_SIZES[stored.tensor_type][1]

    def decoded(rows: slice | int, columns: slice = slice(None)) -> Any:
        return gguf.dequantize(stored.data[rows, columns], stored.tensor_type)

    peers = {
        "[42]": lambda: decoded(42),
        "[4096:8192]": lambda: decoded(slice(4096, 8192)),
        "[:,-1]": lambda: decoded(slice(None), slice(-block, None))[:, -1].copy(),
        "[8191::-2,::-1]": lambda: decoded(slice(8191, None, -2))[:, ::-1].copy(),
    }
    with mounted("--io", "direct", path) as point:  # so that no turn is served from the page cache
        for subscript, peer in peers.items():
            load = functools.partial(np.load, point / f"token_embd.weight{subscript}.npy")
            ours, theirs = race(functools.partial(timed, load), functools.partial(timed, peer))
            report.ratio(f"np.load of w{subscript} in Q6_K", ours, "gguf-py", theirs)


def run(report: Report) -> None:
    values = np.random.default_rng(0).normal(0, 0.02, (4096, 2048))
    with scratch() as folder:
        text(report, "8 M float32", values.astype(np.float32), folder / "f32.npz")
        text(report, "a vector of 1 M float32", values.astype(np.float32).ravel()[: 1 << 20], folder / "vector.npz")
        text(report, "8 M float64", values, folder / "f64.npz")
        text(report, "8 M int32", (values * 1e6).astype(np.int32), folder / "i32.npz")
    slices(report)
