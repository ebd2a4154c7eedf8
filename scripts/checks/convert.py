"""Checks checkpoints as GGUF against llama.cpp's converter, llama.cpp itself and transformers.

An argument is the start of a variant's name, such as qwen35, or one of: later, stored, tuned, quantized, mixes, chat.
"""

import dataclasses
import functools
import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch
import transformers

from scripts.checks import hf
from scripts.lib import families, llamacpp, models, quantizers
from scripts.lib.families import Variant
from scripts.lib.oracles import oracles
from scripts.lib.tools import LLAMA, expect, llama, modelfs, mounted, scratch
from scripts.lib.variants import MORE_VARIANTS, VARIANTS

ALL = VARIANTS | MORE_VARIANTS
# With this tokenizer and padding, llama.cpp cannot load what its converter writes.
ALL["gemma3"] = dataclasses.replace(ALL["gemma3"], pre="gemma")
# In float16 the converter rounds the norms to which it adds 1.
ALL["gemma2"] = dataclasses.replace(ALL["gemma2"], pre="gemma", dtype="bf16")

# Longer than every sliding window and every original context.
IDS = np.random.default_rng(0).integers(3, 272, 48).tolist()

# Settings that the converter loses.
SIGMOID = {"deepseek2.expert_gating_func": 2}
UNROUNDED = {"gpt-oss.rope.scaling.yarn_truncate": False}
RESTORED: dict[str, dict[str, Any]] = {
    "deepseek3-saved": SIGMOID,
    "glm-flash": SIGMOID,
    "gptoss": UNROUNDED,
    "gptoss-bf16": UNROUNDED,
    "deepseek3-no-rank": {"deepseek2.attention.q_lora_rank": 0},
    "tuned": {"tokenizer.ggml.eom_token_id": 276},
}

# b8646 ignores these, or assumes what they say.
OF_NEWER_CONVERTER = [
    f"tokenizer.ggml.{key}"
    for key in ("normalizer.nfc", "clean_spaces", "metaspace.prepend_scheme", "add_bos_token", "add_eos_token")
]

# The largest error of a typical token's logits, as a share of their spread.
EXACT = 1e-4
TOLERANCES = {
    "gemma": 5e-3,  # ggml has GELU as a table of F16
    "gpt2": 5e-3,
    "qwen35": 5e-4,  # the two add the epsilon of an L2 norm in different places
}


def settings(reader: Any) -> dict[str, Any]:
    """Every key with its type, but for those that the converter guesses from a folder's name."""
    kept = ("general.architecture", "general.type", "general.file_type", "general.quantization_version")
    return {
        key: (field.contents(), [kind.name for kind in field.types])
        for key, field in reader.fields.items()
        if key in kept or key.startswith("general.sampling") or not key.startswith(("general.", "GGUF."))
    }


def is_same_tensor(want: Any, got: Any) -> bool:
    if want.tensor_type != got.tensor_type or want.shape.tolist() != got.shape.tolist():
        return False
    if want.name.endswith(".ssm_a"):  # PyTorch's exponential is not correctly rounded
        return bool(np.abs(want.data.view(np.int32) - got.data.view(np.int32)).max() <= 1)
    return bool(want.data.tobytes() == got.data.tobytes())


def expect_same_gguf(name: str, reference: Path, ours: Path) -> None:
    readers = [gguf.GGUFReader(path) for path in (reference, ours)]
    want, got = ({tensor.name: tensor for tensor in reader.tensors} for reader in readers)
    wrong = sorted(want.keys() ^ got.keys()) or [key for key in want if not is_same_tensor(want[key], got[key])]
    expect(not wrong, f"{name}: the converter's {len(want)} tensors {wrong or ''}")

    want, got = map(settings, readers)
    got = {key: value for key, value in got.items() if key in want or key not in OF_NEWER_CONVERTER}
    for key, value in RESTORED.get(name, {}).items():
        want[key] = (value, ["BOOL" if isinstance(value, bool) else "UINT32"])
    keys = [key for key in want | got if want.get(key) != got.get(key)]
    wrong = [f"{key}: {got.get(key)!s:.80}, not {want.get(key)!s:.80}" for key in keys]
    expect(not wrong, f"{name}: the converter's settings and vocabulary {wrong or ''}")


