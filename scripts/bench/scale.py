"""Many tensors, much data and remote storage"""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gguf

from scripts.lib.models import cached, large_q4_k_m
from scripts.lib.sparse import add_hole, write_headers
from scripts.lib.timing import MIB, Report, daemon_pid, in_pieces, mount_time, race, tensor_files, timed
from scripts.lib.tools import found_or_installed, mounted, scratch
from scripts.lib.tools import run as run_program

Q8_0 = gguf.GGMLQuantizationType.Q8_0
# As docs/reference/commands.md recommends.
RCLONE_FLAGS = ("--read-only", "--buffer-size=0", "--vfs-read-chunk-size=1M", "--vfs-read-chunk-size-limit=1M")


def sparse_model(tensors: int, rows: int, columns: int, shards: int = 1) -> Path:
    def make(folder: Path) -> None:
        folder.mkdir()
        writer = gguf.GGUFWriter(folder / "m.gguf", "test", split_max_tensors=tensors // shards if shards > 1 else 0)
        for i in range(tensors):
            add_hole(writer, f"blk.{i // 1000}.expert.{i % 1000}.weight", Q8_0, rows, columns)
        write_headers(writer)

    return min(cached(f"sparse-{tensors}x{rows}x{columns}-in-{shards}", make).iterdir())


def costs(model: Path) -> list[float]:
    """The times to mount, to list with details, and to read metadata.json."""
    with mounted(model) as point:
        listing = timed(lambda: run_program("ls", "-l", point))
    with mounted(model) as point:
        index = timed((point / "metadata.json").read_bytes)
    return [mount_time(model), listing, index]


def compare(report: Report, what: str, large: Path, yardstick: str, small: Path, factor: int, rounds: int) -> None:
    runs = [(costs(large), costs(small)) for _ in range(rounds)]
    for i, work in enumerate(("mount", "`ls -l`", "`metadata.json`")):
        ours, theirs = (min(pair[side][i] for pair in runs) for side in (0, 1))
        report.ratio(f"{what}: {work}", ours, yardstick, factor * theirs)


def huge_tensor(report: Report) -> None:
    with mounted(sparse_model(1, 1 << 17, 40_960)) as point, open(point / tensor_files(point)[0], "rb", 0) as file:

        def read_at(offset: int) -> float:
            return timed(lambda: [os.pread(file.fileno(), 4096, offset) for _ in range(1000)])

        end, start = race(lambda: read_at(os.fstat(file.fileno()).st_size - 4096), lambda: read_at(0))
    report.ratio("1,000 reads of 4 KiB at the end of a 20 GiB tensor", end, "at its start", start)


@contextlib.contextmanager
def rclone(*args: str | Path, until: Callable[[], bool]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([found_or_installed("rclone", "rclone"), "--config=", "--quiet", *args]) as process:
        try:
            deadline = time.monotonic() + 20
            while not until():
                if time.monotonic() > deadline:
                    raise RuntimeError(f"rclone {args[0]} did not start")
                time.sleep(0.05)
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


@contextlib.contextmanager
def over_rclone(folder: Path, point: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Serves a folder over HTTP on loopback and mounts that with rclone. Yields the server."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        host, port = unused.getsockname()

    def listens() -> bool:
        with socket.socket() as client:
            return client.connect_ex((host, port)) == 0

    with (
        rclone("serve", "http", f"--addr={host}:{port}", folder, until=listens) as server,
        rclone("mount", *RCLONE_FLAGS, f"--http-url=http://{host}:{port}", ":http:", point, until=point.is_mount),
    ):
        yield server
        # rclone cannot unmount while the daemon that has just been unmounted still has its file open.
        run_program("fusermount3", "-uz", point)


def io_bytes(pid: int, counter: str) -> int:
    """All that a process has read (rchar) or written (wchar)."""
    return int(Path(f"/proc/{pid}/io").read_text().split(f"{counter}:")[1].split()[0])


def remote(report: Report) -> None:
    local = large_q4_k_m()
    with scratch() as folder:
        (folder / "served").mkdir()
        (folder / "remote").mkdir()
        os.link(local, folder / "served/remote.gguf")
        with (
            over_rclone(folder / "served", folder / "remote") as server,
            mounted(local, folder / "remote/remote.gguf") as point,
        ):
            name = "token_embd.weight"
            reader = gguf.GGUFReader(local)
            needed = reader.data_offset + next(int(t.n_bytes) for t in reader.tensors if t.name == name)
            counters = {
                "modelfs asks rclone for": (daemon_pid(point), "rchar"),
                "rclone's server sends": (server.pid, "wchar"),
            }
            before = {work: io_bytes(*counter) for work, counter in counters.items()}
            in_pieces(MIB)([point / f"remote.gguf/{name}.f32"])
            for (work, counter), most in zip(counters.items(), (1.01, 2), strict=True):
                share = (io_bytes(*counter) - before[work]) / needed
                report.limit(f"for a header and a tensor of {needed / MIB:.0f} MiB, {work}", share, "times that", most)
            run_program("cmp", *(point / model / "blk.9.ffn_up.weight.f32" for model in (local.name, "remote.gguf")))

            def local_model() -> float:
                model = point / local.name
                return timed(lambda: in_pieces(MIB)([model / name for name in tensor_files(model)]))

            undisturbed = min(local_model() for _ in range(3))
            server.send_signal(signal.SIGSTOP)
            with subprocess.Popen(
                ["cat", point / "remote.gguf/blk.1.ffn_up.weight.f32"], stdout=subprocess.DEVNULL
            ) as stuck:
                beside = min(local_model() for _ in range(3))
                stalled = stuck.poll() is None
                server.send_signal(signal.SIGCONT)
            if not stalled or stuck.returncode:
                raise RuntimeError("the remote reader did not stall and then finish")
            report.ratio("a local model while the remote one is stalled", beside, "undisturbed", undisturbed)


def run(report: Report) -> None:
    tenth, usual, tenfold = (sparse_model(count, 1, 32) for count in (10_000, 100_000, 1_000_000))
    compare(report, "100,000 tensors", usual, "10 x that of 10,000", tenth, 10, 3)
    compare(report, "1,000,000 tensors", tenfold, "10 x that of 100,000", usual, 10, 1)
    terabyte, megabyte = sparse_model(1000, 1 << 15, 1 << 15, 100), sparse_model(1000, 32, 32, 100)
    compare(report, "1.1 TB in 100 shards", terabyte, "1.1 MB in 100 shards", megabyte, 1, 5)
    huge_tensor(report)
    remote(report)
