"""Checks hf/ against transformers: the original's logits and token ids, and a diff without differences."""

import itertools
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import gguf
import safetensors.torch
import sentencepiece
import tokenizers
import torch
import transformers
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from scripts.lib import families, llamacpp, models, small_tokenizers, vocabularies
from scripts.lib.families import Variant
from scripts.lib.tools import ROOT, expect, modelfs, mounted, scratch
from scripts.lib.variants import VARIANTS

TEXTS = [
    "",
    " ",
    "Hello, world! I've been told they'RE here; we'll see.",
    "  two  spaces   3 and\t\ttabs \n\n\r\n lines  \n",
    "1 12 123 1234 12345  678 3.14159 1,000,000 ٣٤٥ ½ x2",
    "naïve café cafe\u0301 A\u030a ﬁ Tiếng Việt nhiều nghiệm việc hợp",
    "我想在apple工作1314151天～ こんにちは 한국어 нещо на Български កាន់តែពិសេស",
    "🚀 😶\u200d🌫️ 🦙🦙 \x00\x7f\u00a0\u2028\ufeff",
    "<|endoftext|>a<|im_start|> b <|im_end|>\n<think><|begin_of_text|><|im_ [PAD277] [PAD49151]",
    *(path.read_text() for path in (ROOT / "LICENSE", ROOT / "formats/formats.go", Path(__file__))),
]
CHAT = [{"role": "user", "content": "What is 2 + 2?"}, {"role": "assistant", "content": "4"}]


def load(folder: Path, name: str = "", **options: Any) -> Any:
    model, report = families.load(folder, **options)
    if name:
        # A layer beyond the last drafts tokens, and transformers does not run it.
        draft = f"model.layers.{model.config.get_text_config().num_hidden_layers}."
        wrong = [key for keys in report.values() for key in keys if not str(key).startswith(draft)]
        expect(not wrong, f"{name}: no weight is missing or unexpected {wrong or ''}")
    return model


def logits(model: Any) -> Any:
    ids = torch.randint(
        min(model.config.get_text_config().vocab_size, 276), (2, 48), generator=torch.Generator().manual_seed(0)
    )
    with torch.no_grad():
        return model(ids).logits


def same_tokenizer(name: str, original: Path, ours: Path) -> None:
    """transformers may rebuild a tokenizer from its class, so the file is also compared by itself."""
    want, got = (tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")) for folder in (original, ours))
    cases = [(text, None) for text in TEXTS] + list(itertools.pairwise(TEXTS[:4]))
    expect(
        all(want.encode(*case).ids == got.encode(*case).ids for case in cases),
        f"{name}: tokenizer.json gives the same ids",
    )
    want, got = (transformers.AutoTokenizer.from_pretrained(folder) for folder in (original, ours))
    ids = want(TEXTS).input_ids
    same = ids == got(TEXTS).input_ids and want.get_vocab() == got.get_vocab()
    expect(
        same and want.batch_decode(ids) == got.batch_decode(ids), f"{name}: AutoTokenizer gives the same ids and text"
    )
    if want.chat_template:
        expect(
            want.apply_chat_template(CHAT) == got.apply_chat_template(CHAT),
            f"{name}: the chat template gives the same ids",
        )


def same_pieces(name: str, original: Path, ours: Path) -> None:
    want = sentencepiece.SentencePieceProcessor(str(original / "tokenizer.model"))
    got = tokenizers.Tokenizer.from_file(str(ours / "tokenizer.json"))
    texts = [text for text in TEXTS if "<" not in text]  # SentencePiece knows no added tokens
    same = all(want.encode(text) == got.encode(text, add_special_tokens=False).ids for text in texts)
    expect(same, f"{name}: tokenizer.json gives SentencePiece's ids")


def same_model(name: str, original: Path, converted: Path) -> None:
    want = logits(load(original, dtype=torch.float32))
    with mounted(converted) as point:
        got = logits(load(point / "hf", name))
        # Gemma 3 loses the rows that pad its vocabulary.
        expect(torch.equal(want[..., : got.shape[-1]], got), f"{name}: the logits are the original's, bit for bit")
        compare = same_tokenizer if (original / "tokenizer.json").exists() else same_pieces
        compare(name, original, point / "hf")
    for pair in ((original, converted), (converted, original)):
        modelfs("diff", *pair)
    expect(True, f"{name}: diff finds no difference, in either order")


def real_models() -> None:
    for repository in (models.SMOLLM, models.GPT2):
        same_model(repository, models.download(repository), models.real_gguf(repository, "f32"))


def with_llama3_vocabulary(pre: str) -> Any:
    """A pipeline with the tokens and merges that come with llama.cpp's source."""
    keys = vocabularies.keys(vocabularies.real("llama-bpe"))
    tokens, kinds, merges = (keys[vocabularies.PREFIX + name] for name in ("tokens", "token_type", "merges"))
    normal = tokens[: kinds.index(gguf.TokenType.CONTROL)]
    real = small_tokenizers.pipeline(pre)
    ids, pairs = {token: i for i, token in enumerate(normal)}, [tuple(merge.split(" ")) for merge in merges]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs, ignore_merges=real.model.ignore_merges))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = real.normalizer, real.pre_tokenizer, real.decoder
    tokenizer.add_special_tokens(tokens[len(normal) :])
    return tokenizer


