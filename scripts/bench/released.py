"""The mount beside the released build and beside plain files"""

import contextlib
import ctypes
import multiprocessing
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from scripts.bench.readers import memmap, two_readers
from scripts.bench.scale import sparse_model
from scripts.lib.models import large_q4_k_m
from scripts.lib.timing import (
    MIB,
    Preparation,
    Reader,
    Report,
    fromfile,
    in_pieces,
    into_warm_memory,
    race,
    reading_time,
    tensor_files,
    timed,
)
from scripts.lib.tools import RELEASED, binary, mounted, released_binary, scratch
from scripts.lib.tools import run as run_program

TENSORS = 90_000
# Work takes a folder of tensors and returns its own time.
Work = Callable[[Path], float]


def tensors(folder: Path) -> list[Path]:
    """All of them: a short read would be over before the scheduler has settled where reader and daemon run."""
    return [folder / name for name in tensor_files(folder)]


def reading(reader: Reader, preparation: Preparation = list) -> Work:
    return lambda folder: reading_time(reader, tensors(folder), preparation)


def program(*argv: str) -> Work:
    return lambda folder: timed(lambda: run_program(*argv, folder))


def copying(folder: Path) -> float:
    """Copies to memory, so that the disk's journal is not what is measured."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as target:
        return timed(lambda: run_program("cp", "-r", folder, target))


def compare(report: Report, who: str, folder: Path) -> None:
    """Runs the table on what prepare has put into a folder."""

    def row(what: str, work: Work, model: str, goal: float, rounds: int = 3) -> None:
        def through(build: str) -> float:
            with mounted(folder / f"{model}.gguf", program=folder / build) as point:
                return work(point)

        ours, theirs, plain = race(
            lambda: through("new"), lambda: through("released"), lambda: work(folder / model), rounds=rounds
        )
        size = sum(path.stat().st_size for path in tensors(folder / model)) if model == "large" else 0
        report.ratio(f"{who}: {what}", ours, RELEASED, theirs, goal, size)
        report.ratio("the same", ours, "plain files", plain, 0, size)

    row("128 KiB reads", reading(in_pieces(128 << 10)), "large", 1.4)
    row("1 MiB reads", reading(in_pieces(MIB)), "large", 1.25)
    row("`np.fromfile`", reading(fromfile, into_warm_memory), "large", 1.15)
    row("`np.memmap`", reading(memmap), "large", 1)
    row("two readers", reading(two_readers), "large", 1)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # the daemons inherit it
    row("128 KiB reads on one core", reading(in_pieces(128 << 10)), "large", 1)
    os.sched_setaffinity(0, cores)
    with contextlib.ExitStack() as busy:
        for _ in cores:
            busy.callback(busy.enter_context(subprocess.Popen(["sha256sum", "/dev/zero"])).kill)
        row("128 KiB reads with every core busy", reading(in_pieces(128 << 10)), "large", 1)
    row(f"`ls -l` of {TENSORS:,} tensors", program("ls", "-l"), "many", 3, 1)
    row("`du` of them", program("du", "-s"), "many", 3, 1)
    row("`ls` of them", program("ls"), "many", 0, 1)
    row("`cp -r` of them", copying, "many", 2, 2)


def prepare(folder: Path) -> None:
    """Puts both builds, two models and their tensors as plain files where any user can read them."""
    folder.chmod(0o755)
    shutil.copy(binary(), folder / "new")
    shutil.copy(released_binary(), folder / "released")
    for name, model in (("large", large_q4_k_m()), ("many", sparse_model(TENSORS, 1, 32))):
        os.link(model, folder / f"{name}.gguf")
        (folder / name).mkdir()
        with mounted(model) as point:
            sources: Sequence[Path | str] = tensors(point) if name == "large" else [f"{point}/."]
            run_program("cp", "-r", *sources, folder / name)
    os.sync()


def as_ordinary_user(report: Report, folder: Path) -> None:
    """Becomes nobody, in a mount namespace where that user may open the folder and the device, and runs the table."""
    user = pwd.getpwnam("nobody")
    clone_newns = 0x20000
    if ctypes.CDLL(None).unshare(clone_newns):
        sys.exit("cannot make a mount namespace")
    script = """mount --make-rprivate /; mount -t tmpfs tmp /mnt; mkdir /mnt/work; mount --bind "$0" /mnt/work
        mknod -m 666 /mnt/fuse c 10 229; mount --bind /mnt/fuse /dev/fuse"""
    run_program("sh", "-ec", script, folder)
    os.chdir("/")
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ["XDG_STATE_HOME"] = "/mnt/state"
    compare(report, "user", Path("/mnt/work"))


def run(report: Report) -> None:
    with scratch() as folder:
        prepare(folder)
        compare(report, "root" if os.geteuid() == 0 else "user", folder)
        if os.geteuid() == 0:
            child = multiprocessing.get_context("fork").Process(target=as_ordinary_user, args=(report, folder))
            child.start()
            child.join()
            if child.exitcode:
                raise RuntimeError("the ordinary user's run failed")
