"""Checks what diff and verify say of whole real models: an ONNX export, a conversion, a resized
vocabulary, and GGUF files that llama.cpp does or does not load."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import torch
import transformers
from onnx import numpy_helper

from scripts.lib import models
from scripts.lib.tools import LLAMA, Arg, expect, modelfs, scratch

BROKEN = (
    ("--drop", "blk.29.*"),
    ("--drop", "blk.3.ffn_up.weight"),
    ("--set", "llama.block_count=29"),
    ("--set", "llama.attention.head_count_kv=9"),
    ("--unset", "llama.context_length"),
    ("--unset", "tokenizer.ggml.tokens"),
)
SOUND = (("--set", "general.name=Other"), ("--layers", "0-9,5-9"), ("--unset", "llama.vocab_size"))


def diff(*args: Arg) -> Any:
    return json.loads(modelfs("diff", "--json", *args, statuses=(0, 1)))


def named(result: Any, status: str) -> set[str]:
    return {name for name, row in result["tensors"].items() if row["status"] == status}


def check_export(folder: Path) -> None:
    original = models.download("sentence-transformers/all-MiniLM-L6-v2") / "model.safetensors"
    exports = models.download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "onnx/model_quantized.onnx") / "onnx"
    names, pooler = set(safetensors.numpy.load_file(original)), {"pooler.dense.weight", "pooler.dense.bias"}
    result = diff(original, exports / "model.onnx")
    expect(set(result["tensors"]) == names and named(result, "same") == names - pooler, "MiniLM's export is the same")
    expect(named(result, "only_a") == pooler, "but for the pooler, which it lacks")

    model = onnx.load(exports / "model.onnx")
    weights = [t for t in model.graph.initializer if t.name.startswith("onnx::MatMul")]
    query, key = weights[0], weights[1]
    query.raw_data, key.raw_data = key.raw_data, query.raw_data
    weights[2].raw_data = numpy_helper.to_array(weights[2]).T.tobytes()
    onnx.save(model, folder / "wrong.onnx")
    wrong = {f"encoder.layer.0.attention.self.{role}.weight" for role in ("query", "key", "value")}
    found = named(diff(original, folder / "wrong.onnx"), "changed")
    expect(len(weights) == 36 and found == wrong, "of its 36 matrices, two swapped and one transposed are found")

    result = diff(original, exports / "model_quantized.onnx")
    errors = [result["tensors"][name]["rel_l2"] for name in named(result, "changed")]
    expect(set(result["tensors"]) == names and len(errors) == 39 and max(errors) < 0.2, "its int8 export pairs too")


def check_conversions(folder: Path) -> None:
    for repository in (models.SMOLLM, models.GPT2):
        result = diff(models.download(repository), models.real_gguf(repository, "f16"), "--tolerance", "1e-3")
        expect(not result["differs"] and "agree" in result["notes"][-1], f"{repository} agrees with its conversion")
    wrong = folder / "wrong.gguf"
    modelfs("pack", models.real_gguf(models.SMOLLM, "f16"), wrong, "--set", "llama.rope.freq_base=10000")
    result = diff(models.download(models.SMOLLM), wrong, "--tolerance", "1e-3")
    expect(result["differs"] and list(result["metadata"]) == ["llama.rope.freq_base"], "a wrong rope base fails")


def check_resized(folder: Path) -> None:
    original, tuned = models.download(models.SMOLLM), folder / "tuned"
    model = transformers.AutoModelForCausalLM.from_pretrained(original, dtype=torch.bfloat16)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(original)
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(tuned)
    model.save_pretrained(tuned)
    expect("<new>" in modelfs("verify", tuned, statuses=(1,)), "a token without an embedding fails verify")

    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    rows = sorted(np.random.default_rng(0).choice(49152, 40, replace=False).tolist())
    model.get_input_embeddings().weight.data[rows, 5] += 1
    model.save_pretrained(tuned)
    expect("fit the family" in modelfs("verify", tuned), "after resizing it passes")
    result = diff(original, tuned, "--axis", "0")
    ranges = result["tensors"]["model.embed_tokens.weight"]["shared_rows"]["along_axis"]["ranges"]
    expect([row for ends in ranges for row in range(*ends)] == rows, "the changed rows of its embeddings are named")
    keys = {
        key
        for key in result["metadata"]
        if key.startswith("config.") and result["metadata"][key]["status"] == "changed"
    }
    expect(keys == {"config.vocab_size"}, f"of config.json, saved by a later transformers, only {keys} has changed")
    expect("added from [49152]" in result["metadata"]["tokenizer.tokens"]["summary"], "the new token is shown")
    shutil.rmtree(tuned)


def check_loading(folder: Path) -> None:
    path = folder / "edited.gguf"
    for edit in BROKEN + SOUND:
        modelfs("pack", models.real_gguf(models.SMOLLM, "Q4_K_M"), path, "--force", *edit)
        loads = (
            subprocess.run([LLAMA / "bin/llama-simple", "-m", path, "-n", "1", "a"], capture_output=True).returncode
            == 0
        )
        passes = json.loads(modelfs("verify", "--json", path, statuses=(0, 1)))["ok"]
        expect(passes == loads == (edit in SOUND), f"verify and llama.cpp agree after {' '.join(edit)}")


def main() -> None:
    with scratch() as folder:
        for check in (check_export, check_conversions, check_resized, check_loading):
            check(folder)


main()
