"""Small random models of each family that hf/ knows, saved by transformers and converted by llama.cpp."""

import functools
import importlib.util
import io
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import sentencepiece
import tokenizers
import torch
import transformers
from transformers.models.qwen2.tokenization_qwen2 import Qwen2Tokenizer

from scripts.lib import models
from scripts.lib.tools import LLAMA

# Its tokenizer is Llama 3's without the first token, and its licence asks for no account.
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
CHAT_TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
TRAINING_TEXT = ['the 12 quick "brown" foxes \\ jump over the 345 lazy dogs, then the other one\'s tired'] * 4
PADDING_ROWS = 4


@dataclass(frozen=True)
class Variant:
    """A model to make. Where GGUF records nothing, its settings are those that llama.cpp computes with."""

    model_type: str
    pre: str  # GGUF's name for the pre-tokenizer, or "" for SentencePiece
    settings: dict[str, Any] = field(default_factory=dict)
    dtype: str = "bf16"


def llama3_rope(factor: float, low: float, high: float) -> dict[str, Any]:
    scaling = {"rope_type": "llama3", "rope_theta": 500000.0, "original_max_position_embeddings": 8192}
    scaling |= {"factor": factor, "low_freq_factor": low, "high_freq_factor": high}
    return {"rope_parameters": scaling, "max_position_embeddings": 16384, "head_dim": 64, "num_hidden_layers": 1}


YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 16}
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
}
GEMMA = {"sliding_window": 4, "query_pre_attn_scalar": 6, "head_dim": 6}
MIXTURE = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "norm_topk_prob": True}

VARIANTS = {
    "llama": Variant("llama", "smollm", {"attention_bias": True, "mlp_bias": True, "head_dim": 8}),
    "llama3": Variant(
        "llama", "llama-bpe", llama3_rope(32.0, 1.0, 4.0) | {"tie_word_embeddings": True, "hidden_size": 8}
    ),
    "qwen2": Variant("qwen2", "qwen2", {"rope_parameters": YARN, "tie_word_embeddings": True}),
    "qwen3": Variant("qwen3", "qwen2", {"head_dim": 6, "tie_word_embeddings": True}),
    "qwen3moe": Variant("qwen3_moe", "qwen2", MIXTURE | {"head_dim": 6, "tie_word_embeddings": True}),
    "gemma2": Variant("gemma2", "", GEMMA | {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 7.0}),
    "gemma3": Variant(
        "gemma3_text", "gpt-2", GEMMA | {"num_hidden_layers": 6, "hidden_size": 8, "rope_parameters": GEMMA3_ROPE}
    ),
    "gpt2": Variant("gpt2", "gpt-2", {"n_ctx": 64}),
}


def real_pipeline(pre: str) -> Any:
    """A real tokenizer that llama.cpp knows by that name. Qwen's is transformers' own, with no vocabulary."""
    if pre == "qwen2":
        return Qwen2Tokenizer().backend_tokenizer
    repository = {"gpt-2": models.GPT2, "smollm": models.SMOLLM, "llama-bpe": SMOLLM3}[pre]
    return tokenizers.Tokenizer.from_file(str(models.download(repository, "*.json") / "tokenizer.json"))


def add_first_token(tokenizer: Any, text: str) -> None:
    special = [(text, tokenizer.token_to_id(text))]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{text} $A", f"{text} $A {text}:1 $B:1", special
    )


def save_small_bpe(folder: Path, pre: str) -> int:
    """Trains a few merges behind a real pipeline. Returns the size of the vocabulary."""
    real = real_pipeline(pre)
    small = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=real.model.ignore_merges))
    small.normalizer, small.pre_tokenizer, small.decoder = real.normalizer, real.pre_tokenizer, real.decoder
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=272, initial_alphabet=alphabet, show_progress=False)
    small.train_from_iterator(TRAINING_TEXT, trainer)
    small.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    small.add_tokens([tokenizers.AddedToken("<think>", normalized=False)])
    if pre == "llama-bpe":
        add_first_token(small, "<|im_start|>")
    roles = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=small, chat_template=CHAT_TEMPLATE, **roles).save_pretrained(
        folder
    )
    return int(small.get_vocab_size())


def save_small_sentencepiece(folder: Path) -> int:
    size, model = 40, io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING_TEXT),
        model_writer=model,
        vocab_size=size,
        model_type="bpe",
        normalization_rule_name="identity",
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return size


def save_random(folder: Path, variant: Variant, vocabulary: int) -> None:
    """Norms and biases are random too: their usual ones and zeros would hide a mix-up."""
    sizes = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2, "max_position_embeddings": 64}
    if variant.model_type != "gpt2":
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 24, "rms_norm_eps": 3e-5}  # type: ignore[dict-item]
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        variant.model_type, vocab_size=vocabulary, **(sizes | ids | variant.settings)
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    model.to({"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}[variant.dtype]).save_pretrained(
        folder
    )


@functools.cache
def converter() -> Any:
    spec = importlib.util.spec_from_file_location("convert_hf_to_gguf", LLAMA / "bin/convert_hf_to_gguf.py")
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def convert(folder: Path, out: Path, outtype: str, pre: str = "") -> None:
    """Runs llama.cpp's converter in this process. pre names a pre-tokenizer that it cannot recognise,
    as it does that by the ids of a real vocabulary."""
    module = converter()
    recognise: Callable[..., str] = (lambda *_: pre) if pre else module.TextModel.get_vocab_base_pre
    argv = ["convert", str(folder), "--outfile", str(out), "--outtype", outtype, "--model-name", out.stem]
    logging.disable(logging.WARNING)
    with (
        mock.patch.object(module.TextModel, "get_vocab_base_pre", recognise),
        mock.patch.object(sys, "argv", argv),
        mock.patch.object(sys, "stderr", io.StringIO()),
    ):
        module.main()
    logging.disable(logging.NOTSET)


def make(folder: Path, variant: Variant, outtype: str = "") -> Path:
    """Saves a model in folder. Returns its GGUF beside it, which by default narrows nothing."""
    transformers.logging.disable_progress_bar()
    folder.mkdir(parents=True)
    tokens = save_small_bpe(folder, variant.pre) if variant.pre else save_small_sentencepiece(folder)
    save_random(folder, variant, tokens + PADDING_ROWS)
    out = folder.with_name(folder.name + ".gguf")
    convert(folder, out, outtype or variant.dtype, variant.pre)
    return out
