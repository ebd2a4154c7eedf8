"""Grouped weights: two matrices of Llama 3 8B's MLP in each scheme, as f32"""

import functools
from pathlib import Path

from scripts.lib import quantizers as q
from scripts.lib.models import cached
from scripts.lib.oracles import oracles
from scripts.lib.timing import Report, against_null, command, race, timed
from scripts.lib.tools import go_program

SHAPES = {"up_proj": (14336, 4096), "down_proj": (4096, 14336)}
SIZE = sum(4 * rows * columns for rows, columns in SHAPES.values())
EXPERTS = "gpt-oss MXFP4"


@functools.cache
def schemes() -> dict[str, q.Scheme]:
    from scripts.lib.comfyui import kitchen

    rotated = {"format": "int8_tensorwise", "convrot": True}
    return q.in_common_use(128) | {
        EXPERTS: q.gpt_oss(),
        "ComfyUI int8 ConvRot": kitchen("TensorWiseINT8Layout", rotated, per_channel=True, convrot=True),
        "ComfyUI NVFP4": kitchen("TensorCoreNVFP4Layout", {"format": "nvfp4"}),
    }


def libraries() -> dict[str, str]:
    return {name: scheme.library for name, scheme in schemes().items()}


def checkpoint(name: str) -> Path:
    import torch

    def make(folder: Path) -> None:
        torch.manual_seed(0)
        tensors: q.Members = {}
        for layer, shape in SHAPES.items():
            weight = (torch.randn(shape) / 50).bfloat16()
            members = schemes()[name].quantize(weight.unflatten(0, (8, -1)) if name == EXPERTS else weight)
            tensors |= {f"{layer}.{role}": member for role, member in members.items()}
        q.save(folder, tensors, schemes()[name].config)

    return cached(f"mlp-{name.replace(' ', '-')}", make) / "model.safetensors"


def library_time(name: str) -> float:
    """The library has the members in memory already, and all the cores."""
    stored = {key: member.clone() for key, member in q.load(checkpoint(name).parent).items()}
    return sum(timed(functools.partial(schemes()[name].dequantize, q.members_of(stored, layer))) for layer in SHAPES)


def onnx_model(operator: str) -> Path:
    import numpy as np
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    from scripts.lib.onnx_models import in_n_bits, model_of

    def make(path: Path) -> None:
        draw = np.random.default_rng(0)
        weights = {name: draw.standard_normal(shape, np.float32) / 50 for name, shape in SHAPES.items()}
        nodes = [onnx.helper.make_node("MatMul", [f"{name}_x", name], [f"{name}_y"], name) for name in SHAPES]
        inputs = [
            onnx.helper.make_tensor_value_info(f"{name}_x", onnx.TensorProto.FLOAT, [1, rows])
            for name, (rows, _) in SHAPES.items()
        ]
        model = model_of(nodes, weights, inputs)
        if operator == "MatMulNBits":
            onnx.save(in_n_bits(model, 4, 32, False), path)
        else:
            quantize_dynamic(model, path, per_channel=True)

    return cached(f"mlp-{operator}.onnx", make)


def compare_onnx(report: Report) -> None:
    """The peer is ONNX Runtime's DequantizeLinear on codes in memory. It has no such operator for MatMulNBits."""
    import onnx
    import onnxruntime

    from scripts.lib.onnx_models import constants_of, model_of

    against_null(report, "ONNX MatMulNBits, 1 MiB reads", [onnx_model("MatMulNBits")], 0.5)
    model = onnx_model("MatMulInteger")
    mounted = against_null(report, "ONNX int8, 1 MiB reads", [model], 0.5)
    roles = ("quantized", "scale", "zero_point")
    nodes = [onnx.helper.make_node("DequantizeLinear", [f"{name}_{r}" for r in roles], [name]) for name in SHAPES]
    session = onnxruntime.InferenceSession(model_of(nodes, constants_of(onnx.load(model))).SerializeToString())
    ours = command(go_program("scripts/bench/readall"), model)
    direct, theirs = race(ours, lambda: timed(lambda: session.run(None, {})))
    report.ratio("ONNX int8, 1 MiB reads", mounted, "ONNX Runtime", theirs, 2, SIZE)
    report.ratio("ONNX int8, Go API on one core", direct, "ONNX Runtime", theirs, 2, SIZE)


def run(report: Report) -> None:
    with oracles() as worker:

        def compare(name: str, library: str) -> None:
            model = worker.submit(checkpoint, name).result()
            mounted = against_null(report, f"{name}, 1 MiB reads", [model], 0.5)
            direct, theirs = race(
                command(go_program("scripts/bench/readall"), model), lambda: worker.submit(library_time, name).result()
            )
            report.ratio(f"{name}, 1 MiB reads", mounted, library, theirs, 2, SIZE)
            report.ratio(f"{name}, Go API on one core", direct, library, theirs, 2, SIZE)

        for name, library in worker.submit(libraries).result().items():
            compare(name, library)
    compare_onnx(report)
