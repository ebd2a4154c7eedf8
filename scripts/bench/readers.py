"""Ways of reading through the mount, on a quarter of the 1.2 G model"""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from scripts.lib.models import large_q4_k_m
from scripts.lib.timing import MIB, Reader, Report, against_null, in_pieces, tensor_files
from scripts.lib.tools import mounted

PAGE = 4096


def program(*argv: str) -> Reader:
    """tar writes to a pipe here, because it reads nothing when its output is the null device."""

    def read(paths: Sequence[Path]) -> None:
        script = f'{" ".join(argv)} "$@" | cat >/dev/null'
        names = [path.name for path in paths]
        subprocess.run(["bash", "-o", "pipefail", "-c", script, "bash", *names], cwd=paths[0].parent, check=True)

    return read


def memmap(paths: Sequence[Path]) -> None:
    for path in paths:
        np.memmap(path, np.uint8, "r")[::PAGE].sum()


def two_readers(paths: Sequence[Path]) -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda path: in_pieces(MIB)([path]), paths))


def rows(paths: Sequence[Path]) -> None:
    """2,000 scattered rows of 8 KiB."""
    row = 8192
    with open(paths[0], "rb", buffering=0) as file:
        for index in np.random.default_rng(0).integers(0, paths[0].stat().st_size // row, 2000):
            file.seek(int(index) * row)
            file.read(row)


def run(report: Report) -> None:
    model = large_q4_k_m()
    with mounted(model) as point:
        names = [name for name in tensor_files(point) if name.startswith(tuple(f"blk.{i}." for i in range(5)))]
    for view in ("f16", "bf16", "npy", "raw"):
        against_null(report, f"`.{view}`, 1 MiB reads", [model], 0.8, names=[name[:-3] + view for name in names])
    against_null(report, "two readers", [model], 0.8, names=names, reader=two_readers)
    for work, reader, by_default in (
        ("4 KiB reads", in_pieces(PAGE), 0.5),
        ("`tar`", program("tar", "-c"), 0.5),
        ("`sha256sum`", program("sha256sum"), 0.5),
        ("`np.memmap`", memmap, 0.8),
    ):
        for io, goal in (("cache", 0.8), ("auto", by_default)):
            arguments = ["--io", io, str(model)]
            against_null(report, f"{work}, `--io {io}`", arguments, goal, names=names, reader=reader, null_io="cache")
    embedding = ["token_embd.weight.f32"]
    against_null(report, "2,000 scattered rows of a 1 GB tensor", [model], 0, names=embedding, reader=rows, whole=False)
