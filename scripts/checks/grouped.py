"""Checks quantized forms of a real model: each library's own bits, errors of the expected size, and hf/."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from scripts.lib import models
from scripts.lib import quantizers as q
from scripts.lib.oracles import oracles
from scripts.lib.tools import expect, modelfs, mounted, scratch

# The model's rows are not multiples of 128.
GROUP_SIZE = 64
# The relative error of a weight. Rounding to three bits of mantissa gives 2.7%. Sixteen levels over
# a few dozen normal values give about 10%; outliers make it more.
FP8_ERROR, FOUR_BIT_ERROR = (0.02, 0.03), (0.07, 0.16)


def scheme_names() -> list[str]:
    return list(q.in_common_use(GROUP_SIZE))


def quantize(name: str, original: Path, folder: Path) -> None:
    """Writes the model with its linear layers quantized, in two shards that split every weight's members."""
    torch.manual_seed(0)
    scheme = q.in_common_use(GROUP_SIZE)[name]
    shards: list[q.Members] = [{}, {}]
    for key, weight in safetensors.torch.load_file(original / "model.safetensors").items():
        members = scheme.quantize(weight) if key.endswith("_proj.weight") else {"weight": weight}
        for i, (role, member) in enumerate(members.items()):
            shards[i % 2][key.removesuffix("weight") + role] = member
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors", "onnx"))
    config = json.loads((original / "config.json").read_text()) | scheme.config
    weight_map: dict[str, str] = {}
    for i, shard in enumerate(shards):
        file = f"model-{i + 1:05}-of-00002.safetensors"
        q.save(folder, shard, config, file)
        weight_map |= dict.fromkeys(shard, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


def weights_unlike_the_librarys(name: str, folder: Path, point: Path, keys: list[str]) -> list[str]:
    scheme, stored = q.in_common_use(GROUP_SIZE)[name], q.load(folder)
    unlike = []
    for key in keys:
        want = scheme.dequantize(q.members_of(stored, key.removesuffix(".weight"))).contiguous().numpy()
        got = np.load(point / f"{key}.npy")
        if got.shape != want.shape or got.tobytes() != want.tobytes():
            unlike.append(key)
    return unlike


def check_diff(name: str, original: Path, folder: Path) -> list[str]:
    """Returns the names of the quantized weights."""
    tensors = json.loads(modelfs("diff", "--json", original, folder, statuses=(1,)))["tensors"]
    errors = {key: row["rel_l2"] for key, row in tensors.items() if row["status"] == "changed"}
    with safetensors.safe_open(original / "model.safetensors", "pt") as file:
        want = {key: "changed" if key.endswith("_proj.weight") else "same" for key in list(file.keys())}
    expect({key: row["status"] for key, row in tensors.items()} == want, f"{name}: diff pairs all {len(want)} weights")
    least, most = FP8_ERROR if name.startswith("FP8") else FOUR_BIT_ERROR
    lowest, highest = min(errors.values()), max(errors.values())
    expect(
        least < lowest and highest < most,
        f"{name}: the {len(errors)} quantized ones are off by {lowest:.1%} to {highest:.1%}",
    )
    return list(errors)


def answer(folder: Path) -> tuple[Any, str]:
    """The logits for a question, and the answer to it."""
    import transformers

    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    expect(not any(report.values()), "transformers loads the model with no weight missing or unexpected")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    with torch.no_grad():
        logits, tokens = model(**prompt).logits, model.generate(**prompt, max_new_tokens=12, do_sample=False)
    return logits, tokenizer.decode(tokens[0, logits.shape[1] :])


def check_hf(name: str, point: Path, original_logits: Any) -> None:
    logits, text = answer(point / "hf")
    alike = float(torch.cosine_similarity(logits.flatten(), original_logits.flatten(), 0))
    expect(
        "Paris" in text and 0.99 < alike < 1, f"{name}: hf/ answers {text!r}; its logits have a cosine of {alike:.4f}"
    )


def main() -> None:
    original = models.download(models.SMOLLM)
    original_logits, _ = answer(original)
    with oracles() as worker:
        for name in worker.submit(scheme_names).result():
            with scratch() as work:
                folder = work / "model"
                worker.submit(quantize, name, original, folder).result()
                keys = check_diff(name, original, folder)
                with mounted(folder / "model.safetensors.index.json") as point:
                    unlike = worker.submit(weights_unlike_the_librarys, name, folder, point, keys).result()
                    expect(not unlike, f"{name}: every value has the library's bits {unlike[:3] or ''}")
                    if name.startswith("FP8"):
                        check_hf(name, point, original_logits)


if __name__ == "__main__":
    main()
