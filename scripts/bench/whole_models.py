"""What diff and verify spend on settings, vocabulary, exports and changed rows."""

from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import numpy_helper

from scripts.lib import models
from scripts.lib.timing import Report, command, race, timed
from scripts.lib.tools import Arg, binary


def compare_export(original: Path, export: Path) -> None:
    """The script that a user would write for this one model. It only tells equal from unequal."""
    weights, graph = safetensors.numpy.load_file(original), onnx.load(export).graph
    modules = {node.input[1]: node.name.split("/")[1:-1] for node in graph.node if node.op_type == "MatMul"}
    for stored in graph.initializer:
        name, values = stored.name, numpy_helper.to_array(stored)
        if name in modules:
            name, values = ".".join([*modules[name], "weight"]), values.T
        if not np.array_equal(weights[name], values):
            raise RuntimeError(f"{name} differs")


def run(report: Report) -> None:
    original = models.download("sentence-transformers/all-MiniLM-L6-v2") / "model.safetensors"
    export = models.download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") / "onnx/model.onnx"
    ours, theirs = race(
        command(binary(), "diff", original, export, statuses=(1,)),
        lambda: timed(lambda: compare_export(original, export)),
    )
    report.ratio("diff of MiniLM and its ONNX export", ours, "onnx with NumPy, imported", theirs, 2)

    checkpoint = models.download(models.SMOLLM)
    f16, q4 = (models.real_gguf(models.SMOLLM, kind) for kind in ("f16", "Q4_K_M"))
    costs: dict[str, tuple[tuple[Arg, ...], tuple[Arg, ...]]] = {
        "diff of SmolLM2 and its GGUF": (("diff", checkpoint, q4), ("diff", checkpoint, q4, "*")),
        "diff --axis 0": (("diff", f16, q4, "--axis", "0"), ("diff", f16, q4)),
        "verify of the checkpoint": (("verify", checkpoint), ("verify", checkpoint, "*")),
    }
    for work, both in costs.items():
        whole, plain = race(*(command(binary(), *args, statuses=(0, 1)) for args in both))
        report.ratio(work, whole, "the tensors' figures alone", plain)
