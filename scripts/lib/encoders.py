"""libggml's encoders through ctypes, and values that reach their every branch."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import gguf
import numpy as np

from scripts.lib.tools import LLAMA

ENCODED = (
    *("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
    *("IQ4_NL", "IQ4_XS", "MXFP4", "TQ1_0", "TQ2_0"),
)


@functools.cache
def libggml() -> Any:
    library = ctypes.CDLL(str(LLAMA / "lib/libggml-base.so"))
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    library.ggml_quantize_chunk.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    library.ggml_validate_row_data.argtypes = [ctypes.c_int, pointer, ctypes.c_size_t]
    library.ggml_validate_row_data.restype = ctypes.c_bool
    return library


def quantize_chunk(name: str, rows: Any, importance: Any = None) -> Any:
    """The bytes of ggml_quantize_chunk for a float32 matrix."""
    kind = gguf.GGMLQuantizationType[name]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    stored = np.zeros(rows.size // length * size, np.uint8)
    weights = None if importance is None else importance.ctypes.data
    libggml().ggml_quantize_chunk(kind, rows.ctypes.data, stored.ctypes.data, 0, *rows.shape, weights)
    return stored


def is_valid(name: str, stored: Any) -> bool:
    """Whether llama-quantize would accept what it has made. It prints its complaint."""
    return bool(libggml().ggml_validate_row_data(gguf.GGMLQuantizationType[name], stored.ctypes.data, stored.size))


def _each(rng: Any, count: int, length: int, choices: Any) -> Any:
    """One choice for each run of so many values."""
    return np.repeat(rng.choice(choices, count // length), length)


def _scaled(low: int, high: int) -> Callable[[Any, int], Any]:
    return lambda rng, n: rng.uniform(-1, 1, n) * _each(rng, n, 256, 10.0 ** np.arange(low, high + 1))


def _below_powers_of_two(rng: Any, n: int) -> Any:
    values = rng.uniform(-0.5, 0.5, n)
    values[::32] = 1 - rng.integers(0, 40, n // 32) * 2.0**-24
    return values * _each(rng, n, 32, 2.0 ** np.arange(-40, 12))


# Each makes so many values, a multiple of 256.
INPUTS: dict[str, Callable[[Any, int], Any]] = {
    "normal": lambda rng, n: rng.normal(0, 0.02, n),
    "heavy tails": lambda rng, n: rng.standard_t(2, n) * _each(rng, n, 16, [1e-8, 1e-4, 0.01, 0.02, 1]),
    "sparse": lambda rng, n: rng.normal(0, 1, n) * (rng.random(n) < _each(rng, n, 32, [0, 0.02, 0.1, 0.5])),
    "constant": lambda rng, n: _each(rng, n, 256, [0, -0.0, 1, -1, 0.3]) * _each(rng, n, 32, [1, 1, 1, 0, -2]),
    "one sign": lambda rng, n: (rng.random(n) * _each(rng, n, 32, [1e-6, 0.1, 1]) + 1) * _each(rng, n, 64, [-1, 1]),
    "ties": lambda rng, n: np.round(rng.uniform(-1, 1, n) * _each(rng, n, 32, [1, 2, 8, 16, 32, 254])) / 2,
    "below powers of two": _below_powers_of_two,
    "small": _scaled(-20, -5),
    "tiny": _scaled(-45, -21),
    "large": _scaled(1, 8),
    "huge": lambda rng, n: 3.4 * _scaled(9, 38)(rng, n),
}


def importance_of(rng: Any, columns: int) -> Any:
    """Weights over many orders of magnitude, with whole groups of zeros.

    The last 256 are a few ones among zeros, which takes some codes of Q4_K's scales out of range.
    """
    weights = np.exp(rng.normal(0, 3, columns)) * _each(rng, columns, 16, [0, 1, 1, 1, 1, 1, 1, 1])
    weights[-256:] = rng.random(256) < 0.04
    return weights.astype(np.float32)
