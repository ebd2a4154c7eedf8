"""Memory: files at the limits, many tensors, much reading"""

import functools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.lib import heavy
from scripts.lib.models import cached, large_q4_k_m
from scripts.lib.timing import MIB, Report, daemon_pid, in_pieces, tensor_files
from scripts.lib.tools import Arg, binary, mounted, released_binary, scratch
from scripts.lib.tools import run as run_program

LIMIT_MIB = 1024
# A child's peak starts from its parent's, so a small process runs the command. A crash has status 2, like a refusal.
MEASURE = """
import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(done.stderr[:500] if b"goroutine" in done.stderr else done.returncode)
"""


def status_mib(point: Path, field: str) -> float:
    status = Path(f"/proc/{daemon_pid(point)}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def peak_mib(*args: Arg) -> float:
    """The most that a command holds. It may refuse, with status 2."""
    return int(run_program(sys.executable, "-Sc", MEASURE, binary(), *args, statuses=(0, 2))) / 1024


def make_heavy(name: str, folder: Path) -> None:
    folder.mkdir()
    heavy.MAKERS[name](folder)


def heavy_model(name: str) -> Path:
    return next(cached(f"heavy-{name}", functools.partial(make_heavy, name)).glob("m*"))


def worst_mib(name: str) -> float:
    model = heavy_model(name)
    with mounted(model.parent) as point:
        for view in ("metadata.json", "metadata/k.json", "model.gguf", "model.safetensors", "hf"):
            os.path.exists(point / model.name / view)  # a view may be refused
        served = status_mib(point, "VmHWM")
    return max(served, peak_mib("info", model))


def at_the_limits(report: Report) -> None:
    binary()
    with ThreadPoolExecutor(2) as pool:
        for name, peak in zip(heavy.MAKERS, pool.map(worst_mib, heavy.MAKERS), strict=True):
            report.limit(f"{name}: `info`, or a daemon with every view", peak, "MiB", LIMIT_MIB)
    peak = peak_mib("info", "--json", heavy_model("pt-string"))
    report.limit("pt-string: `info --json`", peak, "MiB", LIMIT_MIB)
    peak = peak_mib("diff", *[heavy_model("gguf-most-tensors")] * 2)
    report.limit("gguf-most-tensors: `diff` of two", peak, "MiB", 2 * LIMIT_MIB)
    with scratch() as folder:
        for i in range(8):
            os.link(heavy_model("pt-string"), folder / f"{i}.pt")
        with mounted(folder) as point, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda model: run_program("ls", "-l", model), list(point.iterdir())))
            report.limit("pt-string: `ls -l` of eight at once", status_mib(point, "VmHWM"), "MiB", LIMIT_MIB)


def settled_mib(point: Path) -> float:
    time.sleep(1)
    return status_mib(point, "VmRSS")


def expert_costs(program: Path, layers: int, shards: int) -> tuple[float, float]:
    """The resident memory of a mount, without and with hf/."""

    def make(folder: Path) -> None:
        folder.mkdir()
        heavy.experts(folder, layers, shards)

    with mounted(cached(f"experts-{layers}", make) / "model.safetensors.index.json", program=program) as point:
        alone = settled_mib(point)
        (point / "hf/model.safetensors").stat()
        return alone, settled_mib(point)


def many_tensors(report: Report) -> None:
    """The release has no hf/ for ten times the tensors, so their limit is ten times its usual one."""
    layers, shards = 60, 163
    released = expert_costs(released_binary(), layers, shards)
    for factor, limit in ((1, "half the release"), (10, "ten times that limit")):
        costs = expert_costs(binary(), factor * layers, factor * shards)
        for work, ours, theirs in zip(("mounted", "with `hf/`"), costs, released, strict=True):
            what = f"{factor * layers * 1536:,} tensors {work}, against {limit}"
            report.limit(what, ours, "MiB", factor * round(theirs / 2))


def much_reading(report: Report, copies: int) -> None:
    with scratch() as folder:
        for i in range(copies):
            os.link(large_q4_k_m(), folder / f"{i}.gguf")
        with mounted(folder) as point:
            in_pieces(MIB)([model / name for model in point.iterdir() for name in tensor_files(model)])
            report.limit(
                f"mapped pages after reading {copies} x 1.2 G weights", status_mib(point, "RssFile"), "MiB", 128
            )
            report.limit("page tables after that", status_mib(point, "VmPTE"), "MiB", 1)


def run(report: Report) -> None:
    at_the_limits(report)
    many_tensors(report)
    much_reading(report, 1)
    much_reading(report, 10)
