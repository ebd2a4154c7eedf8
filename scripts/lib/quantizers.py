"""Each quantization scheme as its own library writes and reads it. Use these inside oracles().

The libraries compute in the type of the scales, so dequantize widens those to get float32's bits.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

# Tensors by name: in a layer, by the part of the name that follows the layer's.
Members = dict[str, Any]


@dataclass
class Scheme:
    library: str
    config: dict[str, Any]  # what it adds to config.json
    quantize: Callable[[Any], Members]
    dequantize: Callable[[Members], Any]


def settings(**quantization_config: Any) -> dict[str, Any]:
    return {"quantization_config": quantization_config}


def save(folder: Path, tensors: Members, config: dict[str, Any] | None, name: str = "model.safetensors") -> None:
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {key: value.detach().contiguous().clone() for key, value in tensors.items()}, folder / name, {"format": "pt"}
    )
    if config:
        (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")


def load(folder: Path) -> Members:
    from safetensors.torch import load_file

    return {name: member for file in folder.glob("*.safetensors") for name, member in load_file(file).items()}


def members_of(tensors: Members, layer: str) -> Members:
    return {name.removeprefix(f"{layer}."): member for name, member in tensors.items() if name.startswith(f"{layer}.")}


def linear(weight: Any) -> Any:
    import torch

    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    return layer


def fp8(block: tuple[int, int] | None, scale_fmt: str = "float") -> Scheme:
    """transformers' fine-grained FP8. It only takes whole blocks, so the edges are padded for it."""
    import torch
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    quantizer = SimpleNamespace(quantization_config=SimpleNamespace(weight_block_size=block, scale_fmt=scale_fmt))

    def on_whole_blocks(weight: Any) -> Any:
        rows, columns = block or (1, 1)
        edges = (0, -weight.shape[-1] % columns, 0, -weight.shape[-2] % rows)
        return torch.nn.functional.pad(weight, edges) if any(edges) else weight

    def quantize(weight: Any) -> Members:
        codes, scale = Fp8Quantize(quantizer)._quantize_one("layer.weight", on_whole_blocks(weight)).values()
        return {"weight": codes[..., : weight.shape[-2], : weight.shape[-1]], "weight_scale_inv": scale}

    def dequantize(m: Members) -> Any:
        codes = m["weight"]
        values = Fp8Dequantize(quantizer)._dequantize_one(on_whole_blocks(codes), m["weight_scale_inv"], torch.float32)
        return values if codes.dtype == torch.int8 else values[..., : codes.shape[-2], : codes.shape[-1]]

    config = settings(quant_method="fp8", activation_scheme="dynamic", weight_block_size=block, scale_fmt=scale_fmt)
    return Scheme("transformers", config, quantize, dequantize)


def rounding_grid(weight: Any, bits: int, groups: Any, sym: bool) -> tuple[Any, Any]:
    """GPT-QModel's scales and zeros, [outputs, groups], for rounding to nearest."""
    import torch
    from gptqmodel.quantization import QuantizeConfig, Quantizer

    quantizer, found = Quantizer(QuantizeConfig(bits=bits, sym=sym)), []
    quantizer.configure(perchannel=True)
    for group in range(int(groups.max()) + 1):
        quantizer.find_params(weight[:, groups == group].float(), weight=True)
        found.append((quantizer.scale, quantizer.zero))
    scales, zeros = zip(*found, strict=True)
    return torch.cat(scales, 1), torch.cat(zeros, 1)


