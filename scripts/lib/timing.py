"""How the benchmark measures: contenders take turns within one run, and only ratios are reported."""

import contextlib
import json
import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scripts.lib.tools import Arg, binary, go_program, modelfs, mounted, run

ROUNDS = 5
# Long times vary little, so a race that has taken this many seconds ends with its third round.
LONG_RACE, LONG_RACE_ROUNDS = 5, 3
MIB = 1 << 20

# A reader takes the paths of some files and reads them.
Reader = Callable[[Sequence[Path]], object]
# A preparation runs before the clock starts, and returns the paths in the order to read them.
Preparation = Callable[[Sequence[Path]], Sequence[Path]]


class Report:
    """Prints a section's results as the rows of a Markdown table."""

    def __init__(self, title: str) -> None:
        print(f"\n### {title}\n\n| Work | modelfs | Yardstick | Ratio | Goal |\n|---|---|---|---|---|", flush=True)

    def _row(self, *cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    def ratio(self, work: str, ours: float, peer: str, theirs: float, goal: float = 0, size: int = 0) -> None:
        """Reports two times in seconds, as speeds if the size of the output is given. Above 1, modelfs is faster."""

        def shown(seconds: float) -> str:
            if size:
                return f"{size / seconds / 1e9:.2f} GB/s"
            return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"

        verdict = f"{goal:.3g}{'' if theirs / ours >= goal else ', **missed**'}" if goal else ""
        self._row(work, shown(ours), f"{peer}: {shown(theirs)}", f"{theirs / ours:.2f}", verdict)

    def limit(self, work: str, value: float, unit: str, most: float) -> None:
        """Reports a quantity that must stay under a limit."""
        self._row(work, f"{value:.4g} {unit}", "", "", f"under {most:g}{'' if value < most else ', **missed**'}")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*contenders: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """Lets contenders, each of which returns its own time, take turns. Returns the best time of each."""
    deadline = time.monotonic() + LONG_RACE
    times: list[list[float]] = []
    while len(times) < (rounds if time.monotonic() < deadline else min(rounds, LONG_RACE_ROUNDS)):
        times.append([contender() for contender in contenders])
    return [min(column) for column in zip(*times, strict=True)]


def command(*argv: Arg, statuses: tuple[int, ...] = (0,)) -> Callable[[], float]:
    """A contender that runs a program."""
    return lambda: timed(lambda: run(*argv, statuses=statuses))


def mount_time(*args: Arg) -> float:
    """How long modelfs mount takes to return, process starts included."""
    binary()
    with tempfile.TemporaryDirectory(prefix="modelfs-") as point:
        seconds = timed(lambda: modelfs("mount", *args, point))
        modelfs("umount", point)
    return seconds


def anonymous_mib(pid: int) -> float:
    """A process's anonymous memory now, or 0 if it is ending."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("RssAnon:"):
            return int(line.split()[1]) / 1024
    return 0


def peak_anonymous_mib(*argv: Arg, statuses: tuple[int, ...] = (0,)) -> float:
    """Runs a program, sampling its anonymous memory every two milliseconds."""
    peak = 0.0
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, anonymous_mib(process.pid))
            time.sleep(0.002)
    if process.returncode not in statuses:
        raise RuntimeError(f"{argv}: status {process.returncode}")
    return peak


def daemon_pid(point: Path) -> int:
    """The daemon that serves a mount point: the modelfs process whose last argument it is."""
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if cmdline.read_bytes().endswith(b"\0" + bytes(point) + b"\0"):
                return int(cmdline.parent.name)
    raise RuntimeError(f"no daemon serves {point}")


@contextlib.contextmanager
def null_server(sizes: dict[str, int], io: str) -> Iterator[Path]:
    """Mounts files of these sizes that cost nothing to produce. io is direct or cache."""
    with tempfile.TemporaryDirectory(prefix="nullfs-") as point:
        argv = [str(go_program("scripts/bench/nullfs")), io, point]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdin and server.stdout
            with server.stdin:
                json.dump(sizes, server.stdin)
            if not server.stdout.readline():
                raise RuntimeError("the null server did not mount")
            try:
                # modelfs widens the readahead where it may, so its yardstick must too.
                device = os.stat(point).st_dev
                with contextlib.suppress(OSError):
                    Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb").write_text("1024")
                yield Path(point)
            finally:
                run(*(["umount", "-l"] if os.geteuid() == 0 else ["fusermount3", "-uz"]), point)


def fromfile(paths: Sequence[Path]) -> None:
    for path in paths:
        np.fromfile(path, np.uint8)


def touch_fresh_memory(size: int) -> None:
    np.empty(size, np.uint8)[:: mmap.PAGESIZE] = 1


def warm_memory(size: int) -> None:
    """Leaves this much free memory that is cheap to use. A virtual machine may hand free pages back to
    its host within seconds, and their first touch then costs more than a read into them."""
    for _ in range(2):  # the first pass can take those seconds
        touch_fresh_memory(size)


def largest_first(paths: Sequence[Path]) -> list[Path]:
    return sorted(paths, key=os.path.getsize, reverse=True)


def into_warm_memory(paths: Sequence[Path]) -> Sequence[Path]:
    """Prepares for a reader that allocates an array for each file. The largest must come while memory is warm."""
    ordered = largest_first(paths)
    warm_memory(os.path.getsize(ordered[0]))
    return ordered


def reading_time(reader: Reader, paths: Sequence[Path], preparation: Preparation) -> float:
    ordered = preparation(paths)
    return timed(lambda: reader(ordered))


def in_pieces(size: int) -> Reader:
    """A reader that reads each file in order, size bytes at a time, into one buffer."""

    def read(paths: Sequence[Path]) -> None:
        buffer = bytearray(size)
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    return read


def tensor_files(point: Path) -> list[str]:
    return sorted(name for name in os.listdir(point) if not name.startswith("metadata"))


def against_null(
    report: Report,
    work: str,
    mount_args: Sequence[Arg],
    goal: float,
    *,
    names: Sequence[str] | None = None,
    reader: Reader | None = None,
    preparation: Preparation = list,
    null_io: str = "direct",
    whole: bool = True,
) -> float:
    """Reads files, by default every listed tensor in 1 MiB pieces, from a fresh mount and from the
    null server in turn. Reports the ratio, with speeds if the reader reads the whole files, and
    returns the time that modelfs took."""
    read = reader or in_pieces(MIB)
    with mounted(*mount_args) as point:
        chosen = names or tensor_files(point)
        sizes = {f"{i:06}": (point / name).stat().st_size for i, name in enumerate(chosen)}

    def ours() -> float:
        with mounted(*mount_args) as point:
            return reading_time(read, [point / name for name in chosen], preparation)

    def null() -> float:
        with null_server(sizes, null_io) as point:
            return reading_time(read, [point / name for name in sizes], preparation)

    our_time, null_time = race(ours, null)
    report.ratio(work, our_time, f"null server, {null_io}", null_time, goal, sum(sizes.values()) if whole else 0)
    return our_time
