"""Hugging Face folders"""

import contextlib
import mmap
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scripts.lib import models
from scripts.lib.models import real_gguf
from scripts.lib.timing import MIB, Reader, Report, in_pieces, null_server, race, timed
from scripts.lib.tools import mounted
from scripts.lib.tools import run as run_program

WEIGHTS = "hf/model.safetensors"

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


def reading(report: Report, work: str, source: Path, read: Reader) -> None:
    """The first pass over the weights in a fresh mount. The first stat, a fixed cost, has a row of its own."""
    sizes = {}

    def ours() -> float:
        with mounted(source) as point:
            sizes["weights"] = (point / WEIGHTS).stat().st_size
            return timed(lambda: read([point / WEIGHTS]))

    def null() -> float:
        with null_server(sizes, "direct") as point:
            return timed(lambda: read([point / "weights"]))

    our_time, null_time = race(ours, null)
    report.ratio(f"`hf/` of {work}", our_time, "null server, direct", null_time, 0.5, sizes["weights"])


def first_stat(source: Path) -> float:
    with mounted(source) as point:
        return timed((point / WEIGHTS).stat)


def run(report: Report) -> None:
    smollm, gpt2 = (real_gguf(repository, "Q4_K_M") for repository in (models.SMOLLM, models.GPT2))
    loading(report, "SmolLM2 135M in Q4_K_M", smollm)
    reading(report, "a 1 B llama in Q4_K_M", models.large_q4_k_m(), in_pieces(MIB))
    for kind in ("Q4_K_M", "f16", "f32"):
        reading(report, f"GPT-2 in {kind.upper()}, transposed", real_gguf(models.GPT2, kind), in_pieces(MIB))
    reading(report, "GPT-2 in Q4_K_M, transposed, through `mmap`", gpt2, page_faults)
    (seconds,) = race(lambda: first_stat(smollm))
    report.limit("First `stat` in `hf/`, which measures a tokenizer of 49,152 tokens", seconds * 1e3, "ms", 100)