def large_tokenizers() -> None:
    """Llama 3's tokenizer, which the converter must recognise as such, and Qwen's pipeline on the same vocabulary."""
    for pre, variant in (("llama-bpe", Variant("llama", "")), ("qwen2", Variant("qwen2", ""))):
        with scratch() as work:
            tokenizer = with_llama3_vocabulary(pre)
            if pre == "llama-bpe":
                small_tokenizers.add_first_token(tokenizer, "<|begin_of_text|>")
            roles = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "pad_token": None, "unk_token": None}
            transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(work / "original")
            families.save_random(work / "original", variant, tokenizer.get_vocab_size() + variant.padding)
            llamacpp.convert(work / "original", work / "model.gguf", "bf16", pre if pre == "qwen2" else "")
            expect(
                modelfs("info", work / "model.gguf", "--get", "tokenizer.ggml.pre").strip() == pre,
                f"the GGUF names {pre}",
            )
            with mounted(work / "model.gguf") as point:
                same_tokenizer(pre, work / "original", point / "hf")


def quantized_ggufs() -> None:
    for repository in (models.SMOLLM, models.GPT2):
        source = models.real_gguf(repository, "Q4_K_M")
        want = transformers.AutoModelForCausalLM.from_pretrained(
            source.parent, gguf_file=source.name, dtype=torch.float32
        )
        with mounted(source) as point:
            for folder, dtype in (("hf", torch.float32), ("hf-bf16", torch.bfloat16), ("hf-f16", torch.float16)):
                got = load(point / folder, f"{source.name}/{folder}").state_dict()
                same = all(
                    got[key].dtype == dtype and torch.equal(got[key], w.to(dtype))
                    for key, w in want.state_dict().items()
                )
                expect(same, f"{source.name}/{folder}: the weights are those of transformers' own loader, in {dtype}")


def save_quantized(original: Path, folder: Path, stored: dict[str, Any], method: str) -> None:
    config = json.loads((original / "config.json").read_text()) | {"quantization_config": {"quant_method": method}}
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(stored, folder / "new", {"format": "pt"})  # the old file may be mapped
    (folder / "new").rename(folder / "model.safetensors")


def fp8_checkpoint() -> None:
    """SmolLM2 with a scale for each row of each matrix, and one for its input."""
    original = models.download(models.SMOLLM)
    model = load(original, dtype=torch.float32)
    stored = {key: value.detach().bfloat16() for key, value in model.named_parameters()}
    for key, weight in model.named_parameters():
        if key.endswith("_proj.weight"):
            scale = weight.detach().abs().amax(1, keepdim=True) / 448
            stored[key] = (weight.detach() / scale).to(torch.float8_e4m3fn)
            stored[key + "_scale"], stored[key.replace(".weight", ".input_scale")] = scale, torch.ones(1)
            weight.data = stored[key].float() * scale
    with scratch() as work:
        for path in original.glob("tokenizer*.json"):
            shutil.copy(path, work)
        save_quantized(original, work, stored, "fbgemm_fp8")
        with mounted(work / "model.safetensors") as point:
            expect(
                torch.equal(logits(load(point / "hf", "FP8")), logits(model)),
                "FP8: the logits are those of the scaled weights",
            )
            same_tokenizer("FP8", original, point / "hf")


def gpt_oss_checkpoint() -> None:
    """Random MXFP4 experts, against transformers' own decoding of them."""
    settings = {"hidden_size": 64, "intermediate_size": 32, "head_dim": 8, "num_local_experts": 4, "sliding_window": 4}
    with scratch() as work:
        families.save_random(work, Variant("gpt_oss", "", settings), 300)
        model, stored = load(work, dtype=torch.float32), safetensors.torch.load_file(work / "model.safetensors")
        for key, weight in model.named_parameters():
            if key.endswith(("experts.gate_up_proj", "experts.down_proj")):
                experts, inputs, outputs = stored.pop(key).shape
                blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
                scales = torch.randint(120, 125, blocks.shape[:-1], dtype=torch.uint8)
                stored[key + "_blocks"], stored[key + "_scales"] = blocks, scales
                weight.data = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
        save_quantized(work, work, stored, "mxfp4")
        with mounted(work / "model.safetensors") as point:
            expect(
                torch.equal(logits(load(point / "hf", "gpt-oss")), logits(model)), "gpt-oss: the logits are the same"
            )


def pytorch_checkpoints() -> None:
    """torch.save keeps a tied head, which the converter drops."""
    for name in ("llama3", "qwen3moe", "gpt2"):
        with scratch() as work:
            converted, model = families.make(work / name, VARIANTS[name]), load(work / name)
            (work / name / "model.safetensors").unlink()
            torch.save(model.state_dict(), work / name / "pytorch_model.bin")
            modelfs("diff", work / name / "pytorch_model.bin", converted)
            with mounted(work / name / "pytorch_model.bin") as point:
                same = torch.equal(logits(load(point / "hf", f"{name} in PyTorch's format")), logits(model))
            expect(same, f"{name} in PyTorch's format: the same logits, and no difference from the GGUF")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    from_gguf = (large_tokenizers, real_models, quantized_ggufs)
    parts = {part.__name__: part for part in (*from_gguf, fp8_checkpoint, gpt_oss_checkpoint, pytorch_checkpoints)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
