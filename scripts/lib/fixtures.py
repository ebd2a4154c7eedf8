"""The expected values of a fixture, as internal/modeltest reads them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scripts.lib.tools import ROOT


def testdata(package: str) -> Path:
    """The testdata folder of a Go package, such as formats/gguf."""
    folder = ROOT / package / "testdata"
    folder.mkdir(exist_ok=True)
    return folder


def listed(array: Any) -> tuple[str, bytes]:
    """The suffix and contents of the file that modelfs must list for an array."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind in "fV" and size < 8:  # ml_dtypes' floats are of kind V
        array, kind, size = array.astype(np.float32), "f", 4
    suffix = "bool" if kind == "b" else f"{kind}{8 * size}"
    return suffix, array.astype(array.dtype.newbyteorder("<")).tobytes()


def write_want(folder: Path, name: str, source: str, made_with: str, tensors: Mapping[str, Any]) -> None:
    """Records, as folder/NAME.want.json, the arrays that the reference reads from folder/source."""
    lines = []
    for key, array in tensors.items():
        suffix, data = listed(array)
        want = {"shape": list(array.shape), "suffix": suffix, "sha256": hashlib.sha256(data).hexdigest()}
        lines.append(f" {json.dumps(key)}: {json.dumps(want)}")
    head = f'{{"source": {json.dumps(source)}, "made_with": {json.dumps(made_with)}, "tensors": {{\n'
    (folder / f"{name}.want.json").write_text(head + ",\n".join(lines) + "\n}}\n")
