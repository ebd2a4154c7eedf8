"""Run by an older PyTorch's own Python: saves checkpoints in the working directory, and NAME.npz with their values."""

import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._tensor import DeviceMesh, Replicate, Shard, distribute_tensor
from torch.multiprocessing.spawn import spawn

RANKS = 2


def note(name: str, tensors: dict[str, Any]) -> None:
    if not dist.is_initialized() or dist.get_rank() == 0:
        np.savez(f"{name}.npz", **{key: value.detach().numpy() for key, value in tensors.items()})


def whole(state: dict[str, Any]) -> dict[str, Any]:
    """Adding zero waits for the collective."""
    return {key: value.redistribute(value.device_mesh, [Replicate()]).to_local() + 0 for key, value in state.items()}


def distributed(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    mesh = DeviceMesh("cpu", list(range(RANKS)))
    state = {name: distribute_tensor(torch.randn(5, 3), mesh, [Shard(axis)]) for axis, name in enumerate("ab")}
    Path("ranks").mkdir(exist_ok=True)
    path = f"ranks/model_world_size_{RANKS}_rank_{rank}.pt"
    torch.save(state, path)
    note("ranks", whole(torch.load(path, weights_only=False)))
    dcp.save_state_dict(state, dcp.FileSystemWriter("dcp"))
    loaded = {key: torch.zeros(5, 3) for key in state}
    dcp.load_state_dict(loaded, dcp.FileSystemReader("dcp"))
    note("dcp", loaded)


def exported() -> None:
    torch.export.save(torch.export.export(torch.nn.Linear(3, 2), (torch.ones(3),)), "exported.pt2")
    note("exported.pt2", torch.export.load("exported.pt2").state_dict)
    with zipfile.ZipFile("exported.pt2") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("exported.pt2", "w") as archive:
        for name, data in members.items():  # the graph names the machine's paths
            archive.writestr(name, b"{}" if name.endswith(("program.json", "/model.json")) else data)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        spawn(distributed, (f"{folder}/store",), RANKS)
    exported()
