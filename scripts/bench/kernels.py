"""Kernels: one core, into a 1 MiB buffer."""

import json
import mmap
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from scripts.lib.dequantizers import FLOAT8, GGML_BLOCKS, ggml_row, with_ggml, with_gguf_py
from scripts.lib.timing import MIB, Report, race, timed
from scripts.lib.tools import go_program, scratch
from scripts.lib.tools import run as run_program

# The Go program times modelfs by the same rule: the best of so many batches of requests.
BATCH_LEN, BATCHES = 8, 24
STREAM_BYTES = 256 * MIB  # far more than any cache holds
ROW_LEN = 4096
FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
STREAMED = ("Q4_K", "Q6_K", "Q5_K", "Q8_0", "Q4_0", "F16", "BF16")


def sample(name: str, elements: int) -> Any:
    """The stored bytes of so many weights, with no special values to slow anyone down."""
    rng = np.random.default_rng(0)
    if name not in GGML_BLOCKS:
        weights = rng.normal(0, 0.02 if name in FLOATS else 20, elements)
        return (abs(weights) if name == "F8_E8M0" else weights).astype((FLOATS | FLOAT8)[name]).view(np.uint8)
    length, size = GGML_BLOCKS[name]
    blocks = rng.integers(0, 256, (elements // length, size), np.uint8)
    largest = abs(with_ggml(name, blocks)).reshape(-1, length).max(axis=1)
    return rng.choice(blocks[(largest > 1e-2) & (largest < 1e4)], len(blocks)).ravel()


def best_request(request: Callable[[], object]) -> float:
    return race(lambda: timed(lambda: [request() for _ in range(BATCH_LEN)]), rounds=BATCHES)[0] / BATCH_LEN


class Work:
    """One conversion, and the seconds that a request of it takes for each contender."""

    def __init__(self, folder: Path, source: str, target: str = "F32", stream: bool = False) -> None:
        self.source, self.target = source, target
        self.elements = MIB // np.dtype(FLOATS[target]).itemsize
        self.stored = sample(source, self.elements)
        self.path = folder / "source"
        np.tile(self.stored, STREAM_BYTES // self.stored.size if stream else 1).tofile(self.path)
        speeds = json.loads(run_program(go_program("scripts/bench/kernels"), source, target, self.path))
        self.levels: dict[str, float] = {level: MIB / speed for level, speed in speeds.items()}
        self.ours = next(self.levels[level] for level in ("avx512", "avx2", "portable") if level in self.levels)

    def libggml(self) -> float:
        row, source = ggml_row(self.source, self.target), np.memmap(self.path, mode="r")
        reply = np.frombuffer(mmap.mmap(-1, MIB, mmap.MAP_PRIVATE), np.uint8)  # aligned, as ours is
        source[:: mmap.PAGESIZE].sum()  # so that no page fault is timed
        starts = range(source.ctypes.data, source.ctypes.data + source.size, self.stored.size)
        turns, output = iter(range(BATCH_LEN * BATCHES)), reply.ctypes.data
        return best_request(lambda: row(starts[next(turns) % len(starts)], output, self.elements))

    def gguf_py(self) -> float:
        rows = self.stored.reshape(self.elements // ROW_LEN, -1)
        return best_request(lambda: with_gguf_py(self.source, rows))

    def ml_dtypes(self) -> float:
        reply = np.empty(self.elements, np.float32)
        return best_request(lambda: np.copyto(reply, self.stored.view(FLOAT8[self.source]), casting="unsafe"))


def against_ggml(report: Report, folder: Path) -> None:
    works, theirs = [], []
    for name in ("F16", "BF16", *GGML_BLOCKS):
        works.append(work := Work(folder, name))
        theirs.append(work.libggml())
        report.ratio(name, work.ours, "libggml", theirs[-1], 1, MIB)
    for level in sorted(works[0].levels.keys() - {"portable"}):
        mean = statistics.geometric_mean(work.levels[level] for work in works)
        report.ratio(f"Geometric mean, {level}", mean, "libggml", statistics.geometric_mean(theirs), 3, MIB)
    for work in works:
        if work.source in GGML_BLOCKS.keys() - {"Q8_K"}:
            report.ratio(f"{work.source}, portable", work.levels["portable"], "gguf-py", work.gguf_py(), 2, MIB)


def run(report: Report) -> None:
    np.seterr(all="ignore")
    with scratch() as folder:
        against_ggml(report, folder)
        for name in STREAMED:
            work = Work(folder, name, stream=True)
            report.ratio(f"{name}, source not in cache", work.ours, "libggml", work.libggml(), 1, MIB)
        for name in ("F16", "BF16"):
            work = Work(folder, "F32", name)
            report.ratio(f"F32 to {name}", work.ours, "libggml", work.libggml(), 1, MIB)
        for name in FLOAT8:
            work = Work(folder, name)
            report.ratio(name, work.ours, "ml_dtypes", work.ml_dtypes(), 2, MIB)
