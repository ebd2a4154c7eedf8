"""Training checkpoints: 537 M weights from 4 ranks, and 291 tensors from 1,024"""

import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path

from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from scripts.bench.pack import clear, writer
from scripts.lib.checkpoints import large_dtensors, large_zero, wide_checkpoints
from scripts.lib.timing import Report, against_null, command, peak_anonymous_mib, race, timed
from scripts.lib.tools import Arg, binary, modelfs, scratch

SPLITS = ("rows", "columns")
MOST_MIB, MOST_DESCRIPTORS = 128, 256


def packing(report: Report, what: str, model: Path, peer: str, convert: Callable[[Path], Path]) -> None:
    """convert writes into a folder and returns its file. It has done its imports, and does not sync as pack does."""
    with scratch() as folder:
        out = folder / "out.safetensors"
        argv: list[Arg] = [binary(), "pack", model, out]

        def theirs() -> float:
            clear(out)
            written: list[Path] = []
            seconds = timed(lambda: written.append(convert(folder)))
            clear(written[0])
            return seconds

        ours, peers = race(writer(out, *argv), theirs, rounds=3)
        report.ratio(f"{what}: pack", ours, peer, peers, 3)
        report.limit(f"{what}: anonymous memory of pack", peak_anonymous_mib(*argv), "MiB", MOST_MIB)


def from_dcp(model: Path, folder: Path) -> Path:
    dcp_to_torch_save(model, folder / "out.pt")
    return folder / "out.pt"


def from_zero(model: Path, folder: Path) -> Path:
    from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict

    with contextlib.redirect_stdout(sys.stderr):
        convert_zero_checkpoint_to_fp32_state_dict(str(model), str(folder), safe_serialization=True)
    return folder / "model.safetensors"


def pack_dcp(report: Report) -> None:
    for axis, split in enumerate(SPLITS):
        model = large_dtensors(axis, as_dcp=True)
        packing(report, f"DCP by {split}", model, "dcp_to_torch_save", functools.partial(from_dcp, model))


def pack_zero(report: Report) -> None:
    for stage in (2, 3):
        model = large_zero(stage)
        packing(report, f"ZeRO {stage}", model, "zero_to_fp32.py", functools.partial(from_zero, model))


def reading(report: Report) -> None:
    models = {f"DCP by {split}": large_dtensors(axis, as_dcp=True) for axis, split in enumerate(SPLITS)}
    models |= {"DTensor files by columns": large_dtensors(1, as_dcp=False), "ZeRO 3": large_zero(3)}
    for what, model in models.items():
        against_null(report, f"{what}: 1 MiB reads", [model], 0.7)


def limited_mount_time(model: Path) -> float:
    """Also reads a tensor, of which every rank has a piece."""
    with scratch() as point:
        limited = f'ulimit -n {MOST_DESCRIPTORS} && exec "$@"'
        seconds = command("sh", "-c", limited, "sh", binary(), "mount", model, point)()
        try:
            (point / "model.norm.weight.f32").read_bytes()
        finally:
            modelfs("umount", point)
    return seconds


def many_ranks(report: Report) -> None:
    for what, model in wide_checkpoints().items():
        [seconds] = race(functools.partial(limited_mount_time, model), rounds=3)
        report.limit(f"{what} of 1,024 ranks: mount within {MOST_DESCRIPTORS} descriptors", seconds, "s", 2)


def run(report: Report) -> None:
    pack_dcp(report)
    pack_zero(report)
    reading(report)
    many_ranks(report)
