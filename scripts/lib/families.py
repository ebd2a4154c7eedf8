"""Makes a small random model of a family: saved by transformers, and converted by llama.cpp."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

from scripts.lib import llamacpp, small_tokenizers

Config = dict[str, Any]
Tensors = dict[str, Any]

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}


@dataclass(frozen=True)
class Variant:
    """A model to make."""

    model_type: str
    pre: str  # the kind of its tokenizer, for small_tokenizers.save
    settings: Config = field(default_factory=dict)
    dtype: str = "bf16"
    # Whether config.json has just these settings, spelled as given, in place of what transformers writes today.
    published: bool = False
    outer: Config | None = None  # a configuration with towers, of which the settings are the text_config
    fused_experts: bool = False  # saved as transformers holds them, not one by one
    edit: Callable[[Tensors, Config], None] | None = None  # adds what published files have beyond transformers' own
    padding: int = 4  # rows of the embeddings beyond the tokenizer's tokens
    newer: bool = False  # b8646 lacks the family, or its converter loses settings that today's transformers has moved


def configuration(variant: Variant, vocabulary: int) -> Config:
    sizes: Config = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2, "max_position_embeddings": 64}
    if variant.model_type != "gpt2":
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 24, "rms_norm_eps": 3e-5}
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
    text = {"model_type": variant.model_type, "vocab_size": vocabulary} | sizes | ids | variant.settings
    text = {key: value for key, value in text.items() if value is not ...}
    if "vocab_size_per_layer_input" in text:
        text["vocab_size_per_layer_input"] = vocabulary
    return copy.deepcopy(variant.outer | {"text_config": text} if variant.outer else text)


def model_class(has_towers: bool) -> Any:
    return transformers.AutoModelForImageTextToText if has_towers else transformers.AutoModelForCausalLM


def save_random(folder: Path, variant: Variant, vocabulary: int) -> None:
    """Norms, biases and sinks are random too: their usual ones and zeros would hide a mix-up."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**configuration(variant, vocabulary))
    model = model_class(bool(variant.outer)).from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    for name, buffer in model.named_buffers():
        if name.endswith(("e_score_correction_bias", "layer_scalar")):
            torch.nn.init.uniform_(buffer, 0.6, 0.9)
    model.generation_config.eos_token_id = None  # the id above may be any token's
    model.to(DTYPES[variant.dtype]).save_pretrained(folder, save_original_format=not variant.fused_experts)

    settings = json.loads((folder / "config.json").read_text())
    if variant.published:
        dtype = str(DTYPES[variant.dtype]).removeprefix("torch.")
        settings = {"architectures": settings["architectures"], "torch_dtype": dtype}
        settings |= configuration(variant, vocabulary)
    if variant.edit:
        tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
        variant.edit(tensors, settings)
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")


def save(folder: Path, variant: Variant) -> None:
    transformers.logging.disable_progress_bar()
    folder.mkdir(parents=True)
    save_random(folder, variant, small_tokenizers.save(folder, variant.pre) + variant.padding)


def convert(folder: Path, variant: Variant, outtype: str = "") -> Path:
    """Returns the model's GGUF beside it, which by default narrows nothing."""
    out = folder.with_name(folder.name + ".gguf")
    converter = llamacpp.convert_with_newer if variant.newer else llamacpp.convert
    converter(folder, out, outtype or variant.dtype, variant.pre)
    return out


def make(folder: Path, variant: Variant, outtype: str = "") -> Path:
    """Saves a model in folder, and returns its GGUF."""
    save(folder, variant)
    return convert(folder, variant, outtype)


def load(folder: Path, **options: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the model, and whatever transformers found missing or unexpected."""
    has_towers = "text_config" in json.loads((folder / "config.json").read_text())
    # Only eager attention applies Gemma 2's cap, and only eager experts take any size.
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model, report = model_class(has_towers).from_pretrained(folder, output_loading_info=True, **eager, **options)
    return model, {kind: names for kind, names in report.items() if names}
