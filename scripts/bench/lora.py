"""Merging a rank-16 adapter into all linear layers of a BF16 model."""

import os
import shutil
import sys
from pathlib import Path

import peft
import torch
import transformers

from scripts.bench.pack import writer
from scripts.lib import llamacpp
from scripts.lib.adapters import merge_and_save
from scripts.lib.models import SMOLLM, cached, convert, download
from scripts.lib.timing import Report, in_pieces, peak_anonymous_mib, race, timed
from scripts.lib.tools import LLAMA, Arg, binary, mounted, scratch
from scripts.lib.tools import run as run_program

MOST_MIB = 128
# 548 M weights are in the linear layers, and 101 M in the embeddings.
SIZES = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 9,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
}


def make(folder: Path) -> None:
    """A model of random weights with SmolLM2's tokenizer, an adapter, and both as GGUF."""
    base, adapter = folder / "base", folder / "adapter"
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(download(SMOLLM), **SIZES)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(base)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(download(SMOLLM) / name, base)
    settings = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(model, settings).save_pretrained(adapter)
    convert(base, folder / "base.gguf", "bf16")
    converter = llamacpp.source() / "convert_lora_to_gguf.py"
    run_program(sys.executable, converter, adapter, "--base", base, "--outfile", folder / "adapter.gguf")


def inputs() -> Path:
    return cached("random-650m-lora", make)


def peft_time(out: Path) -> float:
    """It does not sync, so it does less than pack."""
    os.sync()
    seconds = timed(lambda: merge_and_save(inputs() / "base", inputs() / "adapter", out))
    shutil.rmtree(out)
    return seconds


def mount_time(*flags: Arg) -> float:
    with mounted(inputs() / "base", *flags) as point:
        return timed(lambda: in_pieces(1 << 20)([point / "hf/model.safetensors"]))


def run(report: Report) -> None:
    base, adapter = inputs() / "base", inputs() / "adapter"
    base_gguf, adapter_gguf = inputs() / "base.gguf", inputs() / "adapter.gguf"
    with scratch() as folder:
        out = folder / "out"
        pack: list[Arg] = [binary(), "pack", base, out, "--format", "safetensors"]
        merge: list[Arg] = [*pack, "--lora", adapter]
        ours, plain, theirs = race(
            writer(out, *merge), writer(out, *pack), lambda: peft_time(folder / "peft"), rounds=3
        )
        report.ratio("pack --lora, synced", ours, "PEFT's load, merge and save, without imports", theirs, 5)
        report.ratio("pack --lora", ours, "pack alone", plain)

        to_gguf: list[Arg] = [binary(), "pack", base_gguf, out, "--format", "gguf", "--lora"]
        threads = str(os.cpu_count())
        export: list[Arg] = [LLAMA / "bin/llama-export-lora", "-t", threads, "-m", base_gguf, "--lora", adapter_gguf]
        contenders = (*to_gguf, adapter_gguf), (*to_gguf, adapter), (*export, "-o", out)
        ours, from_peft, theirs = race(*(writer(out, *argv) for argv in contenders), rounds=3)
        report.ratio("pack GGUF --lora GGUF, synced", ours, "llama-export-lora", theirs, 3)
        report.ratio("pack GGUF --lora PEFT, synced", from_peft, "llama-export-lora", theirs, 3)

        for work, argv in (("a checkpoint", merge), ("a GGUF with PEFT's adapter", [*to_gguf, adapter])):
            out.unlink()
            report.limit(f"anonymous memory of merging {work}", peak_anonymous_mib(*argv), "MiB", MOST_MIB)
    ours, plain = race(lambda: mount_time("--lora", adapter), mount_time, rounds=3)
    size = (base / "model.safetensors").stat().st_size
    report.ratio("reading hf/ of mount --lora", ours, "the same without --lora", plain, size=size)
