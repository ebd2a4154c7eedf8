"""Tokenizers of a few hundred tokens, each behind the pipeline of a real one."""

import io
import json
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers
from transformers.models.qwen2.tokenization_qwen2 import Qwen2Tokenizer

from scripts.lib import models

CHAT_TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
TRAINING_TEXT = ['the 12 quick "brown" foxes \\ jump over the 345 lazy dogs, then the other one\'s tired'] * 4

# The patterns of the published tokenizers, as llama.cpp's src/llama-vocab.cpp quotes them.
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_WORDS = (f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*")
LLAMA3 = "|".join((CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES))
PUNCTUATION_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
PATTERNS = {
    "llama-bpe": [LLAMA3],
    "glm4": [LLAMA3],
    "qwen35": ["|".join((CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES))],
    "tekken": ["|".join((*CASED_WORDS, r"\p{N}", PUNCTUATION_AND_SLASHES, SPACES))],
    "gpt-4o": [
        "|".join((*(f"{w}{CONTRACTIONS}?" for w in CASED_WORDS), r"\p{N}{1,3}", PUNCTUATION_AND_SLASHES, SPACES))
    ],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[一-龥\u3040-ゟ゠-ヿ]+",
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
IGNORING_MERGES = ("llama-bpe", "glm4", "tekken", "gpt-4o")
WITH_FIRST_TOKEN = ("llama-bpe", "tekken")


def pipeline(pre: str) -> Any:
    """A tokenizer with the pipeline that llama.cpp knows by that name, whatever its vocabulary."""
    if pre == "qwen2":
        return Qwen2Tokenizer().backend_tokenizer
    if repository := {"gpt-2": models.GPT2, "smollm": models.SMOLLM}.get(pre):
        return tokenizers.Tokenizer.from_file(str(models.download(repository, "*.json") / "tokenizer.json"))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=pre in IGNORING_MERGES))
    splits = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in PATTERNS[pre]]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    if pre == "qwen35":
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def add_first_token(tokenizer: Any, text: str) -> None:
    special = [(text, tokenizer.token_to_id(text))]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{text} $A", f"{text} $A {text}:1 $B:1", special
    )


def save_bpe(folder: Path, pre: str) -> int:
    real = pipeline(pre)
    small = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=real.model.ignore_merges))
    small.normalizer, small.pre_tokenizer, small.decoder = real.normalizer, real.pre_tokenizer, real.decoder
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=272, initial_alphabet=alphabet, show_progress=False)
    small.train_from_iterator(TRAINING_TEXT, trainer)
    small.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    small.add_tokens([tokenizers.AddedToken("<think>", normalized=False)])
    if pre == "glm4":
        small.add_special_tokens(["[gMASK]", "<|user|>", "<|observation|>"])
    if pre in WITH_FIRST_TOKEN:
        add_first_token(small, "<|im_start|>")
    roles = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=small, chat_template=CHAT_TEMPLATE, **roles).save_pretrained(
        folder
    )
    return int(small.get_vocab_size())


def save_pieces(folder: Path, size: int, **options: Any) -> int:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING_TEXT),
        model_writer=model,
        vocab_size=size,
        model_type="bpe",
        normalization_rule_name="identity",
        minloglevel=2,
        **options,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return size


def save_sentencepiece(folder: Path, tokenizer_class: str, **options: Any) -> int:
    """A model that falls back on bytes, with the settings that the published ones have beside it."""
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    config = {"tokenizer_class": tokenizer_class, "add_bos_token": True, "add_eos_token": False, **roles}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": CHAT_TEMPLATE}) + "\n")
    return save_pieces(folder, 300, byte_fallback=True, remove_extra_whitespaces=False, **options)


def save_phi3(folder: Path) -> int:
    """llama.cpp looks for this added token in any model that is named Phi-3."""
    size = save_sentencepiece(folder, "LlamaTokenizer")
    (folder / "added_tokens.json").write_text(json.dumps({"<|endoftext|>": size}) + "\n")
    return size + 1


def save_gemma4(folder: Path) -> int:
    """Gemma 4 has no tokenizer.model: its pieces are merged by rank."""
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<|turn>", "<turn|>", "<|channel>", "<channel|>"]
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.normalizer = normalizers.Replace(" ", "▁")
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=45, initial_alphabet=["\n"], show_progress=False)
    trained.train_from_iterator(TRAINING_TEXT, trainer)
    model = json.loads(trained.to_str())["model"]
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    transformers.GemmaTokenizer(
        vocab={piece: i for i, piece in enumerate(pieces)},
        merges=[tuple(merge) for merge in model["merges"]],
        extra_special_tokens=special[5:],
        add_bos_token=True,
        chat_template=CHAT_TEMPLATE,
    ).save_pretrained(folder)
    return len(pieces)


def save(folder: Path, kind: str) -> int:
    """Saves a tokenizer and returns its size. kind is GGUF's name for a pre-tokenizer, or one of those below."""
    match kind:
        case "":
            return save_pieces(folder, 40)
        case "sentencepiece":
            return save_sentencepiece(folder, "LlamaTokenizer")
        case "gemma":
            return save_sentencepiece(folder, "GemmaTokenizer", add_dummy_prefix=False)
        case "phi3":
            return save_phi3(folder)
        case "gemma4":
            return save_gemma4(folder)
    return save_bpe(folder, kind)
