"""Reading GGUF with the reference, gguf-py."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf


def values(tensor: Any) -> Any:
    """A tensor of gguf.GGUFReader as an array in NumPy order: quantized types as float32."""
    stored_as_bytes = tensor.data.dtype == "u1"
    array = gguf.dequantize(tensor.data, tensor.tensor_type) if stored_as_bytes else tensor.data
    return array.reshape(tensor.shape[::-1].tolist())


def read_tensors(path: Path) -> Iterator[tuple[str, Any]]:
    for tensor in gguf.GGUFReader(path).tensors:
        yield tensor.name, values(tensor)
