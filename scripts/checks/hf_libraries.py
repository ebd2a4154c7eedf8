"""Checks that a checkpoint's hf/ gives the source's results in the model's own library, or does not exist."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import diffusers
import gguf
import safetensors.torch
import sentence_transformers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from scripts.checks.hf import CHAT, load, logits, save_quantized
from scripts.lib import families, models
from scripts.lib.families import Variant
from scripts.lib.tools import expect, mounted, scratch
from scripts.lib.variants import VARIANTS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A model is a folder of tensors.", "Short.", "word " * 400]
PRIVATE_FILES = {"token": "hf_secret", "trainer_state.json": "{}", "train.py": "TOKEN = 'hf_secret'"}


def names_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def embeddings(folder: Path, **options: Any) -> Any:
    return SentenceTransformer(str(folder), device="cpu").encode(SENTENCES, convert_to_tensor=True, **options)


def sentence_models() -> None:
    original = models.download(MINILM, "model.safetensors", "*.json", "vocab.txt")
    want = embeddings(original)
    with mounted(original / "model.safetensors") as point:
        expect(torch.equal(embeddings(point / "hf"), want), "MiniLM: the embeddings are the original's, bit for bit")
        narrow = embeddings(point / "hf-bf16").float()
        expect(torch.allclose(narrow, want, atol=0.01), "MiniLM: those of hf-bf16/ are within 0.01")
    torch.manual_seed(0)
    encoder = SentenceTransformer(str(original), device="cpu")[0]
    pooling = modules.Pooling(384, "cls")
    routes = modules.Router.for_query_document([modules.Dense(384, 8)], [modules.Dense(384, 8)])
    for name, last in (("a dense layer", modules.Dense(384, 16)), ("a router", routes)):
        with scratch() as work:
            SentenceTransformer(modules=[encoder, pooling, last]).save(str(work), create_model_card=False)
            saved = names_in(work)
            for private, contents in PRIVATE_FILES.items():
                (work / private).write_text(contents)
            with mounted(work / "model.safetensors") as point:
                expect(names_in(point / "hf") == saved, f"{name}: hf/ has what the library saved, and no more")
                for task in ("query", "document"):
                    same = torch.equal(embeddings(point / "hf", task=task), embeddings(work, task=task))
                    expect(same, f"{name}: the embeddings of a {task} are the original's")


def embedding_gguf() -> None:
    """A GGUF records the pooling as one number."""
    for mode in ("mean", "cls", "lasttoken"):
        with scratch() as work:
            converted = families.make(work / "model", VARIANTS["qwen3"])
            (work / "model/chat_template.jinja").unlink()  # or the library would wrap each sentence in it
            encoder = modules.Transformer(str(work / "model"), model_kwargs={"dtype": torch.float32})
            want = SentenceTransformer(modules=[encoder, modules.Pooling(16, mode), modules.Normalize()])
            kind = gguf.PoolingType[mode.upper().removesuffix("TOKEN")]
            with mounted(converted, "--set", f"qwen3.pooling_type:u32={kind.value}") as point:
                same = torch.equal(embeddings(point / "hf"), want.encode(SENTENCES, convert_to_tensor=True))
            expect(same, f"a GGUF with {mode} pooling gives the original's embeddings")


def denoised(folder: Path, **options: Any) -> Any:
    model, report = diffusers.UNet2DModel.from_pretrained(folder, output_loading_info=True, **options)
    expect(not any(report.values()), f"{folder.name}: diffusers finds no weight missing or unexpected")
    with torch.no_grad():
        return model(torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0)), 10).sample


def diffusion_models() -> None:
    torch.manual_seed(0)
    unet = diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(8, 16),
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    unet.bfloat16().float()  # so that hf-bf16/ loses nothing
    ways: list[dict[str, Any]] = [{}, {"max_shard_size": "100KB"}, {"safe_serialization": False}, {"variant": "ema"}]
    for way in ways:
        with scratch() as work:
            unet.save_pretrained(work / "unet", **way)
            want = denoised(work / "unet", variant=way.get("variant"))
            with mounted(work / "unet") as point:
                (model,) = point.iterdir()
                same = all(torch.equal(denoised(model / view), want) for view in ("hf", "hf-bf16"))
            expect(same, f"diffusers, saved with {way}: the output is the original's, bit for bit")


def ordinary_models() -> None:
    for repository, kind in (
        (models.GPT2, transformers.AutoModelForCausalLM),
        (models.SMOLLM, transformers.AutoModelForCausalLM),
        ("google-bert/bert-base-uncased", transformers.AutoModelForMaskedLM),
        ("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM),
    ):
        original = models.download(repository, "model.safetensors", "*.json", "*.txt", "*.model")
        results = []
        with mounted(original / "model.safetensors") as point, torch.no_grad():
            for folder in (original, point / "hf"):
                ids = transformers.AutoTokenizer.from_pretrained(folder)(SENTENCES[0], return_tensors="pt").input_ids
                results.append(kind.from_pretrained(folder)(ids, labels=ids).logits)
        expect(torch.equal(*results), f"{repository}: the logits of a sentence are the original's")


OWN_CODE = {
    "configuration_own.py": "from transformers import LlamaConfig\nclass OwnConfig(LlamaConfig): model_type = 'own'\n",
    "factor.py": "FACTOR = 3\n",
    "modeling_own.py": """
