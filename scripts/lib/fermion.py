"""Random fermion containers, and the publisher's reader for them. The publisher ships no writer."""

import functools
import importlib.util
import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from scripts.lib import models
from scripts.lib.tools import run

VERSION = "0.2.15"
MADE_WITH = f"read by fermion-research {VERSION}"

# A record is its name, kind, shape and bytes.
Record = tuple[str, str, tuple[int, ...], bytes]

# The five digits of each byte, the leftmost column's first.
DIGITS = np.arange(243)[:, None] // 3 ** np.arange(5) % 3


@functools.cache
def reference() -> Any:
    """The reader's module. It needs only NumPy, so the package goes into a folder of its own."""
    install = (sys.executable, "-m", "pip", "install", "-q", "--no-deps", f"fermion-research=={VERSION}", "--target")
    package = models.cached(f"fermion-research-{VERSION}", lambda out: run(*install, out))
    path = package / "fermion/_speech/_engine_phonon2/fermion_container.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def magnitudes(rng: Any, count: int) -> Any:
    return rng.uniform(0.001, 0.1, count).astype("<f2")


def five_value(rng: Any, name: str, rows: int, columns: int, lo_and_hi: Any = None) -> Record:
    """Half the weights are zero, as in the published model. The padding is random too."""
    weighted = np.repeat(np.arange(243, dtype=np.uint8), 2 ** (DIGITS == 1).sum(axis=1))
    trits = weighted[rng.integers(0, len(weighted), (rows, -(-columns // 5)), np.uint16)]
    non_zero = (DIGITS != 1).sum(axis=1, dtype=np.uint8)[trits].sum()
    if columns % 5:
        non_zero -= (DIGITS[trits[:, -1], columns % 5 :] != 1).sum()
    tail = magnitudes(rng, 2 * rows) if lo_and_hi is None else lo_and_hi
    return name, "five_value", (rows, columns), trits.tobytes() + rng.bytes(-(-int(non_zero) // 8)) + tail.tobytes()


def int_rows(rng: Any, name: str, bits: int, shape: tuple[int, ...], scales: Any = None) -> Record:
    count = math.prod(shape)
    body = rng.bytes(count if bits == 8 else 3 * -(-count // 4))
    return name, f"int{bits}", shape, body + (magnitudes(rng, shape[0]) if scales is None else scales).tobytes()


def fp16(rng: Any, name: str, shape: tuple[int, ...]) -> Record:
    return name, "fp16", shape, rng.normal(size=shape).astype("<f2").tobytes()


def write(path: Path, records: Iterable[Record]) -> None:
    records = list(records)
    index = [{"n": name, "k": kind, "shape": shape, "b": len(data)} for name, kind, shape, data in records]
    header = json.dumps({"index": index, "format": reference().FORMAT}).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.writelines(record[3] for record in records)


def phonon_2() -> Path:
    """Random weights in the shapes of Phonon-2: all 264 five_value matrices, and each of its other shapes."""

    def records() -> Iterable[Record]:
        rng = np.random.default_rng(0)
        matrices = 2 * [(4096, 1024), (1024, 4096)] + [(2048, 1024)] + 6 * [(1024, 1024)]
        for layer in range(24):
            prefix = f"encoder.layers.{layer}"
            for number, (rows, columns) in enumerate(matrices):
                yield five_value(rng, f"{prefix}.linear{number}", rows, columns)
            yield int_rows(rng, f"{prefix}.depthwise_conv.weight", 6, (1024, 1, 9))
            for number, shape in enumerate([(), (8, 128), (8, 128), (256, 1, 3, 3)] + 13 * [(1024,)]):
                yield fp16(rng, f"{prefix}.small{number}", shape)
        others = [(8198, 640), (8193, 640), (1024, 4096), (640, 1024), (640, 640)]
        for number, shape in enumerate(others + 4 * [(2560, 640)] + 2 * [(256, 256, 1, 1)]):
            yield int_rows(rng, f"decoder.matrix{number}.weight", 6, shape)

    return models.cached("random-phonon-2.fermion", lambda out: write(out, records()))
