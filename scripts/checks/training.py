"""A real model that FSDP has sharded, and large ZeRO checkpoints, against the whole ones."""

import contextlib
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM

from scripts.lib.checkpoints import large_zero
from scripts.lib.models import SMOLLM, download
from scripts.lib.ranks import on_ranks
from scripts.lib.tools import Arg, binary, expect, modelfs, mounted, scratch

RANKS = 3  # which divides few shapes evenly


def save(original: Path, folder: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(original, dtype=torch.bfloat16)
    fully_shard(model, mesh=init_device_mesh("cpu", (RANKS,)))
    state = model.state_dict()
    moments = {"state": {"model.norm.weight": {"exp_avg": torch.ones(3)}}}
    dcp.save({"app": state, "optimizer": moments, "step": 1}, checkpoint_id=folder / "dcp")
    untied = {name: value.clone() for name, value in state.items()}  # safetensors refuses shared memory
    dcp.save(untied, storage_writer=dcp.HuggingFaceStorageWriter(str(folder / "shards"), save_distributed=True))
    (folder / "ranks").mkdir(exist_ok=True)
    torch.save(state, folder / f"ranks/model_world_size_{RANKS}_rank_{dist.get_rank()}.pt")


def sharded_by_fsdp() -> None:
    original = download(SMOLLM)
    with scratch() as folder:
        on_ranks(RANKS, save, original, folder)
        modelfs("pack", original, folder / "want.gguf", "--type", "Q4_K_M")
        want = AutoModelForCausalLM.from_pretrained(original).state_dict()
        for name, edits in {"ranks": [], "shards": [], "dcp": ["--rename", "app.*=*", "--drop", "optimizer.*"]}.items():
            # The original leaves out its tied head, which makes llama.cpp give the embeddings another type.
            with mounted(folder / name, "--config", original, "--drop", "lm_head.weight", *edits) as point:
                got = AutoModelForCausalLM.from_pretrained(point / "hf").state_dict()
                expect(all(got[key].equal(want[key]) for key in want), f"{name}: transformers loads the original")
                digests = [modelfs("hash", file) for file in (point / "model.Q4_K_M.gguf", folder / "want.gguf")]
                expect(digests[0] == digests[1], f"{name}: model.Q4_K_M.gguf has the original's tensors")
        next(folder.glob(f"shards/shard-{RANKS:05}-*")).unlink()
        argv: list[Arg] = [binary(), "hash", folder / "shards", "--config", original]
        refusal = subprocess.run(argv, capture_output=True, text=True, check=False).stderr
        expect(f"shard-{RANKS:05}-*" in refusal, "shards: a lost last rank is refused")


def zero(stage: int) -> None:
    checkpoint = large_zero(stage)
    from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict

    with scratch() as folder, contextlib.redirect_stdout(sys.stderr):
        convert_zero_checkpoint_to_fp32_state_dict(str(checkpoint), str(folder), safe_serialization=True)
        digests = [modelfs("hash", model) for model in (checkpoint, folder)]
    expect(digests[0] == digests[1], f"ZeRO {stage} has the tensors of zero_to_fp32.py")


if __name__ == "__main__":
    sharded_by_fsdp()
    zero(2)
    zero(3)
