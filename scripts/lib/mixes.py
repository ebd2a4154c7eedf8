"""llama-quantize's mixes, and random models whose rows fit their blocks."""

from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np

from scripts.lib.models import cached, write_gguf

MIXES = (
    *("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4_MOE", "IQ4_NL", "IQ4_XS"),
    *("Q2_K", "Q2_K_S", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K"),
)
NEEDS_IMATRIX = "Q2_K_S"


def matrices(layers: int, width: int, experts: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The names and shapes of a llama with four heads to a key head."""
    for name in ("token_embd", "output"):
        yield f"{name}.weight", (4 * width, width)
    stack, suffix = ((experts,), "_exps") if experts else ((), "")
    for layer in range(layers):
        for role, rows in (("q", width), ("k", width // 4), ("v", width // 4), ("output", width)):
            yield f"blk.{layer}.attn_{role}.weight", (rows, width)
        if experts:
            yield f"blk.{layer}.ffn_gate_inp.weight", (experts, width)
        for role, shape in (("gate", (4 * width, width)), ("up", (4 * width, width)), ("down", (width, 4 * width))):
            yield f"blk.{layer}.ffn_{role}{suffix}.weight", stack + shape


def random_llama(layers: int, width: int, experts: int = 0) -> tuple[Path, Path]:
    """Returns a BF16 model without a vocabulary, and an imatrix for it."""

    def make_model(out: Path) -> None:
        rng = np.random.default_rng(0)
        writer = gguf.GGUFWriter(out, "llama")
        writer.add_block_count(layers)
        writer.add_context_length(512)
        writer.add_embedding_length(width)
        writer.add_feed_forward_length(4 * width)
        writer.add_head_count(8)
        writer.add_head_count_kv(2)
        writer.add_layer_norm_rms_eps(1e-5)
        if experts:
            writer.add_expert_count(experts)
            writer.add_expert_used_count(2)
        for layer in range(layers):
            writer.add_tensor(f"blk.{layer}.attn_norm.weight", rng.normal(1, 0.1, width).astype(np.float32))
        for name, shape in matrices(layers, width, experts):
            values = 0.02 * rng.standard_normal(shape, np.float32)
            halves = (values.view(np.uint32) >> 16).astype(np.uint16)
            writer.add_tensor(name, halves.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
        write_gguf(writer)

    def make_imatrix(out: Path) -> None:
        rng = np.random.default_rng(1)
        writer = gguf.GGUFWriter(out, "imatrix")
        writer.add_array("imatrix.datasets", ["random"])
        writer.add_uint32("imatrix.chunk_count", 1)
        writer.add_uint32("imatrix.chunk_size", 512)
        for name, shape in matrices(layers, width, experts):
            if name.startswith("blk."):
                stack = shape[0] if len(shape) == 3 else 1
                writer.add_tensor(f"{name}.in_sum2", rng.lognormal(5, 1, (stack, shape[-1])).astype(np.float32))
                writer.add_tensor(f"{name}.counts", rng.integers(100, 512, (stack, 1)).astype(np.float32))
        write_gguf(writer)

    stem = f"random-llama-{layers}x{width}-{experts}"
    return cached(f"{stem}-bf16.gguf", make_model), cached(f"{stem}.imatrix.gguf", make_imatrix)
