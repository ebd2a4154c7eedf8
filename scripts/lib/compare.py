"""Compares a mounted model with the arrays that its own library reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scripts.lib.fixtures import listed
from scripts.lib.tools import expect, mounted


def expect_arrays(model: Path, arrays: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Requires the mount to list exactly these arrays, bit for bit. Returns the tensors of metadata.json."""
    with mounted(model) as point:
        tensors: dict[str, Any] = json.loads((point / "metadata.json").read_text())["tensors"]
        expect(tensors.keys() == arrays.keys(), f"{what}: the same {len(arrays)} names")
        wrong = [
            name
            for name, array in arrays.items()
            if tensors[name]["shape"] != list(array.shape)
            or (point / tensors[name]["file"]).read_bytes() != listed(array)[1]
        ]
        expect(not wrong, f"{what}: the same shapes and bits {wrong or ''}")
    return tensors
