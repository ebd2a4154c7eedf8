"""Files that are within every limit, and made to take as much memory as those allow."""

import json
import os
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

TEXT, NAMES, TENSORS = 250 << 20, 64 << 20, 1 << 21
U8, STRING, ARRAY = 0, 8, 9


def string(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text


def array(kind: int, count: int, elements: bytes) -> bytes:
    return struct.pack("<IQ", kind, count) + elements


def gguf(
    folder: Path,
    keys: Iterable[tuple[bytes, int, bytes]] = (),
    names: Iterable[bytes] = (b"w",),
    type_id: int = 0,
    spacing: int = 32,
) -> None:
    entries = [string(key) + struct.pack("<I", kind) + value for key, kind, value in keys]
    table = [string(name) + struct.pack("<I4QIQ", 4, 8, 1, 1, 1, type_id, spacing * i) for i, name in enumerate(names)]
    with open(folder / "m.gguf", "wb") as file:
        file.writelines([b"GGUF", struct.pack("<IQQ", 3, len(table), len(entries)), *entries, *table])
        file.truncate((file.tell() + 31) // 32 * 32 + spacing * (len(table) - 1) + 32)


def pytorch(folder: Path, value: object) -> None:
    with zipfile.ZipFile(folder / "m.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m/data.pkl", pickle.dumps({"k": value}, 2))
        archive.writestr("m/version", "3\n")


def safetensors(folder: Path, metadata: bytes = b"{}", config: bytes = b"{}") -> None:
    header = b'{"__metadata__":%b,"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}' % metadata
    (folder / "model.safetensors").write_bytes(string(header) + b"\1")
    (folder / "config.json").write_bytes(config)


def repeated(item: bytes, size: int) -> bytes:
    """A JSON object of about that size, with one long array."""
    return b'{"k":[%b0]}' % ((item + b",") * (size // (len(item) + 1) - 4))


def long_names(size: int) -> Iterable[bytes]:
    return (b"%05d" % i + b"\1\xff" * 32_000 for i in range(size // 64_005))


def most_names() -> Iterable[bytes]:
    return (b"%032d" % i for i in range(TENSORS))


def most_safetensors(folder: Path) -> None:
    """Each has an unknown type, and a gap before it."""
    entry = b'"%032d":{"dtype":"X","shape":[1,1,1,1],"data_offsets":[%d,%d]}'
    entries = b",".join(entry % (i, 3 * i + 1, 3 * i + 3) for i in range(TENSORS))
    (folder / "model.safetensors").write_bytes(string(b"{%b}" % entries) + bytes(3 * TENSORS))


def strings(count: int, size: int) -> bytes:
    return array(STRING, count, string(b"\1" * (size // count - 8)) * count)


# Each writes a model into a folder.
MAKERS: dict[str, Callable[[Path], None]] = {
    "pt-string": lambda to: pytorch(to, "\1" * TEXT),
    "gguf-string": lambda to: gguf(to, [(b"general.name", STRING, string(b"\1" * TEXT))]),
    "gguf-bytes": lambda to: gguf(to, [(b"general.architecture", STRING, string(b"\xff" * TEXT))]),
    "gguf-short-array": lambda to: gguf(to, [(b"k", ARRAY, strings(1000, TEXT))]),
    "gguf-long-array": lambda to: gguf(to, [(b"k", ARRAY, strings(1025, TEXT))]),
    "gguf-nested-numbers": lambda to: gguf(
        to, [(b"k", ARRAY, array(ARRAY, 1, array(U8, 67_000_000, b"\xff" * 67_000_000)))]
    ),
    "gguf-nested-arrays": lambda to: gguf(to, [(b"k", ARRAY, array(ARRAY, 2_000_000, strings(1, 100) * 2_000_000))]),
    "gguf-keys": lambda to: gguf(to, ((b"%d" % i, STRING, string(b"\1" * 240)) for i in range(1_000_000))),
    "gguf-long-keys": lambda to: gguf(to, ((name, U8, b"\0") for name in long_names(TEXT))),
    "gguf-long-names": lambda to: gguf(to, names=long_names(NAMES)),
    "gguf-most-tensors": lambda to: gguf(to, names=most_names()),
    "gguf-overlapping-unknown-tensors": lambda to: gguf(to, names=most_names(), type_id=999, spacing=0),
    "safetensors-most-tensors": most_safetensors,
    "safetensors-string": lambda to: safetensors(to, b'{"k":"%b"}' % (b"\x7f" * TEXT)),
    "safetensors-object": lambda to: safetensors(to, b'{"k":{"k":"%b"}}' % (b"\x7f" * TEXT)),
    "config-objects": lambda to: safetensors(to, config=repeated(b'{"":0}', 16 << 20)),
    "config-numbers": lambda to: safetensors(to, config=repeated(b"1", 16 << 20)),
}


def experts(folder: Path, layers: int, shards: int) -> None:
    """A checkpoint like DeepSeek V3, whose data is holes: FP8 with scales, 1,536 tensors a layer."""
    weights = [
        f"model.layers.{layer}.mlp.experts.{expert}.{role}_proj.weight"
        for layer in range(layers)
        for expert in range(256)
        for role in ("down", "gate", "up")
    ]
    members = (("", "F8_E4M3", [2048, 7168], 2048 * 7168), ("_scale_inv", "F32", [16, 56], 4 * 16 * 56))
    places = {}
    for shard in range(shards):
        path = folder / f"model-{shard + 1:05}-of-{shards:06}.safetensors"
        header, end = {}, 0
        for weight in weights[shard * len(weights) // shards : (shard + 1) * len(weights) // shards]:
            for suffix, dtype, shape, size in members:
                header[weight + suffix] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
                places[weight + suffix] = path.name
                end += size
        path.write_bytes(string(json.dumps(header).encode()))
        os.truncate(path, path.stat().st_size + end)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    quantization = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    (folder / "config.json").write_text(json.dumps({"model_type": "deepseek_v3", "quantization_config": quantization}))
