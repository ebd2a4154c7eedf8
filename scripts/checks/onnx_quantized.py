"""Checks a real ONNX model as ONNX Runtime quantizes it: the reference's bits, and diff against the float model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

from scripts.lib.models import download
from scripts.lib.onnx_models import constants_of, dequantize_linear, in_n_bits, n_bits_values
from scripts.lib.tools import expect, modelfs, mounted, scratch


def check(original: Path, path: Path, weights: dict[str, Any], most_error: float) -> None:
    with mounted(path) as point:
        files = {name: t["file"] for name, t in json.loads((point / "metadata.json").read_text())["tensors"].items()}
        wrong = [name for name, want in weights.items() if (point / files[name]).read_bytes() != want.tobytes()]
    expect(not wrong, f"{path.stem}: {len(weights)} weights have the reference's bits {wrong or ''}")

    rows = json.loads(modelfs("diff", "--json", original, path, statuses=(1,)))["tensors"]
    errors = np.array([rows[name]["rel_l2"] for name in weights])
    expect(
        len(errors) >= 36 and errors.min() > 0 and errors.max() < most_error,
        f"{path.stem}: diff finds them {errors.min():.1%} to {errors.max():.1%} off the float model's",
    )


def main() -> None:
    original = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") / "onnx/model.onnx"
    with scratch() as folder:
        quantize_dynamic(original, folder / "int8.onnx", per_channel=True)
        stored = constants_of(onnx.load(folder / "int8.onnx"))
        names = [name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")]
        roles = ("quantized", "scale", "zero_point")
        weights = {name: dequantize_linear(*(stored[f"{name}_{role}"] for role in roles)) for name in names}
        check(original, folder / "int8.onnx", weights, 0.1)

        model = in_n_bits(onnx.load(original), 4, 32, True)
        onnx.save(model, folder / "int4.onnx")
        nodes = [node for node in model.graph.node if node.op_type == "MatMulNBits"]
        weights = {node.input[1].removesuffix("_Q4"): n_bits_values(model, node) for node in nodes}
        check(original, folder / "int4.onnx", weights, 0.2)


main()
