"""GGUF files of any size that take no room on disk, because their data is a hole."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def add_hole(writer: Any, name: str, kind: Any, rows: int, columns: int) -> None:
    length, size = gguf.GGML_QUANT_SIZES[kind]
    row_bytes = columns // length * size
    writer.add_tensor_info(name, (rows, row_bytes), np.dtype(np.uint8), rows * row_bytes, raw_dtype=kind)


def write_headers(writer: Any) -> Iterable[Path]:
    """Writes a writer's files without their data, and returns their paths."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    paths = [Path(file.name) for file in writer.fout]
    writer.close()
    for path, tensors in zip(paths, writer.tensors, strict=True):
        sizes = [path.stat().st_size, *(tensor.nbytes for tensor in tensors.values())]
        os.truncate(path, sum(writer.ggml_pad(size, 32) for size in sizes))
    return paths
