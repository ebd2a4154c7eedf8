"""Compares modelfs with the haagenti-neural crate in both directions: each reads what the other wrote."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from scripts.lib import nct
from scripts.lib.tools import binary, expect, modelfs, mounted, scratch


def same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return list(a) == list(b) and all(a[n].shape == b[n].shape and a[n].tobytes() == b[n].tobytes() for n in a)


def shown(point: Path) -> dict[str, Any]:
    tensors = json.loads((point / "metadata.json").read_text())["tensors"]
    return {name: np.fromfile(point / t["file"], "<f4").reshape(t["shape"]) for name, t in tensors.items()}


with scratch() as folder:
    source, other, packed = folder / "source.nct", folder / "other.nct", folder / "packed.nct"
    nct.encode(source, seed=1, scale=100)
    nct.encode(other, seed=2, scale=100)
    tensors, metadata = nct.decode(source)
    with mounted(source) as point:
        expect(tensors and same(shown(point), tensors), f"the crate's {len(tensors)} tensors have the crate's bits")
        rewritten, rewritten_metadata = nct.decode(point / "model.nct")
        expect(same(rewritten, tensors) and rewritten_metadata == metadata, "the crate reads model.nct from the mount")

    modelfs("pack", source, packed, "--set", "model_id=edited", "--set", "note=new", "--drop", "attn.v")
    edited, edited_metadata = nct.decode(packed)
    expect(same(edited, {n: a for n, a in tensors.items() if n != "attn.v"}), "the crate reads an edited copy")
    expect(edited_metadata.items() >= {"model_id": "edited", "extra.note": "new"}.items(), "it sees the edits")

    argv = (binary(), "pack", source, folder / "mixed.nct", "--take", f"attn.q={other}")
    refusal = subprocess.run(argv, capture_output=True, text=True)
    expect(refusal.returncode == 2 and "codebook" in refusal.stderr, "a tensor with another codebook is refused")

large = nct.random_model(4096, 64, residuals=True, matrices=2)
with mounted(large) as point:
    expect(same(shown(point), nct.decode(large)[0]), "large tensors with the default codebook size agree")
