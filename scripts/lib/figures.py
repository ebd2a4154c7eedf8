"""The figures of diff and stats as NumPy gives them: the yardstick for accuracy and for speed."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Figures = dict[str, Any]

# Values are widened this many at a time, to stay within the cache.
PIECE = 1 << 16


def gguf_tensors(path: Path) -> dict[str, Any]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def decoded(tensor: Any) -> Any:
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def pieces(values: Any, wide: Any) -> Iterator[Any]:
    flat = values.reshape(-1)
    for first in range(0, flat.size, PIECE):
        yield flat[first : first + PIECE].astype(wide)


def difference(a: Any, b: Any, wide: Any = np.float64) -> Figures:
    """The figures of diff, for finite values that are not all zero."""
    sums, peak, peak_at, changed = np.zeros(4, wide), wide(0), 0, 0
    for i, (x, y) in enumerate(zip(pieces(a, wide), pieces(b, wide), strict=True)):
        gap = np.abs(x - y)
        sums += np.array([x @ x, y @ y, x @ y, gap @ gap])
        changed += int(np.count_nonzero(x != y))
        if gap[at := int(gap.argmax())] > peak:
            peak, peak_at = gap[at], i * PIECE + at
    aa, bb, ab, dd = sums
    return {
        "rel_l2": float(np.sqrt(dd / aa)),
        "rmse": float(np.sqrt(dd / a.size)),
        "max_abs": float(peak),
        "max_abs_index": [int(i) for i in np.unravel_index(peak_at, a.shape)] if changed else None,
        "cosine": float(ab / np.sqrt(aa) / np.sqrt(bb)),
        "changed": changed,
    }


def summary(values: Any, wide: Any = np.float64) -> Figures:
    """The figures of stats besides the histogram, for finite values."""
    mean = sum(x.sum() for x in pieces(values, wide)) / values.size
    squares = sum(np.square(x - mean).sum() for x in pieces(values, wide))
    return {
        "min": values.min().item(),
        "max": values.max().item(),
        "mean": float(mean),
        "std": float(np.sqrt(squares / values.size)),
        "zeros": values.size - int(np.count_nonzero(values)),
        "nan": int(np.count_nonzero(np.isnan(values))),
        "inf": int(np.count_nonzero(np.isinf(values))),
    }


def main() -> None:
    """Does the work of stats for one GGUF file, less the histograms, or that of diff for two."""
    models = [gguf_tensors(Path(path)) for path in sys.argv[1:]]
    for name in models[0]:
        values = [decoded(model[name]) for model in models]
        print(name, summary(*values) if len(values) == 1 else difference(*values))


if __name__ == "__main__":
    main()
