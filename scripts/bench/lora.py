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


def peft_time(out: Path, synced: bool) -> float:
    def work() -> None:
        merge_and_save(inputs() / "base", inputs() / "adapter", out)
        if synced:
            run_program("sync", out / "model.safetensors")

    os.sync()
    seconds = timed(work)
    shutil.rmtree(out)
    return seconds


def against_peft(report: Report) -> None:
    """pack waits until its file is on the disk. PEFT does not, and nor does cat."""
    base, merge = inputs() / "base/model.safetensors", ("--lora", inputs() / "adapter")
    with scratch() as folder:
        out = folder / "out.safetensors"
        pack: list[Arg] = [binary(), "pack", base, out]
        cat: list[Arg] = ["sh", "-c", '"$@" > "$0"', out, binary(), "cat", base, "model.safetensors"]
        packed, copied, unsynced, theirs, theirs_synced = race(
            writer(out, *pack, *merge),
            writer(out, *pack),
            writer(out, *cat, *merge),
            lambda: peft_time(folder / "peft", synced=False),
            lambda: peft_time(folder / "peft", synced=True),
            rounds=3,
        )
        peer = "PEFT's load, merge and save, without imports"
        report.ratio("pack --lora, which syncs", packed, peer, theirs, 5)
        report.ratio("pack --lora, which syncs", packed, f"{peer}, and sync", theirs_synced, 5)
        report.ratio("cat --lora to a file", unsynced, peer, theirs, 5)
        report.ratio("pack --lora", packed, "pack alone", copied)
        out.unlink()
        report.limit("anonymous memory of pack --lora", peak_anonymous_mib(*pack, *merge), "MiB", MOST_MIB)


def against_llama_cpp(report: Report) -> None:
    base, adapter, converted = inputs() / "base.gguf", inputs() / "adapter", inputs() / "adapter.gguf"
    with scratch() as folder:
        out = folder / "out.gguf"
        pack: list[Arg] = [binary(), "pack", base, out, "--lora"]
        export: list[Arg] = [LLAMA / "bin/llama-export-lora", "-t", str(os.cpu_count()), "-m", base, "-o", out]
        contenders = (*pack, converted), (*pack, adapter), (*export, "--lora", converted)
        ours, from_peft, theirs = race(*(writer(out, *argv) for argv in contenders), rounds=2)
        report.ratio("pack of a GGUF with a GGUF adapter", ours, "llama-export-lora", theirs, 3)
        report.ratio("pack of a GGUF with PEFT's adapter", from_peft, "llama-export-lora", theirs, 3)
        out.unlink()
        report.limit("anonymous memory of that", peak_anonymous_mib(*pack, adapter), "MiB", MOST_MIB)


def mount_time(*flags: Arg) -> float:
    with mounted(inputs() / "base/model.safetensors", *flags) as point:
        return timed(lambda: in_pieces(1 << 20)([point / "hf/model.safetensors"]))


def through_a_mount(report: Report) -> None:
    ours, plain = race(lambda: mount_time("--lora", inputs() / "adapter"), mount_time, rounds=3)
    size = (inputs() / "base/model.safetensors").stat().st_size
    report.ratio("reading hf/ of mount --lora", ours, "the same without --lora", plain, size=size)


def run(report: Report) -> None:
    against_peft(report)
    against_llama_cpp(report)
    through_a_mount(report)
