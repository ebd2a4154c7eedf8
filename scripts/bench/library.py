"""A folder of 1,000 models, each with 128,256 tokens and 146 tensors"""

import os
import resource
from pathlib import Path

import gguf

from scripts.lib import libggml
from scripts.lib.models import cached, large_q4_k_m
from scripts.lib.timing import Report, anonymous_mib, command, daemon_pid, mount_time, race
from scripts.lib.tools import binary, mounted
from scripts.lib.tools import run as run_program

MODELS = 1000
# So many headers outgrow the processor's caches. The other models are hard links, which saves 7 GB.
DISTINCT = 50


def make_library(folder: Path) -> None:
    """Each file has the large model's header, and a hole for its data."""
    model = large_q4_k_m()
    with open(model, "rb") as file:
        header = file.read(gguf.GGUFReader(model).data_offset)
    folder.mkdir()
    paths = [folder / f"model-{i:04}.gguf" for i in range(MODELS)]
    for path in paths[:DISTINCT]:
        path.write_bytes(header)
        os.truncate(path, model.stat().st_size)
    for earlier, path in zip(paths, paths[DISTINCT:], strict=False):
        os.link(earlier, path)


def run(report: Report) -> None:
    folder = cached("library", make_library)
    paths = sorted(folder.iterdir())
    many, one = race(lambda: mount_time(folder), lambda: mount_time(paths[0]), rounds=15)
    report.ratio("`modelfs mount` returns", many, "mounting one of them", one, 1)
    (ours,) = race(command(binary(), "ls", folder), rounds=2)
    theirs = libggml.open_time(paths)  # a thousand opens need no second turn
    report.ratio("`modelfs ls`", ours, "libggml `gguf_init_from_file` on each", theirs, 2)

    with mounted(folder) as point:
        daemon = daemon_pid(point)
        # The limit is set on the running daemon, which therefore does not size its cache by it.
        resource.prlimit(daemon, resource.RLIMIT_NOFILE, (256, 256))
        for work, options, most in (("`find`", [], 48), ("`find -ls`", ["-ls"], 256)):
            found = run_program("find", point, *options)
            if found.count(".f32\n") != MODELS * 146:
                raise RuntimeError(f"find saw {found.count('.f32')} tensors")
            report.limit(f"anonymous memory after {work}, within 256 descriptors", anonymous_mib(daemon), "MiB", most)
