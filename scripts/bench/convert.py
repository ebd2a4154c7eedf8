"""From a BF16 checkpoint of 600 M weights to GGUF, with equal threads.

The checkpoint has the shapes of Qwen3-0.6B and a vocabulary of its size. The converter and llama-quantize
are timed once, with their start, and unlike pack they do not sync.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from scripts.bench.pack import clear, writer
from scripts.bench.quantize import populate
from scripts.lib import models
from scripts.lib.timing import (
    MIB,
    Reader,
    Report,
    against_null,
    anonymous_mib,
    daemon_pid,
    in_pieces,
    peak_anonymous_mib,
    race,
)
from scripts.lib.tools import LLAMA, Arg, binary, mounted, scratch
from scripts.lib.tools import run as run_program

GOAL = 8
MOST_MIB = 192
SIZES = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "vocab_size": 151936}
HEADS = {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}


def save_tokenizer(folder: Path) -> None:
    """SmolLM2's, with more tokens that no text is split into, so that the converter still knows it."""
    original = models.download(models.SMOLLM, "*.json")
    tokenizer = json.loads((original / "tokenizer.json").read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    words = [word for word in vocabulary if word.isascii() and word.isalpha()]
    for digit, word in ((digit, word) for digit in "0123456789" for word in words):
        if len(vocabulary) < SIZES["vocab_size"]:
            vocabulary[digit + word] = len(vocabulary)
            merges.append(f"{digit} {word}")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, indent=2, ensure_ascii=False))
    config = json.loads((original / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def save_checkpoint(folder: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Qwen3Config(**SIZES, **HEADS, tie_word_embeddings=True)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    save_tokenizer(folder)


def written_bytes(*argv: Arg) -> int:
    """All that a program passes to write calls. A shell counts it for its children once they have ended."""
    lines = run_program("sh", "-c", '"$@" >/dev/null 2>&1 && cat /proc/$$/io', "sh", *argv).splitlines()
    return int(dict(line.split(": ") for line in lines)["wchar"])


def against(report: Report, model: Path, out: Path, mix: str, peer: str, theirs: float) -> None:
    name = f"model.{mix}.gguf" if mix else "model.gguf"
    argv: list[Arg] = [binary(), "pack", model, out, *(("--type", mix) if mix else ())]
    daemons = []

    def view(read: Reader) -> Callable[[], float]:
        def contender() -> float:
            start = time.perf_counter()
            with mounted(model) as point:
                read([point / name])
                seconds = time.perf_counter() - start
                daemons.append(anonymous_mib(daemon_pid(point)))
            return seconds

        return contender

    ways = {"pack": writer(out, *argv), "mount and read": view(in_pieces(MIB)), "mount and mmap": view(populate)}
    for way, seconds in zip(ways, race(*ways.values(), rounds=3), strict=True):
        report.ratio(f"{mix or 'BF16'}: {way}", seconds, peer, theirs, GOAL)
    report.limit(f"{mix or 'BF16'}: anonymous memory of the daemon afterwards", max(daemons), "MiB", MOST_MIB)
    clear(out)
    report.limit(f"{mix or 'BF16'}: anonymous memory of pack", peak_anonymous_mib(*argv), "MiB", MOST_MIB)
    clear(out)
    beyond = written_bytes(*argv) - out.stat().st_size
    report.limit(f"{mix or 'BF16'}: written by pack besides the result", beyond / MIB, "MiB", 1)


def run(report: Report) -> None:
    model = models.cached("random-qwen3-600M", save_checkpoint)
    in_pieces(MIB)([model / "model.safetensors"])
    threads = str(len(os.sched_getaffinity(0)))
    with scratch() as folder:
        bf16, out = folder / "bf16.gguf", folder / "out.gguf"
        converter = LLAMA / "bin/convert_hf_to_gguf.py"
        converting = writer(bf16, sys.executable, converter, model, "--outfile", bf16, "--outtype", "bf16")()
        quantizing = writer(out, LLAMA / "bin/llama-quantize", bf16, out, "Q4_K_M", threads)()
        clear(bf16)
        against(report, model, out, "", "the converter", converting)
        against(report, model, out, "Q4_K_M", "the converter and llama-quantize", converting + quantizing)
    against_null(report, "model.gguf by mmap", [model], 0.7, names=["model.gguf"], reader=populate, null_io="cache")
