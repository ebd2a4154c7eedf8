"""Fermion, NCT, llm.c and safetensors."""

import functools
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scripts.lib import fermion, llmc, models, nct
from scripts.lib.timing import Report, against_null, fromfile, race, timed
from scripts.lib.tools import binary, mounted

NULL_GOAL = 0.7
READER_GOAL = 5


def fermion_model(kind: str, rows: int, columns: int, count: int) -> Path:
    def make(out: Path) -> None:
        rng = np.random.default_rng(0)
        names = [f"matrix{number}" for number in range(count)]
        if kind == "five_value":
            fermion.write(out, (fermion.five_value(rng, name, rows, columns) for name in names))
        else:
            fermion.write(out, (fermion.int_rows(rng, name, int(kind[3:]), (rows, columns)) for name in names))

    return models.cached(f"random-{kind}-{count}x{rows}x{columns}.fermion", make)


def token_shard() -> Path:
    def make(out: Path) -> None:
        out.write_bytes(llmc.token_shard(np.random.default_rng(0).integers(0, 50257, 100_000_000, np.uint16)))

    return models.cached("random-tokens.bin", make)


def against_reader(report: Report, kind: str, path: Path, suffix: str) -> None:
    """Mounting and the first read count. The reader yields five_value as f16 and int6 as f32."""

    def ours() -> None:
        with mounted(path) as point:
            fromfile([file.with_suffix(suffix) for file in point.glob("*.f32")])

    def without_fuse() -> None:
        argv = (binary(), "cat", path, f"model{suffix}.safetensors")
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)

    reader = functools.partial(fermion.reference().read_container, path)
    mount, cat, theirs = race(lambda: timed(ours), lambda: timed(without_fuse), lambda: timed(reader))
    report.ratio(f"{kind} as {suffix[1:]}, from mounting on", mount, "fermion-research", theirs, READER_GOAL)
    report.ratio(f"{kind} as {suffix[1:]}, modelfs cat", cat, "fermion-research", theirs, READER_GOAL)


def ends_of_a_tensor(report: Report, kind: str, path: Path) -> None:
    def reads(file: int, offsets: Sequence[int]) -> float:
        return timed(lambda: [os.pread(file, 4096, offset) for offset in offsets]) / len(offsets)

    with mounted("--io", "direct", path) as point, next(point.glob("*.f32")).open("rb") as file:
        last = os.fstat(file.fileno()).st_size - 4096
        start = [4096 * int(page) for page in np.random.default_rng(0).permutation(1024)]
        end = [last - offset for offset in start]
        at_end, at_start = race(lambda: reads(file.fileno(), end), lambda: reads(file.fileno(), start), rounds=9)
    report.ratio(f"{kind}: 4 KiB at the end of a tensor", at_end, "at its start", at_start, 0.9)


def run(report: Report) -> None:
    int6 = fermion_model("int6", 8198, 640, 32)
    default_nct = nct.random_model(4096, 64, residuals=True)
    for work, path in (
        ("fermion, Phonon-2's shapes", fermion.phonon_2()),
        ("five_value, rows of 333", fermion_model("five_value", 20_000, 333, 24)),
        ("int6", int6),
        ("int8", fermion_model("int8", 8198, 640, 32)),
        ("NCT, 4096 x 64 with residuals", default_nct),
        ("NCT, 256 x 4 without", nct.random_model(256, 4, residuals=False)),
        ("llm.c, 100 million tokens", token_shard()),
        ("safetensors, F32", models.download(models.GPT2, "model.safetensors") / "model.safetensors"),
        ("safetensors, BF16", models.download(models.SMOLLM) / "model.safetensors"),
    ):
        against_null(report, work, [path], NULL_GOAL)
    against_reader(report, "five_value", fermion_model("five_value", 4096, 1024, 48), ".f16")
    against_reader(report, "int6", int6, ".f32")
    ends_of_a_tensor(report, "five_value", fermion_model("five_value", 16_384, 16_384, 1))
    ends_of_a_tensor(report, "int6", fermion_model("int6", 16_384, 16_384, 1))
    ends_of_a_tensor(report, "NCT", default_nct)
