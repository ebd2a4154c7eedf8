"""Trains adapters on SmolLM2 with PEFT, and compares --lora with merge_and_unload and llama.cpp's tools."""

import os
import shutil
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any
from unittest import mock

import gguf
import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file

from scripts.lib import llamacpp
from scripts.lib.adapters import merge_and_save
from scripts.lib.figures import decoded, gguf_tensors
from scripts.lib.fixtures import testdata
from scripts.lib.models import SMOLLM, cached, convert, download, real_gguf
from scripts.lib.tools import expect, llama, modelfs, mounted, run, scratch

STEPS = 3
RUNS: dict[str, dict[str, Any]] = {
    "plain": {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"},
    "rslora": {
        "r": 8,
        "lora_alpha": 5,
        "use_rslora": True,
        "target_modules": ["q_proj", "v_proj", "down_proj", "embed_tokens"],
        "rank_pattern": {"down_proj": 64},
        "alpha_pattern": {r"layers\.1\d\..*v_proj": 3},
        "modules_to_save": ["norm"],
    },
    "dora": {"r": 8, "lora_alpha": 16, "use_dora": True, "target_modules": ["q_proj", "o_proj"]},
}


def trained(name: str) -> Path:
    """A few real steps of training, saved as a trainer does."""

    def train(out: Path) -> None:
        torch.manual_seed(0)
        tokenizer = transformers.AutoTokenizer.from_pretrained(download(SMOLLM))
        base = transformers.AutoModelForCausalLM.from_pretrained(download(SMOLLM))
        model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", **RUNS[name]))
        optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
        for topic in sorted(topics)[:STEPS]:
            ids = tokenizer(topics[topic], return_tensors="pt").input_ids[:, :32]
            model(ids, labels=ids).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.save_pretrained(out)
        torch.save(optimizer.state_dict(), out / "optimizer.pt")

    return cached(f"SmolLM2-135M-Instruct-lora-{name}", train)


def differing(a: Path, b: Path) -> int:
    """The number of BF16 values whose bits differ between two safetensors files."""
    left, right = load_file(a), load_file(b)
    assert left.keys() == right.keys()
    return sum(int((left[k].view(torch.int16) != right[k].view(torch.int16)).sum()) for k in left)


def stored(path: Path) -> dict[str, tuple[int, bytes]]:
    return {name: (t.tensor_type, t.data.tobytes()) for name, t in gguf_tensors(path).items()}


def against_peft(name: str, work: Path) -> None:
    base, theirs, ours = download(SMOLLM), work / "model.safetensors", work / "ours.safetensors"
    merge_and_save(base, trained(name), work)
    modelfs("pack", base, ours, "--lora", trained(name))
    changed, wrong = differing(base / "model.safetensors", theirs), differing(ours, theirs)
    expect(changed > 1e6 and wrong == 0, f"{name}: PEFT changes {changed} values, and {wrong} of ours differ")


def against_llama_cpp(work: Path) -> None:
    """work has PEFT's merge of the plain run."""
    base, adapter = download(SMOLLM), trained("plain")
    for file in base.iterdir():
        if not (work / file.name).exists():
            shutil.copy(file, work)
    convert(work, work / "theirs.gguf", "bf16")
    llama("llama-quantize", work / "theirs.gguf", work / "theirs-q4.gguf", "Q4_K_M")
    for source, flags, want in (
        (base, ["--type", "Q4_K_M"], "theirs-q4.gguf"),
        (real_gguf(SMOLLM, "bf16"), [], "theirs.gguf"),
    ):
        modelfs("pack", source, work / "ours.gguf", "--force", "--lora", adapter, *flags)
        same = stored(work / "ours.gguf") == stored(work / want)
        expect(
            same, f"pack of {source.suffix or 'the checkpoint'} {flags} has the tensors of PEFT and llama.cpp's tools"
        )

    converted, quantized = work / "adapter.gguf", real_gguf(SMOLLM, "Q4_K_M")
    run(sys.executable, llamacpp.source() / "convert_lora_to_gguf.py", adapter, "--base", base, "--outfile", converted)
    llama("llama-export-lora", "-m", quantized, "--lora", converted, "-o", work / "exported.gguf")
    exported = gguf_tensors(work / "exported.gguf")
    for each in (converted, adapter):
        modelfs("pack", quantized, work / "ours.gguf", "--force", "--lora", each, "--type", "blk.*=f16")
        pairs = [(decoded(t), decoded(exported[name])) for name, t in gguf_tensors(work / "ours.gguf").items()]
        share = sum(int((a != b).sum()) for a, b in pairs) / sum(a.size for a, _ in pairs)
        close = all(np.allclose(a, b, rtol=2e-3, atol=1e-7) for a, b in pairs)
        expect(
            close and share < 1e-4, f"{each.name} on Q4_K_M: {share:.1e} of the values differ from llama-export-lora's"
        )
    expect(np.isfinite(llamacpp.logits(work / "ours.gguf", [1, 2, 3])).all(), "llama.cpp runs it")


def against_llama_cpp_at_run_time(work: Path) -> None:
    """llama-export-lora merges neither embeddings nor experts, but llama.cpp applies adapters of both."""
    base, adapter = work / "base.gguf", work / "adapter.gguf"
    modelfs("pack", testdata("formats/transform/hf") / "families/mixtral", base, "--type", "f32")
    random, rank, ids = np.random.default_rng(0), 3, list(range(3, 15))
    for ending in ("token_embd.weight", "_exps.weight"):
        writer = gguf.GGUFWriter(adapter, "llama")
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", 2)
        for name, t in gguf_tensors(base).items():
            if name.endswith(ending):
                *experts, rows, columns = t.data.shape
                shapes = [(rank, columns), (rows, rank)] if experts else [(rows, rank), (columns, rank)]
                for factor, shape in zip("ab", shapes, strict=True):
                    writer.add_tensor(f"{name}.lora_{factor}", random.normal(0, 0.5, (*experts, *shape)).astype("f4"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        with mock.patch.dict(os.environ, LORA=str(adapter)):
            want = llamacpp.logits(base, ids)
        modelfs("pack", base, work / "ours.gguf", "--force", "--lora", adapter)
        moved, error = (
            np.linalg.norm(llamacpp.logits(model, ids) - want) / np.linalg.norm(want)
            for model in (base, work / "ours.gguf")
        )
        expect(moved > 0.1 and error < 1e-4, f"{ending}: logits move by {moved:.1e}, and ours are off by {error:.1e}")


def through_a_mount(work: Path) -> None:
    with mounted(download(SMOLLM), "--lora", trained("plain")) as point:
        same = differing(point / "hf/model.safetensors", work / "model.safetensors") == 0
    expect(same, "hf/ of a mount has the bits of merge_and_unload")


def main() -> None:
    with scratch() as work:
        against_llama_cpp_at_run_time(work)
    for name in RUNS:
        with scratch() as work:
            against_peft(name, work)
            if name == "plain":
                through_a_mount(work)
                against_llama_cpp(work)


main()
