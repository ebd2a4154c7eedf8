"""Quantizing a BF16 model of 520 M weights, with equal threads.

llama-quantize is timed once for each row, and unlike pack it does not sync. Where it is slowest,
the rows marked "small" use a model of 33 M weights.
"""

import mmap
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from scripts.bench.pack import clear, writer
from scripts.lib.mixes import MIXES, NEEDS_IMATRIX, random_llama
from scripts.lib.timing import (
    MIB,
    Reader,
    Report,
    anonymous_mib,
    daemon_pid,
    in_pieces,
    peak_anonymous_mib,
    race,
    timed,
)
from scripts.lib.tools import LLAMA, Arg, binary, mounted, scratch

LARGE, SMALL = (8, 2048), (8, 512)  # layers and width
MOST_MIB = 128
HEADLINE = "Q4_K_M"
WITHOUT_SEARCH = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4_MOE")


def pack_argv(model: Path, out: Path, mix: str, *flags: Arg) -> list[Arg]:
    return [binary(), "pack", model, out, "--type", mix, *flags]


def against_llama(report: Report, out: Path, mix: str, weighted: bool) -> None:
    large = mix == HEADLINE or (mix in WITHOUT_SEARCH and not weighted)
    model, imatrix = random_llama(*(LARGE if large else SMALL))
    in_pieces(MIB)([model])
    flags: list[Arg] = ["--imatrix", imatrix] if weighted else []
    threads = str(len(os.sched_getaffinity(0)))
    theirs = writer(out, LLAMA / "bin/llama-quantize", *flags, model, out, mix, threads)()
    (ours,) = race(writer(out, *pack_argv(model, out, mix, *flags)), rounds=2)
    goal = 2 if mix != HEADLINE else 5 if weighted else 6
    work = f"pack --type {mix}{' --imatrix' if weighted else ''}{'' if large else ', small'}"
    report.ratio(work, ours, "llama-quantize", theirs, goal)


def populate(paths: Sequence[Path]) -> None:
    """Maps a file as llama.cpp does."""
    with paths[0].open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
        mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ).close()


def readers(report: Report, out: Path) -> None:
    model, imatrix = random_llama(*LARGE)
    daemons = []

    def view(read: Reader) -> Callable[[], float]:
        def contender() -> float:
            with mounted(model) as point:
                seconds = timed(lambda: read([point / f"model.{HEADLINE}.gguf"]))
                daemons.append(anonymous_mib(daemon_pid(point)))
            return seconds

        return contender

    ways = {"1 MiB reads": in_pieces(MIB), "100,000-byte reads": in_pieces(100_000), "mmap": populate}
    packing = writer(out, *pack_argv(model, out, HEADLINE))
    pack, *views = race(packing, *map(view, ways.values()), rounds=2)
    for way, seconds in zip(ways, views, strict=True):
        report.ratio(f"model.{HEADLINE}.gguf by {way}", seconds, "pack", pack, 0.8)
    report.limit("anonymous memory of the daemon afterwards", max(daemons), "MiB", MOST_MIB)
    clear(out)
    peak = peak_anonymous_mib(*pack_argv(model, out, HEADLINE, "--imatrix", imatrix))
    report.limit(f"anonymous memory of pack --type {HEADLINE} --imatrix", peak, "MiB", MOST_MIB)


def run(report: Report) -> None:
    with scratch() as folder:
        out = folder / "out.gguf"
        for mix in sorted(MIXES, key=lambda mix: mix != HEADLINE):
            for weighted in (True,) if mix == NEEDS_IMATRIX else (False, True):
                against_llama(report, out, mix, weighted)
        readers(report, out)
