"""llama.cpp, safetensors and PyTorch accept what modelfs writes of a real model, straight from the mount."""

import filecmp
import shutil
from pathlib import Path

import gguf
import numpy as np
import safetensors
import safetensors.torch

from scripts.lib.ggufs import read_tensors
from scripts.lib.models import SMOLLM, download, real_gguf
from scripts.lib.tools import expect, llama, modelfs, mounted, run, scratch

PROMPT = "The capital of France is"
TEMPLATE = "{% for m in messages %}Q, a=b: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}A:{% endif %}"


def same(a: Path, b: Path) -> bool:
    return filecmp.cmp(a, b, shallow=False)


def generate(model: Path, *options: str) -> str:
    return llama("llama-completion", "-m", model, "-p", PROMPT, "-n", "12", "-c", "256", "--temp", "0", *options)


def continuation(model: Path) -> str:
    return generate(model, "-no-cnv").strip()


def round_trips(model: Path, folder: Path) -> None:
    with mounted("--view", "raw", model) as point:
        expect(same(point / "model.gguf", model), f"model.gguf of {model.name} is its source, byte for byte")
        run("cp", "-r", point, folder / "copy")
    modelfs("pack", folder / "copy", folder / "again.gguf", "--force")
    expect(same(folder / "again.gguf", model), "so is cp -r of the raw view, packed")
    shutil.rmtree(folder / "copy")


def split_in_three(model: Path, folder: Path) -> Path:
    llama("llama-gguf-split", "--split-max-tensors", "100", model, folder / "split")
    shard = folder / "split-00001-of-00003.gguf"
    with mounted(shard) as point:
        expect(same(point / "model.gguf", model), "model.gguf of three shards is the file that was split")
        text = continuation(point / "model.gguf")
    expect("Paris" in text and text == continuation(model), f"llama.cpp generates from it: {text!r}")
    return shard


def edited(shard: Path, model: Path, finer: Path, folder: Path) -> None:
    (folder / "chat.jinja").write_text(TEMPLATE)
    edits = ("--set", f"tokenizer.chat_template=@{folder}/chat.jinja", "--take", f"blk.3.*={finer}")
    with mounted(*edits, shard) as point:
        view = point / "model.gguf"
        chat = generate(view, "--jinja", "-cnv", "-st")
        expect(f"Q, a=b: {PROMPT}" in chat, f"llama.cpp chats with the changed template: {chat.strip()!r}")
        expect("Paris" in continuation(view), "and generates with a layer from another quantization")

        base, other, mixed = ({t.name: t for t in gguf.GGUFReader(path).tensors} for path in (model, finer, view))
        wanted = {name: (other if name.startswith("blk.3.") else base)[name] for name in base}
        exact = list(mixed) == list(base) and all(
            t.tensor_type == wanted[name].tensor_type and t.data.tobytes() == wanted[name].data.tobytes()
            for name, t in mixed.items()
        )
        expect(exact, "gguf-py finds that layer's stored bytes in place, and the rest unchanged")

        llama("llama-quantize", "--allow-requantize", view, folder / "requantized.gguf", "Q8_0")
        expect("Paris" in continuation(folder / "requantized.gguf"), "llama-quantize accepts it")
        modelfs("pack", *edits, shard, folder / "edited.gguf")
        expect(same(folder / "edited.gguf", view), "pack writes the same bytes")


def converted(model: Path, folder: Path) -> None:
    for kind, file_type in (("f16", gguf.LlamaFileType.MOSTLY_F16), ("bf16", gguf.LlamaFileType.MOSTLY_BF16)):
        out = folder / "converted.gguf"
        modelfs("pack", model, out, "--type", kind, "--force")
        labelled = int(modelfs("info", out, "--get", "general.file_type")) == file_type
        expect(labelled and "Paris" in continuation(out), f"llama.cpp runs pack --type {kind}, labelled as such")


def arrays_taken_in(model: Path, folder: Path) -> None:
    names = ("output_norm.weight", "blk.0.attn_norm.weight", "blk.0.attn_q.weight", "blk.1.ffn_down.weight")
    originals = {name: values for name, values in read_tensors(model) if name in names}
    arrays, copy, out = folder / "arrays", folder / "edited-copy", folder / "taken.gguf"
    arrays.mkdir()
    with mounted("--view", "raw", model) as point:
        run("cp", "-r", point, copy)
    for name in names:
        (copy / f"{name}.raw").unlink()
    for dtype in ("float64", "float16"):
        for name, values in originals.items():
            np.save(arrays / f"{name}.npy", values.astype(dtype))
            np.save(copy / f"{name}.npy", values.astype(dtype))
        modelfs("pack", model, out, "--take", f"*={arrays}", "--force")
        expect("Paris" in continuation(out), f"llama.cpp runs a model that has taken {dtype} arrays")
        modelfs("pack", copy, folder / "copy.gguf", "--force")
        expect(same(folder / "copy.gguf", out), "a copied directory with those arrays packs to the same bytes")


def keys_set(model: Path, folder: Path) -> None:
    out = folder / "keys.gguf"
    settings = ("general.alignment=64", "llama.rope.scaling.factor=1", "tokenizer.ggml.tokens[3]=<tool>")
    modelfs("pack", model, out, "--force", *(f"--set={setting}" for setting in settings))
    expect("Paris" in continuation(out), "llama.cpp runs with another alignment, and a whole number for a float key")
    ids = llama("llama-tokenize", "-m", out, "-p", "<tool>", "--ids", "--log-disable")
    expect(ids.strip() == "[3]", "and knows a token that was set by its index")


def as_safetensors(model: Path, folder: Path) -> None:
    reference = dict(read_tensors(model))
    with mounted(model) as point:
        with safetensors.safe_open(point / "model.safetensors", "np") as file:
            exact = set(file.keys()) == set(reference) and all(
                file.get_tensor(name).tobytes() == want.tobytes() for name, want in reference.items()
            )
        expect(exact, f"safe_open reads gguf-py's {len(reference)} tensors from model.safetensors")
        for name, dtype in (("model.safetensors", "f4"), ("model.f16.safetensors", "f2")):
            loaded = safetensors.torch.load_file(point / name)
            exact = all(np.array_equal(loaded[key].numpy(), want.astype(dtype)) for key, want in reference.items())
            expect(exact, f"PyTorch loads them from {name}")

    original = download(SMOLLM) / "model.safetensors"
    modelfs("pack", original, folder / "again.safetensors")
    expect(same(folder / "again.safetensors", original), "a published safetensors file packs to itself")


def main() -> None:
    model, finer = real_gguf(SMOLLM, "Q4_K_M"), real_gguf(SMOLLM, "Q8_0")
    with scratch() as folder:
        for each in (model, finer, real_gguf(SMOLLM, "f16")):
            round_trips(each, folder)
        edited(split_in_three(model, folder), model, finer, folder)
        converted(model, folder)
        arrays_taken_in(model, folder)
        keys_set(model, folder)
        as_safetensors(model, folder)


main()
