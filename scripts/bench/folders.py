"""Folders of 20,000 and 200,000 files, while a download adds to them"""

import contextlib
import functools
import itertools
import os
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.lib.timing import Report, anonymous_mib, command, daemon_pid, peak_anonymous_mib, timed
from scripts.lib.tools import binary, mounted

SIZES = (20_000, 200_000)
EMPTY_GGUF = b"GGUF" + struct.pack("<IQQ", 3, 0, 0) + bytes(8)
# Ten times the files may cost this much more, with room for noise.
LINEAR = 15


def fill(folder: Path, count: int, suffix: str, contents: bytes) -> None:
    """Most of the files are hard links, which take no space."""
    (folder / "model.gguf").write_bytes(EMPTY_GGUF)
    for i in range(count):
        first, path = (folder / f"{number:07}{suffix}" for number in (i - i % 1000, i))
        if path == first:
            path.write_bytes(contents)
        else:
            os.link(first, path)


@contextlib.contextmanager
def downloading_and_opening(folder: Path, point: Path) -> Iterator[list[float]]:
    """Adds a model and opens one, twenty times a second. Gives the times of the opens."""
    opens: list[float] = []
    done = threading.Event()

    def work() -> None:
        for i in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count()):
            (folder / f"new-{i}.gguf").write_bytes(EMPTY_GGUF)
            opens.append(timed(functools.partial(Path.read_bytes, point / f"new-{i}.gguf" / "metadata.json")))

    (point / "model.gguf").stat()
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield opens
        finally:
            done.set()
        worker.result()  # an open that fails must not pass for a quick one


def run(report: Report) -> None:
    binary()  # or the first time would include the build
    for kind, suffix, contents in (("models", ".gguf", EMPTY_GGUF), ("other files", ".txt", b"hello")):
        in_mount, by_command = [], []
        for count in SIZES:
            with tempfile.TemporaryDirectory(prefix="modelfs-") as name:
                folder = Path(name)
                fill(folder, count, suffix, contents)
                start = time.perf_counter()
                listing = peak_anonymous_mib(binary(), "ls", folder)
                by_command.append(time.perf_counter() - start)
                with mounted(folder) as point, downloading_and_opening(folder, point) as opens:
                    in_mount.append(command("ls", "-l", point)())
                    memory = anonymous_mib(daemon_pid(point))
            report.limit(f"{count:,} {kind}: the longest open during `ls -l`", max(opens), "s", 0.5)
            report.limit(f"{count:,} {kind}: anonymous memory after `ls -l`", memory, "MiB", 200)
            report.limit(f"{count:,} {kind}: `modelfs ls`, which holds its table", listing, "MiB", 400)
        for work, (small, large) in (("`ls -l`", in_mount), ("`modelfs ls`", by_command)):
            report.limit(f"{work} of ten times the {kind}", large / small, "times as long", LINEAR)
