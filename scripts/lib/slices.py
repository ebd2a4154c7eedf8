"""Random subscripts, and NumPy's own slices and text: the reference for NAME[...] and NAME.txt."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np


def random_entry(rng: random.Random, length: int) -> str:
    def place() -> str:
        if rng.random() < 0.03:
            return rng.choice(("-", "")) + "9" * rng.choice((5, 18, 25))
        if length >= 256 and rng.random() < 0.5:  # at the edge of a block
            return str(rng.randrange(-length, length + 1, rng.choice((32, 256))))
        return str(rng.randint(-length, max(length - 1, 0)))

    if rng.random() < 0.3:
        return place()
    ends = [place() if rng.random() < 0.6 else "" for _ in range(2)]
    step = rng.choice((None,) * 10 + (1, 2, 3, 7, 33, 300, -1, -1, -1, -2, -5, -257, 10**20))
    if all(ends) and rng.random() < 0.9:  # or half would be empty
        ends.sort(key=lambda end: int(end) % max(length, 1), reverse=(step or 1) < 0)
    if rng.random() < 0.01:
        step = 0
    return ":".join(ends if step is None else [*ends, str(step)])


def random_subscripts(rng: random.Random, shape: Sequence[int]) -> str:
    """Brackets as they follow a name in Python. NumPy refuses a few."""
    entries = [random_entry(rng, length) for length in shape]
    start = rng.randint(0, len(entries))
    if rng.random() < 0.2:
        entries[start : rng.randint(start, len(entries))] = ["..."]
    elif rng.random() < 0.3:
        del entries[max(start, 1) :]
    if rng.random() < 0.15:
        entries.insert(rng.randint(0, len(entries)), rng.choice(("None", "None", "None", "...", "0")))
    subscripts = "[" + (rng.choice((",", ",", ", ")).join(entries) or "...") + rng.choice(("",) * 20 + (",",)) + "]"
    picked = index(np.broadcast_to(0, shape), subscripts)
    if picked is not None and picked.ndim and rng.random() < 0.15:
        return subscripts + random_subscripts(rng, picked.shape)
    return subscripts


def index(array: Any, subscripts: str) -> Any:
    """What Python makes of the brackets, or None if it refuses them."""
    try:
        return np.asarray(eval("array" + subscripts, {"array": array}))
    except (IndexError, ValueError, OverflowError):
        return None


def as_text(out: Any, array: Any) -> None:
    """np.savetxt, in the formats that docs/reference/files.md gives."""
    rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "c":
        words = [[f"{z.real:.{size}e}{z.imag:+.{size}e}j" for z in row] for row in rows.tolist()]
        np.savetxt(out, np.array(words), "%31s" if size == 8 else "%49s")
    elif kind == "f":
        np.savetxt(out, rows, "%15.8e" if size == 4 else "%24.16e")
    elif kind == "b":
        np.savetxt(out, rows, "%d")
    else:
        limits = np.iinfo(array.dtype)
        np.savetxt(out, rows, f"%{len(str(limits.min or limits.max))}d")
