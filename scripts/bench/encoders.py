"""Encoders: one core, from float32 in the processor's cache."""

import json
from typing import Any

import numpy as np

from scripts.lib.encoders import ENCODED, quantize_chunk
from scripts.lib.timing import Report, race, timed
from scripts.lib.tools import go_program, scratch
from scripts.lib.tools import run as run_program

ROWS, COLUMNS = 64, 2048
# The Go program times modelfs by the same rule: the best of so many calls.
ROUNDS = 12
IGNORE_IMATRIX = ("Q8_0", "MXFP4", "TQ1_0", "TQ2_0")


def libggml(name: str, rows: Any, importance: Any) -> float:
    return race(lambda: timed(lambda: quantize_chunk(name, rows, importance)), rounds=ROUNDS)[0]


def run(report: Report) -> None:
    rng = np.random.default_rng(0)
    rows = (0.02 * rng.standard_t(8, (ROWS, COLUMNS))).astype(np.float32)
    importance = np.exp(rng.normal(0, 1, COLUMNS)).astype(np.float32)
    with scratch() as folder:
        rows.tofile(folder / "rows")
        importance.tofile(folder / "importance")
        for name in ENCODED:
            for weights in (None,) if name in IGNORE_IMATRIX else (None, importance):
                files = [folder / "rows"] + ([] if weights is None else [folder / "importance"])
                ours = json.loads(run_program(go_program("scripts/bench/encoders"), name, *files))
                theirs = libggml(name, rows, weights)
                work = name if weights is None else f"{name} with an imatrix"
                for rank, (level, seconds) in enumerate(reversed(ours)):
                    goal = 7 if name.endswith("_K") and rank == 0 else 0
                    report.ratio(f"{work}, {level}", seconds, "libggml", theirs, goal)
