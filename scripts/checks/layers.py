"""Runs models made by --layers in transformers and llama.cpp, beside the same layers called in that order."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from scripts.lib import llamacpp
from scripts.lib.fixtures import testdata
from scripts.lib.models import SMOLLM, download, real_gguf
from scripts.lib.tools import LLAMA, expect, modelfs, mounted, scratch

FAMILIES = testdata("formats/transform/hf") / "families"
IDS = list(range(3, 15))


def load(folder: Path) -> Any:
    options = {"dtype": torch.float32, "output_loading_info": True, "experts_implementation": "eager"}
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    assert not loading["missing_keys"] and not loading["mismatched_keys"], loading
    return model


def logits(model: Any) -> Any:
    with torch.no_grad():
        return model(torch.tensor([IDS]), use_cache=False).logits[0].numpy()


def rearranged(folder: Path, order: list[int]) -> Any:
    """The logits of the source when its own modules are called in that order."""
    model = load(folder)
    text = getattr(model.model, "language_model", model.model)
    text.layers = torch.nn.ModuleList(text.layers[layer] for layer in order)
    if getattr(text.config, "layer_types", None):
        text.config.layer_types = [text.config.layer_types[layer] for layer in order]
    text.config.num_hidden_layers = len(order)
    return logits(model)


def expect_near(got: Any, want: Any, tolerance: float, what: str) -> None:
    tokens = min(got.shape[1], want.shape[1])
    error = np.linalg.norm(got[:, :tokens] - want[:, :tokens]) / np.linalg.norm(want)
    expect(error <= tolerance, f"{what}: the logits are off by {error:.1e}")


def check(folder: Path, converted: Path | None, order: list[int], build: Path = LLAMA) -> None:
    flag, want = f"--layers={','.join(map(str, order))}", rearranged(folder, order)
    moved = np.linalg.norm(logits(load(folder)) - want) / np.linalg.norm(want)
    expect(moved > 0.1, f"{folder.name}: the new order moves the logits by {moved:.1e}")
    for source in (folder, converted) if converted else (folder,):
        with mounted(source, flag) as point:
            tolerance = 0 if source == folder else 5e-3  # the converter rounds Gemma's norms
            expect_near(logits(load(point / "hf")), want, tolerance, f"transformers on hf/ of {source.name}")
        if converted:
            with scratch() as work:
                modelfs("pack", source, work / "m.gguf", flag, "--type", "f32")
                got = llamacpp.logits(work / "m.gguf", IDS, build)
                expect_near(got, want, 2e-2, f"llama.cpp on pack of {source.name}")


def main() -> None:
    check(download(SMOLLM), real_gguf(SMOLLM, "bf16"), [*range(20), *range(15, 30)])
    check(FAMILIES / "gemma2", FAMILIES / "gemma2.gguf", [0, 1, 0, 1, 0])
    check(FAMILIES / "gemma2", None, [1, 1, 0])  # llama.cpp has no way to say which layers have a window
    check(FAMILIES / "qwen3moe", FAMILIES / "qwen3moe.gguf", [1, 0, 1])
    for name, order in {
        "deepseek3": [0, 0, 1, 1],
        "gemma3": [4, 3, 2, 1, 0, 5, 1],
        "gemma4moe": [1, 2, 0, 2],
        "qwen35": [2, 1, 0, 1],
    }.items():
        with scratch() as work:  # llama.cpp cannot load its converter's file of the padded Gemma 3
            modelfs("pack", FAMILIES / name, work / f"{name}.gguf")
            check(FAMILIES / name, work / f"{name}.gguf", order, llamacpp.newer_build())
    with scratch() as work:
        modelfs("pack", real_gguf(SMOLLM, "Q4_K_M"), work / "m.gguf", "--layers", "0-9,12-29")
        expect(np.isfinite(llamacpp.logits(work / "m.gguf", IDS)).all(), "llama.cpp runs Q4_K_M without two layers")


main()
