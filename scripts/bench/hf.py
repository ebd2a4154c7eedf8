"""Hugging Face folders"""

import contextlib
import mmap
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scripts.lib import models
from scripts.lib.families import real_gguf
from scripts.lib.timing import Report, against_null, race, timed
from scripts.lib.tools import mounted
from scripts.lib.tools import run as run_program

WEIGHTS = ["hf/model.safetensors"]

# Loads a model in a fresh process, and prints the seconds from after the imports until every weight has been read.
LOADER = """
import sys, time, gguf, torch, transformers
from transformers import AutoModelForCausalLM, GPT2LMHeadModel, LlamaForCausalLM
start = time.perf_counter()
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], gguf_file=sys.argv[2] or None, dtype=torch.float32)
for weight in model.parameters():
    weight.detach().sum()
print(time.perf_counter() - start)
"""


def load(folder: Path, gguf_file: str = "") -> float:
    return float(run_program(sys.executable, "-c", LOADER, folder, gguf_file))


def loading(report: Report, name: str, source: Path) -> None:
    def ours() -> float:
        with contextlib.ExitStack() as stack:
            start = time.perf_counter()
            point = stack.enter_context(mounted(source))
            return time.perf_counter() - start + load(point / "hf")

    our_time, their_time = race(ours, lambda: load(source.parent, source.name), rounds=2)
    report.ratio(f"Mount and `from_pretrained`, {name}", our_time, "`gguf_file=`", their_time, 2)


def page_faults(paths: Sequence[Path]) -> None:
    for path in paths:
        np.memmap(path, np.uint8, "r")[:: mmap.PAGESIZE].sum()


def first_stat(source: Path) -> float:
    with mounted(source) as point:
        return timed((point / WEIGHTS[0]).stat)


def run(report: Report) -> None:
    smollm = real_gguf(models.SMOLLM, "Q4_K_M")
    loading(report, "SmolLM2 135M in Q4_K_M", smollm)
    for work, source in (
        ("1 B llama in Q4_K_M", models.large_q4_k_m()),
        ("GPT-2 in Q4_K_M, transposed", real_gguf(models.GPT2, "Q4_K_M")),
        ("GPT-2 in F16, transposed", real_gguf(models.GPT2, "f16")),
        ("GPT-2 in F32, transposed", real_gguf(models.GPT2, "f32")),
    ):
        against_null(report, f"`hf/` of {work}", [source], 0.5, names=WEIGHTS)
        if "Q4_K_M, transposed" in work:
            against_null(report, f"`hf/` of {work}, mapped", [source], 0.5, names=WEIGHTS, reader=page_faults)
    (seconds,) = race(lambda: first_stat(smollm))
    report.limit("First `stat` in `hf/`, with the tokenizer measured", seconds * 1e3, "ms", 100)
