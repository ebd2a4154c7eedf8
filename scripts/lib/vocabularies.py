"""Tokenizers in GGUF files, and those that come with llama.cpp's source."""

import json
import shutil
import struct
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from sentencepiece import sentencepiece_model_pb2

from scripts.lib import llamacpp
from scripts.lib.tools import mounted, run

PREFIX = "tokenizer.ggml."
SEPARATOR = "\n__ggml_vocab_test__\n"
SCALARS = dict(zip(gguf.GGUFValueType, "BbHhIif?  Qqd", strict=True))


def real(name: str) -> Path:
    return llamacpp.source(llamacpp.NEWER_SOURCE) / f"models/ggml-vocab-{name}.gguf"


def recorded(name: str) -> list[tuple[str, list[int]]]:
    """Texts, and the ids that the original tokenizer of a real vocabulary gave them."""
    texts = Path(f"{real(name)}.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(f"{real(name)}.out").read_text().split("\n")[:-1]
    return [(text, list(map(int, line.split()))) for text, line in zip(texts, lines, strict=True)]


def read_value(file: BinaryIO, kind: int) -> Any:
    if kind == gguf.GGUFValueType.STRING:
        return file.read(read_value(file, gguf.GGUFValueType.UINT64)).decode()
    if kind == gguf.GGUFValueType.ARRAY:
        element, count = struct.unpack("<IQ", file.read(12))
        return [read_value(file, element) for _ in range(count)]
    code = "<" + SCALARS[gguf.GGUFValueType(kind)]
    return struct.unpack(code, file.read(struct.calcsize(code)))[0]


def keys(path: Path) -> dict[str, Any]:
    """A GGUF's name and tokenizer. gguf.GGUFReader takes half a minute over a large one."""
    found = {}
    with path.open("rb") as file:
        for _ in range(struct.unpack("<16xQ", file.read(24))[0]):
            key = read_value(file, gguf.GGUFValueType.STRING)
            found[key] = read_value(file, read_value(file, gguf.GGUFValueType.UINT32))
    found.get("tokenizer.chat_templates", []).sort()  # the converter lists them in a set's order
    return {key: value for key, value in found.items() if key.startswith("tokenizer.") or key == "general.name"}


def write_model(path: Path, vocabulary: dict[str, Any]) -> None:
    """Puts the keys into a tiny Llama, since only a model has an hf/."""
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in vocabulary.items():
        kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    writer.add_block_count(1)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(2)
    writer.add_feed_forward_length(2)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(vocabulary[PREFIX + "tokens"]), 2), "output_norm": (2,)}
    shapes |= {f"blk.0.{name}_norm": (2,) for name in ("attn", "ffn")}
    shapes |= {f"blk.0.attn_{name}": (2, 2) for name in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{name}": (2, 2) for name in ("gate", "up", "down")}
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export(model: Path, folder: Path) -> Path:
    """Copies the tokenizer's files out of hf/."""
    with mounted(model) as point:
        ignored = shutil.ignore_patterns("model.safetensors", "config.json")
        shutil.copytree(point / "hf", folder, ignore=ignored, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


def export_keys(vocabulary: dict[str, Any], folder: Path) -> Path:
    write_model(folder.with_name("source.gguf"), vocabulary)
    return export(folder.with_name("source.gguf"), folder)


def as_sentencepiece(vocabulary: dict[str, Any]) -> bytes:
    """The tokenizer.model that a GGUF like Llama 2's was made from."""
    model = sentencepiece_model_pb2.ModelProto()
    columns = (vocabulary[PREFIX + name] for name in ("tokens", "scores", "token_type"))
    for piece, score, kind in zip(*columns, strict=True):
        model.pieces.add(piece=piece, score=score, type=kind)
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    model.normalizer_spec.name = "identity"
    model.normalizer_spec.remove_extra_whitespaces = False
    return bytes(model.SerializeToString())


def llama_ids(model: Path, text: str, work: Path) -> list[int]:
    """b8646 misreads Gemma 4's vocabulary, so this takes the newer build."""
    (work / "text").write_bytes(text.encode())
    program = llamacpp.newer_build() / "bin/llama-tokenize"
    return list(json.loads(run(program, "-m", model, "-f", work / "text", "--ids", "--no-escape", "--log-disable")))
