"""The reference decoders of stored numbers: libggml through ctypes, gguf-py, and NumPy with ml_dtypes."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import gguf
import ml_dtypes
import numpy as np

from scripts.lib.tools import LLAMA

# Elements and bytes in a block, for each quantized type that libggml decodes.
GGML_BLOCKS: dict[str, tuple[int, int]] = {
    kind.name: sizes
    for kind, sizes in gguf.GGML_QUANT_SIZES.items()
    if sizes[0] > 1 and kind.name not in ("Q8_1", "Q1_0", "Q2_0")
}

FLOAT8 = {
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}

GGML_HALVES = {"F16": "fp16", "BF16": "bf16"}


@functools.cache
def ggml_row(source: str, target: str = "F32") -> Callable[[int, int, int], None]:
    """libggml's function from one type to another, which for F32 is the source's to_float.
    It takes the addresses of the input and the output, and a count of elements."""
    if source in GGML_BLOCKS:
        name = "dequantize_row_" + source.lower().replace("_k", "_K")
    else:
        name = f"ggml_{GGML_HALVES.get(source, 'fp32')}_to_{GGML_HALVES.get(target, 'fp32')}_row"
    function = getattr(ctypes.CDLL(str(LLAMA / "lib/libggml-base.so")), name)
    function.argtypes, function.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64], None
    row: Callable[[int, int, int], None] = function
    return row


def with_ggml(source: str, stored: Any) -> Any:
    """Decodes an array of bytes with libggml."""
    length, size = GGML_BLOCKS.get(source, (1, 2))
    values = np.empty(stored.size // size * length, np.float32)
    ggml_row(source)(stored.ctypes.data, values.ctypes.data, values.size)
    return values


def with_gguf_py(source: str, stored: Any) -> Any:
    """Decodes an array of bytes with gguf-py, which has every type of GGML_BLOCKS but Q8_K."""
    return gguf.dequantize(stored, gguf.GGMLQuantizationType[source]).ravel()
