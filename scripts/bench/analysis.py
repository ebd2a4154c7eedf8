"""diff, stats, verify and hash on 1.2 G weights in Q4_K_M."""

import shutil
import sys

from scripts.lib import models
from scripts.lib.calibration import smollm_imatrix
from scripts.lib.timing import Report, command, peak_anonymous_mib, race
from scripts.lib.tools import LLAMA, ROOT, Arg, binary, scratch

MEMORY_MIB = 64


def run(report: Report) -> None:
    a, b = models.large_q4_k_m(0), models.large_q4_k_m(1)
    modelfs = binary()

    # gguf-py takes so long that one turn must do. It computes no histograms.
    for work, args in (("diff, two models", ("diff", a, b)), ("stats", ("stats", a))):
        (ours,) = race(command(modelfs, *args, statuses=(0, 1)))
        theirs = command("env", "-C", ROOT, sys.executable, "-m", "scripts.lib.figures", *args[1:])()
        report.ratio(work, ours, "gguf-py with NumPy", theirs, 20)

    f16, q4 = (models.real_gguf(models.SMOLLM, kind) for kind in ("f16", "Q4_K_M"))
    real: tuple[Arg, ...] = (modelfs, "diff", f16, q4)
    ours, theirs = race(command(*real, "--imatrix", smollm_imatrix(), statuses=(1,)), command(*real, statuses=(1,)))
    report.ratio("diff --imatrix, SmolLM2", ours, "diff", theirs)

    with scratch() as folder:
        copy = shutil.copyfile(a, folder / a.name)
        ours, theirs = race(command(modelfs, "diff", a, copy), command("cmp", a, copy))
        report.ratio("diff, equal copies", ours, "cmp", theirs, 1)

    ours, theirs = race(command(modelfs, "hash", a), command(LLAMA / "bin/llama-gguf-hash", "--sha256", a), rounds=2)
    report.ratio("hash", ours, "llama-gguf-hash --sha256", theirs, 1)

    runs: dict[str, tuple[Arg, ...]] = {
        "diff": (a, b),
        "stats": (a,),
        "verify": (a,),
        "hash": (a,),
        "hash --values": (a,),
    }
    for name, paths in runs.items():
        peak = peak_anonymous_mib(modelfs, *name.split(), *paths, statuses=(0, 1))
        report.limit(f"{name}, anonymous memory", peak, "MiB", MEMORY_MIB)
