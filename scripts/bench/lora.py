"""Merging a rank-16 adapter into all linear layers of a BF16 model."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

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
VARIANTS: dict[str, dict[str, Any]] = {"DoRA": {"r": 16, "use_dora": True}, "rank-128": {"r": 128}}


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


def variant(name: str) -> Path:
    def save(out: Path) -> None:
        model = transformers.AutoModelForCausalLM.from_pretrained(inputs() / "base")
        settings = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, **VARIANTS[name])
        peft.get_peft_model(model, settings).save_pretrained(out)

    return cached(f"random-650m-lora-{name}", save)


def peft_time(out: Path, adapter: Path) -> float:
    os.sync()
    seconds = timed(lambda: merge_and_save(inputs() / "base", adapter, out))
    shutil.rmtree(out)
    return seconds


def against_peft(report: Report, folder: Path, where: str) -> None:
    out = folder / "out.safetensors"
    copy: list[Arg] = [binary(), "pack", inputs() / "base/model.safetensors", out]
    merge: list[Arg] = [*copy, "--lora", inputs() / "adapter"]
    by_peft = partial(peft_time, folder / "peft", inputs() / "adapter")
    ours, copied, theirs = race(writer(out, *merge), writer(out, *copy), by_peft, rounds=2)
    report.ratio(f"pack --lora, {where}", ours, "PEFT's load, merge and save, without imports", theirs, 5)
    report.ratio(f"pack --lora, {where}", ours, "pack alone", copied)
    out.unlink()
    report.limit("anonymous memory of that", peak_anonymous_mib(*merge), "MiB", MOST_MIB)
    out.unlink()


def other_adapters(report: Report, folder: Path) -> None:
    out = folder / "out.safetensors"
    for name in VARIANTS:
        merge = writer(out, binary(), "pack", inputs() / "base/model.safetensors", out, "--lora", variant(name))
        ours, theirs = race(merge, partial(peft_time, folder / "peft", variant(name)), rounds=1)
        report.ratio(f"pack --lora with {name}, to tmpfs", ours, "PEFT's load, merge and save", theirs, 2)
        out.unlink()


def against_llama_cpp(report: Report, folder: Path, where: str) -> None:
    base, adapter, converted = inputs() / "base.gguf", inputs() / "adapter", inputs() / "adapter.gguf"
    out = folder / "out.gguf"
    pack: list[Arg] = [binary(), "pack", base, out, "--lora"]
    export: list[Arg] = [LLAMA / "bin/llama-export-lora", "-t", str(os.cpu_count()), "-m", base, "-o", out]
    contenders = (*pack, converted), (*pack, adapter), (*export, "--lora", converted)
    ours, from_peft, theirs = race(*(writer(out, *argv) for argv in contenders), rounds=2)
    report.ratio(f"pack of a GGUF with a GGUF adapter, {where}", ours, "llama-export-lora", theirs, 3)
    report.ratio(f"pack of a GGUF with PEFT's adapter, {where}", from_peft, "llama-export-lora", theirs, 3)
    out.unlink()
    report.limit("anonymous memory of that", peak_anonymous_mib(*pack, adapter), "MiB", MOST_MIB)
    out.unlink()


def mount_time(*flags: Arg) -> float:
    with mounted(inputs() / "base/model.safetensors", *flags) as point:
        return timed(lambda: in_pieces(1 << 20)([point / "hf/model.safetensors"]))


def through_a_mount(report: Report) -> None:
    ours, plain = race(lambda: mount_time("--lora", inputs() / "adapter"), mount_time, rounds=3)
    size = (inputs() / "base/model.safetensors").stat().st_size
    report.ratio("reading hf/ of mount --lora", ours, "the same without --lora", plain, size=size)


def run(report: Report) -> None:
    """pack waits until its file is on the disk, and neither peer does. In memory they do the same work."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, scratch() as disk:
        for folder, where in ((Path(memory), "to tmpfs"), (disk, "to the disk")):
            against_peft(report, folder, where)
            against_llama_cpp(report, folder, where)
        other_adapters(report, Path(memory))
    through_a_mount(report)
