"""PyTorch, NumPy and ONNX"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from scripts.lib.holes import HoleWriter
from scripts.lib.models import cached
from scripts.lib.timing import MIB, Report, against_null, in_pieces, mount_time, peak_anonymous_mib, race, timed
from scripts.lib.tools import binary, mounted

Arrays = Mapping[str, Any]


def save_torch(path: Path, arrays: Arrays) -> None:
    with HoleWriter(path) as file:
        torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, file)


def save_npz(path: Path, arrays: Arrays) -> None:
    with HoleWriter(path) as file:
        np.savez(file, **arrays)


def save_onnx(path: Path, arrays: Arrays) -> None:
    tensors = []
    with HoleWriter(path.with_name("data")) as file:
        for name, array in arrays.items():
            tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=onnx.TensorProto.FLOAT)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="data")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            file.write(array)
            tensors.append(tensor)
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "main", [], [], tensors)), path)


SAVERS: dict[str, Callable[[Path, Arrays], object]] = {
    "pt": save_torch,
    "npz": save_npz,
    "onnx": save_onnx,
    "deflated.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
}


def model(name: str, kind: str, count: int, make_array: Callable[[], Any]) -> Path:
    """A model of so many arrays."""

    def make(folder: Path) -> None:
        folder.mkdir()
        SAVERS[kind](folder / f"model.{kind}", {f"w{i}": make_array() for i in range(count)})

    return cached(f"containers-{name}-{kind}", make) / f"model.{kind}"


def weights(*shape: int, dtype: str = "f4") -> Any:
    return np.random.default_rng(0).random(shape, np.float32).astype(dtype, copy=False)


def opening(report: Report, kind: str) -> None:
    large = model("sparse", kind, 64, lambda: np.zeros((4500, 4096), np.float32))
    small = model("tiny", kind, 64, lambda: np.zeros((4, 4), np.float32))
    ours, theirs = race(lambda: mount_time(large), lambda: mount_time(small), rounds=7)
    report.ratio(f"mount 4.7 GB of .{kind}", ours, "the same tensors in 4 KB", theirs)


def contiguous(report: Report, kind: str) -> None:
    against_null(report, f"contiguous .{kind}", [model("plain", kind, 8, lambda: weights(4096, 4096))], 0.7)


def strided(report: Report) -> None:
    for what, kind, count, make_array in (
        ("transposed 4096 x 4096", "npz", 8, lambda: weights(4096, 4096).T),
        ("transposed 768 x 50257", "pt", 3, lambda: weights(50257, 768).T),
        ("transposed 11008 x 4096 F16", "pt", 3, lambda: weights(4096, 11008, dtype="f2").T),
        ("transposed 64 x 1000000", "npz", 1, lambda: weights(1_000_000, 64).T),
        ("transposed 200 x 300000", "npz", 1, lambda: weights(300_000, 200).T),
        ("channels-last 512 x 512 x 3 x 3", "pt", 48, lambda: weights(512, 3, 3, 512).transpose(0, 3, 1, 2)),
    ):
        against_null(report, f"{what} .{kind}", [model(what.replace(" ", ""), kind, count, make_array)], 0.5)


def compressed(report: Report, what: str, make_array: Callable[[], Any]) -> None:
    path = model(what, "deflated.npz", 1, make_array)

    def ours() -> float:
        with mounted(path) as point:
            return timed(lambda: in_pieces(MIB)([point / "w0.f32"]))

    def load() -> Any:
        return np.load(path)["w0"]

    array = make_array()
    our_time, loaded, reordered = race(
        ours, lambda: timed(load), lambda: timed(lambda: np.ascontiguousarray(load())), rounds=3
    )
    report.ratio(f"compressed {what} .npz", our_time, "np.load", loaded, 1, array.nbytes)
    if not array.flags.c_contiguous:  # np.load leaves such an array in Fortran order
        report.ratio("the same", our_time, "np.load, then np.ascontiguousarray", reordered, 1, array.nbytes)
    report.limit("`modelfs hash` of it", peak_anonymous_mib(binary(), "hash", path), "MiB", 64)


def run(report: Report) -> None:
    for kind in ("pt", "npz", "onnx"):
        opening(report, kind)
        contiguous(report, kind)
    strided(report)
    compressed(report, "contiguous", lambda: weights(8192, 4096))
    compressed(report, "transposed", lambda: weights(4096, 4096).T)
    compressed(report, "transposed-wide", lambda: weights(50257, 768).T)
