"""Models for checks and benchmarks. Each is made once and kept under the work folder."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import numpy as np
import safetensors.numpy

from scripts.lib.tools import LLAMA, WORK, llama, run, scratch

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the file or folder of that name, having make write it the first time."""
    path = WORK / "models" / name
    staging = path.parent / ".unfinished" / path.name
    staging.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{staging}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            shutil.rmtree(staging, ignore_errors=True)
            make(staging)
            staging.rename(path)
    return path


def download(repository: str, *patterns: str) -> Path:
    """Returns a snapshot in the Hugging Face cache: by default its weights, configuration and tokenizer."""
    wanted = list(patterns or ("model.safetensors", "*.json", "merges.txt", "tokenizer.model", "*.jinja"))
    return Path(huggingface_hub.snapshot_download(repository, allow_patterns=wanted))


def convert(folder: Path, out: Path, outtype: str) -> None:
    """Runs llama.cpp's converter."""
    run(sys.executable, LLAMA / "bin/convert_hf_to_gguf.py", folder, "--outfile", out, "--outtype", outtype)


def convert_download(repository: str, out: Path, outtype: str) -> None:
    """The converter stops at GPT-2's mask buffers, so it gets a copy without any."""
    with scratch() as work:
        copy = shutil.copytree(download(repository), work / repository.split("/")[1], copy_function=os.symlink)
        if repository == GPT2:
            stored = safetensors.numpy.load_file(copy / "model.safetensors")
            (copy / "model.safetensors").unlink()
            weights = {name: value for name, value in stored.items() if not name.endswith(".attn.bias")}
            safetensors.numpy.save_file(weights, copy / "model.safetensors")
        convert(copy, out, outtype)


def real_gguf(repository: str, kind: str) -> Path:
    """A real model converted by llama.cpp: kind is f32, f16, bf16 or a quantization such as Q4_K_M."""
    name = f"{repository.split('/')[1]}-{kind}.gguf"
    if kind in ("f32", "f16", "bf16"):
        return cached(name, lambda out: convert_download(repository, out, kind))
    return cached(name, lambda out: llama("llama-quantize", real_gguf(repository, "f16"), out, kind))


def write_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_vocabulary(writer: Any) -> None:
    """A vocabulary of the size of Llama 3's."""
    tokens = 128_256
    rng = np.random.default_rng(0)
    letters = "".join(map(chr, rng.integers(ord("a"), ord("z"), 4096)))
    words = [f"{letters[i % 4000 :][:n]}{i:x}" for i, n in enumerate(rng.integers(0, 7, tokens))]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(words)
    writer.add_token_types([1] * tokens)
    writer.add_token_merges([f"{words[i % tokens][:5]} {words[i // 3][:4]}" for i in range(280_147)])


def random_k_blocks(rng: Any, kind: Any, rows: int, columns: int) -> Any:
    """Random Q4_K or Q6_K blocks whose scales give weights of a usual size."""
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.frombuffer(bytearray(rng.bytes(rows * columns // length * size)), np.uint8).reshape(-1, size)
    for offset in (0, 2) if kind.name == "Q4_K" else (208,):
        blocks[:, offset : offset + 2] = rng.uniform(2e-5, 1e-4, (len(blocks), 1)).astype("<f2").view(np.uint8)
    return blocks.reshape(rows, -1)


def large_q4_k_m(seed: int = 0) -> Path:
    """1.2 G random weights with the shapes, type mix and vocabulary size of Llama 3.2 1B in Q4_K_M."""

    def make(out: Path) -> None:
        rng = np.random.default_rng(seed)
        q4, q6 = gguf.GGMLQuantizationType.Q4_K, gguf.GGMLQuantizationType.Q6_K
        layers, width, hidden, kv = 16, 2048, 8192, 512
        writer = gguf.GGUFWriter(out, "llama")
        writer.add_type("model")
        writer.add_name("Random 1B")
        writer.add_block_count(layers)
        writer.add_context_length(8192)
        writer.add_embedding_length(width)
        writer.add_feed_forward_length(hidden)
        writer.add_head_count(32)
        writer.add_head_count_kv(8)
        writer.add_rope_freq_base(500_000.0)
        writer.add_layer_norm_rms_eps(1e-5)
        add_vocabulary(writer)

        def matrix(name: str, kind: Any, rows: int, columns: int) -> None:
            writer.add_tensor(f"{name}.weight", random_k_blocks(rng, kind, rows, columns), raw_dtype=kind)

        def norm(name: str) -> None:
            writer.add_tensor(f"{name}.weight", rng.normal(1, 0.1, width).astype(np.float32))

        norm("output_norm")
        matrix("token_embd", q6, 128_256, width)
        for layer in range(layers):
            finer = q6 if layer % 2 == 0 else q4
            norm(f"blk.{layer}.attn_norm")
            norm(f"blk.{layer}.ffn_norm")
            for role, kind, rows, columns in (
                ("attn_q", q4, width, width),
                ("attn_k", q4, kv, width),
                ("attn_v", finer, kv, width),
                ("attn_output", q4, width, width),
                ("ffn_gate", q4, hidden, width),
                ("ffn_up", q4, hidden, width),
                ("ffn_down", finer, width, hidden),
            ):
                matrix(f"blk.{layer}.{role}", kind, rows, columns)
        write_gguf(writer)

    return cached(f"random-1b-{seed}-Q4_K_M.gguf", make)