def group_index(inputs: int, size: int, shuffled: bool) -> Any:
    import torch

    order = torch.randperm(inputs) if shuffled else torch.arange(inputs)
    return (order // (size if size > 0 else inputs)).int()


def gptq(
    bits: int, group_size: int, desc_act: bool = False, checkpoint_format: str = "gptq", sym: bool = False
) -> Scheme:
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig
    from gptqmodel.utils import model

    def module(outputs: int, inputs: int) -> Any:
        return TorchLinear(bits, group_size, sym, desc_act, inputs, outputs, register_buffers=False).eval()

    def quantize(weight: Any) -> Members:
        layer, groups = module(*weight.shape), group_index(weight.shape[1], group_size, desc_act)
        layer.pack_original(linear(weight.float()), *rounding_grid(weight, bits, groups, sym), groups)
        if checkpoint_format == "gptq":
            model.convert_gptq_v2_to_v1_format_module(layer, QuantizeConfig(bits=bits))
        return {role: getattr(layer, role) for role in ("qweight", "qzeros", "scales", "g_idx")}

    def dequantize(m: Members) -> Any:
        layer = module(m["scales"].shape[1], len(m["g_idx"]))
        for role, member in (m | {"scales": m["scales"].float(), "qzeros": m["qzeros"].clone()}).items():
            layer.register_buffer(role, member)
        if checkpoint_format == "gptq":
            model.convert_gptq_v1_to_v2_format_module(layer, bits, layer.pack_dtype)
        layer.optimized = True  # or it would compile itself
        layer.post_init()
        return layer.dequantize_weight().T

    config = {"bits": bits, "group_size": group_size, "desc_act": desc_act, "sym": sym}
    return Scheme(
        "gptqmodel", settings(quant_method="gptq", checkpoint_format=checkpoint_format, **config), quantize, dequantize
    )


def awq(group_size: int) -> Scheme:
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    def quantize(weight: Any) -> Members:
        groups = group_index(weight.shape[1], group_size, False).long()
        scales, zeros = rounding_grid(weight, 4, groups, False)
        # The packer expects a weight that is already on the grid.
        scale, zero = scales[:, groups], zeros[:, groups]
        rounded = (((weight / scale).round() + zero).clamp(0, 15) - zero) * scale
        layer = WQLinear_GEMM.from_linear(linear(rounded), 4, group_size, scales=scales.T, zeros=zeros.T)
        return {role: getattr(layer, role) for role in ("qweight", "qzeros", "scales")}

    def dequantize(m: Members) -> Any:
        return dequantize_gemm(m["qweight"], m["qzeros"], m["scales"].float(), 4, group_size).T

    config = settings(quant_method="awq", bits=4, group_size=group_size, version="gemm", zero_point=True)
    return Scheme("autoawq", config, quantize, dequantize)


def compressed_tensors(storage: str, **weights: Any) -> Scheme:
    """A format of compressed-tensors, with the arguments of its weights."""
    import torch
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme, utils
    from compressed_tensors.quantization.lifecycle.forward import dequantize as dequantize_codes

    args = QuantizationArgs(**weights)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    compressor = BaseCompressor.get_value_from_registry(storage)

    def extremes(weight: Any) -> tuple[Any, Any]:
        if args.strategy == "tensor":
            return weight.min(), weight.max()
        block = args.block_structure or (1, args.group_size or weight.shape[1])
        pool = torch.nn.MaxPool2d(tuple(block), ceil_mode=True)
        return -pool(-weight[None])[0], pool(weight[None])[0]

    def quantize(weight: Any) -> Members:
        m = {"weight": weight}
        if args.strategy == "tensor_group":
            m["weight_global_scale"] = utils.generate_gparam(weight.min(), weight.max())
        found = utils.calculate_qparams(*extremes(weight), args, m.get("weight_global_scale"))
        return dict(
            compressor.compress(m | dict(zip(("weight_scale", "weight_zero_point"), found, strict=True)), scheme)
        )

    def dequantize(m: Members) -> Any:
        scale = m["weight_scale"]
        if not storage.startswith(("nvfp4", "mx")):
            return compressor.decompress(m | {"weight_scale": scale.float()}, scheme)["weight"]
        # Here decompress insists on bfloat16, so these are its steps.
        codes = m.get("weight")
        if codes is None:
            codes = unpack_fp4_from_uint8(
                m["weight_packed"], len(scale), 2 * m["weight_packed"].shape[1], torch.float32
            )
        scale = compressor._decompress_scale(*([scale] if "weight" in m else [scale, torch.float32])).float()
        return dequantize_codes(codes, scale, args=args, global_scale=m.get("weight_global_scale"))

    group = {"targets": ["Linear"], "weights": args.model_dump(mode="json")}
    config = settings(quant_method="compressed-tensors", format=storage, config_groups={"group_0": group})
    return Scheme("compressed-tensors", config, quantize, dequantize)


def bitsandbytes4(kind: str, nested: bool, blocksize: int = 64, storage: str = "uint8") -> Scheme:
    import torch
    from bitsandbytes import functional

    def quantize(weight: Any) -> Members:
        options = {"blocksize": blocksize, "compress_statistics": nested, "quant_storage": getattr(torch, storage)}
        codes, state = functional.quantize_4bit(weight, quant_type=kind, **options)
        return {"weight": codes} | {f"weight.{role}": member for role, member in state.as_dict(packed=True).items()}

    def dequantize(m: Members) -> Any:
        state = functional.QuantState.from_dict({role: t for role, t in m.items() if role != "weight"}, "cpu")
        state.dtype = torch.float32
        return functional.dequantize_4bit(m["weight"], state)

    config = settings(
        quant_method="bitsandbytes", load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_quant_storage=storage
    )
    return Scheme("bitsandbytes", config, quantize, dequantize)


def bitsandbytes8() -> Scheme:
    from bitsandbytes import functional, nn

    def quantize(weight: Any) -> Members:
        layer = nn.Linear8bitLt(weight.shape[1], weight.shape[0], bias=False, has_fp16_weights=False)
        layer.weight = nn.Int8Params(weight.half(), requires_grad=False, has_fp16_weights=False)
        return dict(layer.to("cpu").state_dict())

    def dequantize(m: Members) -> Any:
        return functional.int8_vectorwise_dequant(m["weight"], m["SCB"])

    return Scheme("bitsandbytes", settings(quant_method="bitsandbytes", load_in_8bit=True), quantize, dequantize)


def gpt_oss() -> Scheme:
    """Experts, [experts, outputs, inputs]. transformers quantizes them only on a GPU, so ModelOpt does."""
    import torch
    from modelopt.torch.quantization.qtensor import MXFP4QTensor
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    def quantize(weight: Any) -> Members:
        codes, scales = MXFP4QTensor.quantize(weight, 32)
        blocks = codes._quantized_data.reshape(*weight.shape[:-1], -1, 16)
        return {"weight_blocks": blocks, "weight_scales": scales.reshape(blocks.shape[:-1])}

    def dequantize(m: Members) -> Any:
        return convert_moe_packed_tensors(m["weight_blocks"], m["weight_scales"], dtype=torch.float32).transpose(1, 2)

    return Scheme("transformers", settings(quant_method="mxfp4"), quantize, dequantize)


def modelopt_nvfp4() -> Scheme:
    import torch
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    def quantize(weight: Any) -> Members:
        codes, scale, second = NVFP4QTensor.quantize(weight, 16)
        return {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": second}

    def dequantize(m: Members) -> Any:
        *rows, pairs = m["weight"].shape
        codes = NVFP4QTensor(torch.Size((*rows, 2 * pairs)), torch.float32, m["weight"])
        return codes.dequantize(scale=m["weight_scale"], double_scale=m["weight_scale_2"], block_sizes={-1: 16})

    return Scheme("nvidia-modelopt", settings(quant_method="modelopt", quant_algo="NVFP4"), quantize, dequantize)


def modelopt_fp8_blocks(side: int) -> Scheme:
    import torch
    from modelopt.torch.quantization.qtensor import FP8QTensor

    blocks = {-1: side, -2: side}

    def quantize(weight: Any) -> Members:
        codes, scale = FP8QTensor.quantize(weight.float(), block_sizes=blocks)
        return {"weight": codes._quantized_data, "weight_scale": scale[:, None, :, None]}  # as its export has them

    def dequantize(m: Members) -> Any:
        codes = FP8QTensor(m["weight"].shape, torch.float32, m["weight"])
        return codes.dequantize(scale=m["weight_scale"][:, 0, :, 0], block_sizes=blocks)

    config = settings(quant_method="modelopt", quant_algo="FP8_PB_WO", group_size=side)
    return Scheme("nvidia-modelopt", config, quantize, dequantize)


def auto_round(bits: int, group_size: int, packing_format: str) -> Scheme:
    import torch

    # AutoRound imports a data set library, which its packing code does not need.
    sys.modules.setdefault("datasets", mock.MagicMock(__spec__=ModuleSpec("datasets", None)))
    from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp

    module = qlinear_torch_zp if packing_format == "auto_round:auto_gptq" else qlinear_torch
    made = []

    def quantize(weight: Any) -> Members:
        outputs, inputs = weight.shape
        scales, zeros = rounding_grid(weight, bits, group_index(inputs, group_size, False), False)
        made.append(module.QuantLinear(bits, group_size, inputs, outputs, False))
        # The highest zero point is one that GPT-QModel would read as 0.
        zeros = zeros.index_fill(0, torch.tensor([0]), 2**bits if module is qlinear_torch_zp else 0)
        made[-1].device = "cpu"
        made[-1].pack(linear(weight.float()), scales.float(), zeros, device="cpu")
        return dict(made[-1].state_dict())

    def dequantize(m: Members) -> Any:
        made[-1].scales = m["scales"].float()
        return made[-1](torch.eye(made[-1].infeatures)).T

    config = settings(quant_method="auto-round", packing_format=packing_format, bits=bits, group_size=group_size)
    return Scheme("auto-round", config, quantize, dequantize)


def mlx(bits: int, group_size: int, mode: str = "affine") -> Scheme:
    import mlx.core as mx
    import torch

    options = {"group_size": group_size, "bits": bits, "mode": mode}

    def quantize(weight: Any) -> Members:
        parts = mx.quantize(mx.array(weight.half().numpy()), **options)
        return dict(zip(("weight", "scales", "biases"), (torch.from_numpy(np.array(p)) for p in parts), strict=False))

    def dequantize(m: Members) -> Any:
        parts = [m[role] for role in ("weight", "scales", "biases") if role in m]
        arrays = [mx.array((part.float() if part.is_floating_point() else part).numpy()) for part in parts]
        return torch.from_numpy(np.asarray(mx.dequantize(*arrays, dtype=mx.float32, **options)))

    return Scheme("mlx", {"quantization": options, "quantization_config": options}, quantize, dequantize)


def in_common_use(group_size: int) -> dict[str, Scheme]:
    """The schemes for a plain matrix, with their usual settings."""
    nvfp4 = {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}
    return {
        "FP8 blocks": fp8((128, 128)),
        "FP8 rows": compressed_tensors("float-quantized", type="float", strategy="channel"),
        "GPTQ": gptq(4, group_size),
        "GPTQ act-order": gptq(4, group_size, desc_act=True, sym=True),
        "AWQ": awq(group_size),
        "compressed-tensors INT4": compressed_tensors("pack-quantized", num_bits=4, group_size=group_size),
        "compressed-tensors NVFP4": compressed_tensors("nvfp4-pack-quantized", **nvfp4),
        "ModelOpt NVFP4": modelopt_nvfp4(),
        "bitsandbytes NF4": bitsandbytes4("nf4", nested=True),
        "MLX": mlx(4, 64),
    }