def expect_llama_logits(name: str, variant: Variant, folder: Path, original: Path) -> None:
    """As F32, since with BF16 weights llama.cpp rounds the activations too, which would hide a small mistake."""
    with torch.no_grad():
        want = families.load(original, dtype=torch.float32)[0](torch.tensor([IDS])).logits[0].numpy()
    # b8646 takes the biases of attention to be as long as the embeddings.
    build = llamacpp.newer_build() if variant.newer or name == "llama" else LLAMA
    with mounted(folder, "--type", "F32") as point:
        model = point / "model.gguf"
        if name == "gptoss":  # with MXFP4 it rounds them to 8 bits, so ggml decodes the experts first
            llama("llama-quantize", "--allow-requantize", model, folder.parent / "decoded.gguf", "F32")
            model = folder.parent / "decoded.gguf"
        got = llamacpp.logits(model, IDS, build)
    errors = np.abs(got - want[:, : got.shape[1]]).max(axis=1) / want.std()
    tolerance = next((most for start, most in TOLERANCES.items() if name.startswith(start)), EXACT)
    expect(
        np.median(errors) < tolerance and errors.max() < 20 * tolerance,
        f"{name}: llama.cpp's logits are transformers', within {np.median(errors):.0e}, at worst {errors.max():.0e}",
    )


def expect_converted(name: str, variant: Variant, folder: Path, reference: Path, original: Path | None = None) -> None:
    with mounted(folder) as point:
        expect_same_gguf(name, reference, point / "model.gguf")
        modelfs("pack", folder, folder.parent / "packed.gguf", "--force")
        same = (folder.parent / "packed.gguf").read_bytes() == (point / "model.gguf").read_bytes()
        expect(same, f"{name}: pack writes the view")
    expect_llama_logits(name, variant, folder, original or folder)


def family(name: str) -> None:
    with scratch() as work:
        reference = families.make(work / name, ALL[name])
        hf.same_model(name, work / name, reference)
        if ALL[name].dtype == "f32":  # which the converter narrows unless it is told not to
            families.convert(work / name, ALL[name], "auto")
        expect_converted(name, ALL[name], work / name, reference)


def later() -> None:
    """The later converter keeps draft layers, merges some matrices and writes more keys."""
    for name in ("qwen35", "gptoss", "deepseek3", "glm-flash", "glm4moe"):
        with scratch() as work:
            reference = families.make(work / name, dataclasses.replace(ALL[name], newer=True))
            with mounted(reference) as point:
                got = hf.logits(hf.load(point / "hf", name))
            same = torch.equal(got, hf.logits(hf.load(work / name, dtype=torch.float32)))
            expect(same, f"{name}: hf/ of the later converter's GGUF gives the original's logits")
            modelfs("diff", work / name, reference)


def stored() -> None:
    """Shards, and PyTorch's files, which keep a tied head and have experts as transformers holds them."""
    for name in ("qwen3", "mixtral", "deepseek3-saved"):
        with scratch() as work:
            folder = work / name
            reference = families.make(folder, ALL[name])
            model, _ = families.load(folder)
            for way in ("shards", "PyTorch"):
                for path in folder.glob("model*.safetensors*"):
                    path.unlink()
                if way == "shards":
                    model.save_pretrained(folder, max_shard_size="8KB")
                    expect(len(list(folder.glob("model-*"))) > 2, f"{name}: there are shards")
                else:
                    torch.save(model.state_dict(), folder / "pytorch_model.bin")
                    if name == "qwen3":  # the converter reads no fused experts
                        families.convert(folder, ALL[name])
                print(f"as {way}:")
                expect_converted(name, ALL[name], folder, reference)


def tuned() -> None:
    """As a trainer saves: added tokens, one that ends answers, padded embeddings, two templates, a tied head twice."""
    with scratch() as work:
        folder, variant = work / "tuned", ALL["qwen3"]
        families.save(work / "base", variant)
        tokenizer = transformers.AutoTokenizer.from_pretrained(work / "base")
        tokenizer.add_special_tokens({"extra_special_tokens": ["<|done|>"], "pad_token": "<|vision_pad|>"})
        tokenizer.add_tokens(["<tool>", "my word"])
        tokenizer.chat_template = {"default": tokenizer.chat_template, "tool_use": "{{ tools }}"}
        tokenizer.save_pretrained(folder)
        model, _ = families.load(work / "base")
        model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64)
        model.config.update({"unsloth_fixed": True, "unsloth_version": "2025.6.2", "use_cache": False})
        model.generation_config.eos_token_id = tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|done|>"])
        model.save_pretrained(folder)
        tensors = {name: value.clone() for name, value in model.state_dict().items()}
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        expect_converted("tuned", variant, folder, families.convert(folder, dataclasses.replace(variant, newer=True)))


