"""Every ggml type through the mount: 504 MiB of f32 in 1 MiB reads"""

import os
from pathlib import Path

import gguf
import numpy as np

from scripts.bench.kernels import FLOATS, sample
from scripts.lib.dequantizers import GGML_BLOCKS
from scripts.lib.models import write_gguf
from scripts.lib.timing import Report, against_null
from scripts.lib.tools import scratch

ROWS, COLUMNS, SAMPLE_ROWS = 21 * 1024, 6144, 64


def write_model(path: Path, name: str) -> None:
    blocks = sample(name, SAMPLE_ROWS * COLUMNS).reshape(SAMPLE_ROWS, -1)
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor("w", np.tile(blocks, (ROWS // SAMPLE_ROWS, 1)), raw_dtype=gguf.GGMLQuantizationType[name])
    write_gguf(writer)
    with open(path, "rb") as file:
        os.fsync(file.fileno())  # or writeback would take a core from the measurement


def run(report: Report) -> None:
    with scratch() as folder:
        for name in (*FLOATS, *GGML_BLOCKS):
            write_model(folder / "m.gguf", name)
            against_null(report, name, [folder / "m.gguf"], 0.8)