from transformers import LlamaForCausalLM
from .configuration_own import OwnConfig
from .factor import FACTOR

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
    def forward(self, ids):
        output = super().forward(ids)
        output.logits = output.logits * FACTOR
        return output
""",
}


def own_code() -> None:
    with scratch() as work:
        families.save_random(work, VARIANTS["llama"], 300)
        want = logits(load(work)) * 3
        classes = {"AutoConfig": "configuration_own.OwnConfig", "AutoModelForCausalLM": "modeling_own.OwnModel"}
        config = json.loads((work / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
        (work / "config.json").write_text(json.dumps(config))
        for name, contents in (OWN_CODE | PRIVATE_FILES).items():
            (work / name).write_text(contents)
        with mounted(work / "model.safetensors") as point:
            expect(names_in(point / "hf") == names_in(work) - set(PRIVATE_FILES), "own code: only the model's is shown")
            expect(torch.equal(logits(load(point / "hf", trust_remote_code=True)), want), "own code: it is run")


def edits() -> None:
    original = models.download(models.SMOLLM)
    weights = original / "model.safetensors"
    want = logits(load(original, num_hidden_layers=29, rms_norm_eps=0.01))
    settings = ["--set", "num_hidden_layers=29", "--set", "rms_norm_eps=0.01", "--set", "chat_template={{ 'new' }}"]
    with mounted(weights, *settings, "--drop", "model.layers.29.*") as point:
        expect(torch.equal(logits(load(point / "hf", "edits")), want), "--set and --drop give a shorter model")
        tokenizer = transformers.AutoTokenizer.from_pretrained(point / "hf")
        expect(tokenizer.apply_chat_template(CHAT, tokenize=False) == "new", "--set changes the chat template")
    with mounted(weights, "--drop", "model.layers.29.*") as point:
        expect(not (point / "hf").exists(), "--drop alone leaves no hf/")


def in_fp8(stored: dict[str, Any], pattern: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the tensors with the matrices that match in FP8, and the values that those stand for."""
    quantized, values = dict(stored), dict(stored)
    for key, weight in stored.items():
        if weight.dim() >= 2 and re.search(pattern, key):
            scale = weight.float().abs().max() / 448
            quantized[key] = (weight.float() / scale).to(torch.float8_e4m3fn)
            quantized[key + "_scale"] = scale
            values[key] = quantized[key].float() * scale
    return quantized, values


def quantized_architectures() -> None:
    """Families that the table does not have, and experts in each way that they are stored."""
    mixture = {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 4, "intermediate_size": 16}
    for variant in (
        Variant("starcoder2", ""),
        Variant("phi3", ""),
        Variant("mixtral", "", mixture),
        VARIANTS["qwen3moe"],
        Variant("gpt_oss", "", mixture),
        Variant("llama4_text", "", mixture | {"intermediate_size_mlp": 16}),
    ):
        with scratch() as work:
            families.save_random(work / "float", variant, 300)
            stored = safetensors.torch.load_file(work / "float/model.safetensors")
            quantized, values = in_fp8({k: v.float() for k, v in stored.items()}, r"(proj|c_fc|w\d)(\.weight)?$")
            shutil.copytree(work / "float", work / "fp8")
            save_quantized(work / "float", work / "fp8", quantized, "modelopt")
            safetensors.torch.save_file(values, work / "values", {"format": "pt"})
            (work / "values").rename(work / "float/model.safetensors")
            want = logits(load(work / "float", dtype=torch.float32))
            with mounted(work / "fp8/model.safetensors") as point:
                same = torch.equal(logits(load(point / "hf", variant.model_type)), want)
            expect(same, f"{variant.model_type} in FP8: the logits are those of the scaled weights")


def main() -> None:
    for library in (transformers, diffusers.utils):
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
    print(f"sentence-transformers {sentence_transformers.__version__}, diffusers {diffusers.__version__}")
    libraries = (sentence_models, embedding_gguf, diffusion_models, ordinary_models)
    parts = {part.__name__: part for part in (*libraries, own_code, quantized_architectures, edits)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