def widened(name: str, width: int) -> Variant:
    """A variant whose rows are all whole blocks of 32."""
    wide = ("hidden_size", "intermediate_size", "moe_intermediate_size", "shared_expert_intermediate_size")
    narrow = ("head_dim", "global_head_dim", "linear_key_head_dim", "linear_value_head_dim", "v_head_dim")
    sizes = dict.fromkeys(wide, width) | dict.fromkeys((*narrow, "q_lora_rank", "kv_lora_rank", "qk_nope_head_dim"), 32)
    config = families.configuration(ALL[name], 0)
    known = {key: size for key, size in sizes.items() if key in config.get("text_config", config)}
    if name.startswith("qwen35"):
        known["head_dim"] = 24  # which its rope sections fit
    return dataclasses.replace(ALL[name], settings=ALL[name].settings | known)


SCHEMES: dict[str, Callable[[], quantizers.Scheme]] = {
    "fp8": lambda: quantizers.fp8((16, 32)),
    "gptq": lambda: quantizers.gptq(4, 32, desc_act=True),
    "awq": lambda: quantizers.awq(32),
}


def quantize(scheme_name: str, folder: Path, decoded: Path) -> None:
    """Quantizes the projections in folder, and saves in decoded what the scheme's library makes of them."""
    scheme, config = SCHEMES[scheme_name](), json.loads((folder / "config.json").read_text())
    tensors = {name: value.clone() for name, value in quantizers.load(folder).items()}
    values = dict(tensors)
    for name, weight in values.items():
        if name.endswith("_proj.weight") and not any(length % 32 for length in weight.shape):
            members = scheme.quantize(tensors.pop(name))
            tensors |= {name.removesuffix("weight") + role: member for role, member in members.items()}
            values[name] = scheme.dequantize(members)
    quantizers.save(folder, tensors, config | scheme.config)
    quantizers.save(decoded, values, config)


def quantized() -> None:
    """The converter reads no AWQ, so for that it gets the weights that AutoAWQ decodes."""
    cases = [("llama3", scheme) for scheme in SCHEMES] + [("deepseek3", "fp8"), ("qwen35moe-numbered", "gptq")]
    with oracles() as worker:
        for name, scheme in cases:
            variant = widened(name, 64)
            with scratch() as work:
                folder, decoded = work / name, work / "decoded"
                families.save(folder, variant)
                families.save(decoded, variant)
                worker.submit(quantize, scheme, folder, decoded).result()
                reference = families.convert(decoded if scheme == "awq" else folder, variant, "auto")
                expect_converted(f"{name} in {scheme}", variant, folder, reference, decoded)


def mixes() -> None:
    """Wide enough for K types, so that each family's own tensors meet the rules of a mix."""
    for name in ("mixtral", "phi3-4k", "qwen35moe", "gemma4moe", "gptoss-bf16", "deepseek3", "glm4moe"):
        with scratch() as work:
            families.save(work / name, widened(name, 256))
            with mounted(work / name) as point:
                llama("llama-quantize", point / "model.gguf", work / "want.gguf", "Q4_K_M")
                same = (work / "want.gguf").read_bytes() == (point / "model.Q4_K_M.gguf").read_bytes()
            expect(same, f"{name}: model.Q4_K_M.gguf is what llama-quantize makes of model.gguf")


def ask(model: Path, question: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    argv = [str(LLAMA / "bin/llama-server"), "-m", str(model), "--host", "127.0.0.1", "--port", str(port), "-c", "512"]
    chat = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 24}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/chat/completions", json.dumps(chat).encode())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                try:
                    return str(json.load(direct.open(request, timeout=300))["choices"][0]["message"]["content"])
                except urllib.error.URLError:  # it is still loading
                    if server.poll() is not None:
                        break
                    time.sleep(0.2)
        finally:
            server.terminate()
    raise RuntimeError(f"llama-server does not answer with {model}")


def chat() -> None:
    with mounted(models.download(models.SMOLLM)) as point:
        expect_same_gguf("SmolLM2", models.real_gguf(models.SMOLLM, "bf16"), point / "model.gguf")
        for view in ("model.gguf", "model.Q4_K_M.gguf"):
            answer = ask(point / view, "What is the capital of France?")
            expect("Paris" in answer, f"SmolLM2 answers from {view} in llama-server: {answer!r}")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parts: dict[str, Callable[[], None]] = {name: functools.partial(family, name) for name in ALL}
    parts |= {part.__name__: part for part in (later, stored, tuned, quantized, mixes, chat)}
    chosen = [name for name in parts if name.startswith(tuple(sys.argv[1:]) or "")]
    failed = []
    for name in chosen:
        try:
            parts[name]()
        except (SystemExit, Exception) as failure:
            print(f"{name}: {failure!r}", flush=True)
            failed.append(name)
    expect(chosen and not failed, f"{len(chosen) - len(failed)} of {len(chosen)} parts pass {failed or ''}")


if __name__ == "__main__":
    main()
