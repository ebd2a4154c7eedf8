"""Compares real safetensors models with the library, and has the library and PyTorch load what modelfs writes."""

import filecmp
import json
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import numpy as np
import safetensors
import safetensors.torch
import torch
import transformers

from scripts.lib import models
from scripts.lib.fixtures import listed
from scripts.lib.tools import expect, mounted, scratch


def expect_tensors(point: Path, tensors: dict[str, Any], what: str) -> None:
    index = json.loads((point / "metadata.json").read_text())["tensors"]
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    expect({name: t["shape"] for name, t in index.items()} == shapes, f"{what}: {len(shapes)} names and shapes")
    wrong = []
    for name, tensor in tensors.items():
        suffix, data = listed((tensor.float() if tensor.is_floating_point() else tensor).numpy())
        if (point / f"{name}.{suffix}").read_bytes() != data:
            wrong.append(name)
    expect(not wrong, f"{what}: every tensor has the library's bits (wrong: {wrong})")


def same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a.keys() == b.keys() and all(a[n].dtype == b[n].dtype and torch.equal(a[n], b[n]) for n in a)


def check_real(repository: str) -> None:
    path = models.download(repository, "model.safetensors") / "model.safetensors"
    expect(path.is_symlink(), f"{repository} is a link into the Hugging Face cache")
    tensors = safetensors.torch.load_file(path)
    with mounted(path) as point:
        expect_tensors(point, tensors, repository)
        expect(same(safetensors.torch.load_file(point / "model.safetensors"), tensors), "the library loads the view")
        halves = {name: t.bfloat16() if t.is_floating_point() else t for name, t in tensors.items()}
        expect(same(safetensors.torch.load_file(point / "model.bf16.safetensors"), halves), "bf16 rounds as in PyTorch")
    with scratch() as folder:
        saved = folder / "saved.safetensors"
        safetensors.torch.save_file(halves, saved, {"format": "pt", "origin": repository})
        with mounted(saved) as point:
            expect(filecmp.cmp(point / "model.safetensors", saved, False), "the library's own file comes out as it is")


def check_sharded() -> None:
    """The shards lie as they do in the Hugging Face cache, and transformers runs the merged file."""
    snapshot = models.download(models.SMOLLM)
    tensors = safetensors.torch.load_file(snapshot / "model.safetensors")
    with scratch() as folder:
        blobs, links, merged = folder / "blobs", folder / "snapshots/main", folder / "merged"
        for path in (blobs, links, merged):
            path.mkdir(parents=True)
        huggingface_hub.save_torch_state_dict(tensors, links, max_shard_size="80MB")
        for number, file in enumerate(sorted(links.iterdir())):
            file.rename(blobs / str(number))
            file.symlink_to(f"../../blobs/{number}")
        with mounted(links / "model.safetensors.index.json") as point:
            expect_tensors(point, tensors, f"{number} linked shards")
            (merged / "model.safetensors").symlink_to(point / "model.safetensors")
            (merged / "config.json").symlink_to(snapshot / "config.json")
            load, tokens = transformers.AutoModelForCausalLM.from_pretrained, torch.arange(8)[None]
            logits = [load(model)(tokens).logits for model in (merged, snapshot)]
            expect(torch.equal(*logits), "transformers gets the same logits from the merged view")


def check_gguf() -> None:
    path = models.real_gguf(models.SMOLLM, "Q4_K_M")
    with mounted(path) as point, safetensors.safe_open(point / "model.safetensors", "pt") as file:
        metadata = file.metadata()
        expect(metadata["format"] == "pt" and metadata["llama.block_count"] == "30", "a GGUF's metadata is text")
        ours = transformers.modeling_utils.load_state_dict(str(point / "model.safetensors"))
        theirs = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}
        theirs = {name: torch.from_numpy(np.array(array)) for name, array in theirs.items()}
        expect(same(ours, theirs), "transformers loads a GGUF's view, with gguf-py's values")


for name in (models.GPT2, "sentence-transformers/all-MiniLM-L6-v2"):
    check_real(name)
check_sharded()
check_gguf()
