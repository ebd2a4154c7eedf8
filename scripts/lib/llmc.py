"""Files in llm.c's layouts. llm.c is in no package registry, so they are written here with NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def header(words: Sequence[float], dtype: str = "<i4") -> bytes:
    return bytes(np.pad(np.array(words, dtype), (0, 256 - len(words))).tobytes())


def token_shard(tokens: Any) -> bytes:
    """A GPT-2 shard of uint16 tokens, or a LLaMA-3 shard of uint32 ones."""
    magic, version = {2: (20240520, 1), 4: (20240801, 7)}[tokens.itemsize]
    return header([magic, version, len(tokens)]) + bytes(tokens.tobytes())
