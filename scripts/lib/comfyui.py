"""ComfyUI's quantized layers, as its own libraries write and read them."""

import json
from typing import Any

import torch

from scripts.lib import quantizers as q


def mark(**settings: Any) -> Any:
    return torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)


def kitchen(layout: str, marked: dict[str, Any] | None, is_exact: bool = False, **options: Any) -> q.Scheme:
    """One of comfy-kitchen's layouts. is_exact undoes ConvRot in float64."""
    from comfy_kitchen.tensor import QuantizedTensor, get_layout_class
    from comfy_kitchen.tensor.int8_utils import _build_hadamard, _rotate_weight

    def quantize(weight: Any) -> q.Members:
        members = dict(QuantizedTensor.from_float(weight.float(), layout, **options).state_dict("weight"))
        return members | ({"comfy_quant": mark(**marked)} if marked else {})

    def dequantize(m: q.Members) -> Any:
        rows, columns = m["weight"].shape
        params = {key: value for key, value in options.items() if key.startswith("convrot")}
        params["scale"] = m["weight_scale"]
        if "weight_scale_2" in m:
            params, columns = {"scale": m["weight_scale_2"], "block_scale": m["weight_scale"]}, 2 * columns
        shape = tuple((marked or {}).get("orig_shape", (rows, columns)))
        described = get_layout_class(layout).Params(orig_dtype=torch.float32, orig_shape=shape, **params)
        values = QuantizedTensor(m["weight"], layout, described).dequantize()
        if not is_exact:
            return values
        # In float32 the last bits depend on the order in which BLAS adds. In float64 no sum rounds.
        group = options["convrot_groupsize"]
        scaled = m["weight"].double() * m["weight_scale"].double()
        exact = _rotate_weight(scaled, _build_hadamard(group, dtype=torch.float64), group).float()
        torch.testing.assert_close(exact, values, rtol=1e-5, atol=1e-7)
        return exact

    return q.Scheme("comfy-kitchen", {}, quantize, dequantize)


def in_blocks(layout: str, format_name: str, side: int) -> q.Scheme:
    from convert_to_quant.comfy import quant_ops
    from convert_to_quant.utils.comfy_quant import create_comfy_quant_tensor

    own = getattr(quant_ops, layout)

    def quantize(weight: Any) -> q.Members:
        codes, params = own.quantize(weight.float(), block_size=side, is_weight=True)
        marked = create_comfy_quant_tensor(format_name, side)
        return {"weight": codes, "weight_scale": params["scale"], "comfy_quant": marked}

    def dequantize(m: q.Members) -> Any:
        return own.dequantize(m["weight"], m["weight_scale"], block_size=side, is_weight=True, orig_dtype=torch.float32)

    return q.Scheme("convert-to-quant", {}, quantize, dequantize)
