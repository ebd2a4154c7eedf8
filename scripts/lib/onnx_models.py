"""Small ONNX graphs, and the values of quantized weights as onnx and ONNX Runtime compute them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

logging.disable(logging.WARNING)  # the quantizers report every node


def model_of(nodes: Sequence[Any], arrays: Mapping[str, Any], inputs: Sequence[Any] = (), opset: int = 21) -> Any:
    consumed = {name for node in nodes for name in node.input}
    outputs = [helper.make_empty_tensor_value_info(n.output[0]) for n in nodes if n.output[0] not in consumed]
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "main", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def constants_of(model: Any) -> dict[str, Any]:
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


def dequantize_linear(codes: Any, scale: Any, zero: Any = None, **attributes: int) -> Any:
    inputs = {"x": codes, "scale": scale.astype(np.float32)} | ({} if zero is None else {"zero": zero})
    model = model_of([helper.make_node("DequantizeLinear", list(inputs), ["y"], **attributes)], inputs, opset=23)
    return np.array(list(ReferenceEvaluator(model).run(None, {}))[0])


def in_n_bits(model: Any, bits: int, block_size: int, symmetric: bool) -> Any:
    config = DefaultWeightOnlyQuantConfig(block_size=block_size, is_symmetric=symmetric, bits=bits)
    quantizer = MatMulNBitsQuantizer(model, algo_config=config)
    quantizer.process()
    return quantizer.model.model


def n_bits_values(model: Any, node: Any) -> Any:
    """What the runtime's own operator gives for an identity matrix."""
    sizes = {attribute.name: attribute.i for attribute in node.attribute}
    members = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer if t.name in node.input}
    alone = model_of([node], members, [helper.make_tensor_value_info(node.input[0], TensorProto.FLOAT, None)])
    alone.opset_import.append(helper.make_opsetid(node.domain, 1))
    session = onnxruntime.InferenceSession(alone.SerializeToString())
    values = session.run(None, {node.input[0]: np.eye(sizes["K"], dtype=np.float32)})[0]
    # A sum loses the sign of a zero, which is that of its scale.
    scales = members[node.input[2]].reshape(sizes["N"], -1).T.repeat(sizes["block_size"], axis=0)[: sizes["K"]]
    return np.where(values == 0, np.copysign(values, scales), values)
