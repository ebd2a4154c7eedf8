"""libggml's GGUF reader, as a yardstick."""

import ctypes
import time
from collections.abc import Sequence
from pathlib import Path

from scripts.lib.tools import LLAMA


class InitParams(ctypes.Structure):
    _fields_ = [("no_alloc", ctypes.c_bool), ("ctx", ctypes.c_void_p)]


def open_time(paths: Sequence[Path]) -> float:
    """The time spent inside gguf_init_from_file, reading headers only."""
    library = ctypes.CDLL(str(LLAMA / "lib/libggml-base.so"))
    library.gguf_init_from_file.argtypes = [ctypes.c_char_p, InitParams]
    library.gguf_init_from_file.restype = ctypes.c_void_p
    library.gguf_free.argtypes = [ctypes.c_void_p]
    total = 0.0
    for path in paths:
        start = time.perf_counter()
        context = library.gguf_init_from_file(bytes(path), InitParams(True, None))
        total += time.perf_counter() - start
        if not context:
            raise RuntimeError(f"libggml cannot read {path}")
        library.gguf_free(context)
    return total
