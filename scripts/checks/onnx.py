"""Checks a real ONNX model, through the mount, against the onnx library."""

from typing import Any

import onnx
from onnx import helper, numpy_helper

from scripts.lib.compare import expect_arrays
from scripts.lib.models import download
from scripts.lib.tools import scratch


def arrays_of(model: Any) -> dict[str, Any]:
    tensors = {t.name: t for t in model.graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    return {name: numpy_helper.to_array(t) for name, t in tensors.items()}


def main() -> None:
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") / "onnx/model.onnx"
    model = onnx.load(path)
    arrays = arrays_of(model)
    expect_arrays(path, arrays, "all-MiniLM-L6-v2")
    with scratch() as folder:
        onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="external.onnx_data")
        expect_arrays(folder / "external.onnx", arrays, "with external data")

        model = onnx.load(path)
        for t in model.graph.initializer:
            if t.data_type == onnx.TensorProto.FLOAT:
                halves = arrays[t.name].astype("f2").flatten()
                t.CopyFrom(helper.make_tensor(t.name, onnx.TensorProto.FLOAT16, t.dims, halves))
        onnx.save(model, folder / "varints.onnx")
        expect_arrays(folder / "varints.onnx", arrays_of(model), "as float16 in varints")


main()
