"""Training checkpoints for the benchmark: large ones from four ranks, and light ones from 1,024."""

import io
import math
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import metadata
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from scripts.lib.models import cached
from scripts.lib.ranks import on_ranks, use_deepspeed, zero_engine

RANKS, MANY_RANKS = 4, 1024
MATRICES, WIDTH = 32, 4096  # 537 M weights


def save_dtensors(folder: Path, axis: int, as_dcp: bool) -> None:
    mesh = init_device_mesh("cpu", (RANKS,))
    shape = [WIDTH, WIDTH]
    shape[axis] //= RANKS
    torch.manual_seed(dist.get_rank())
    state = {
        f"layers.{i}.weight": DTensor.from_local(torch.randn(shape, dtype=torch.bfloat16), mesh, [Shard(axis)])
        for i in range(MATRICES)
    }
    if as_dcp:
        dcp.save(state, checkpoint_id=folder)
    else:
        folder.mkdir(exist_ok=True)
        torch.save(state, folder / f"model_world_size_{RANKS}_rank_{dist.get_rank()}.pt")


def large_dtensors(axis: int, as_dcp: bool) -> Path:
    name = f"{'dcp' if as_dcp else 'dtensors'}-axis-{axis}"
    return cached(name, lambda folder: on_ranks(RANKS, save_dtensors, folder, axis, as_dcp))


def save_zero(folder: Path, stage: int) -> None:
    torch.manual_seed(0)
    net = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH, False, dtype=torch.bfloat16) for _ in range(MATRICES)))
    zero_engine(net, [{"params": list(net.parameters())}], stage).save_checkpoint(folder)


def large_zero(stage: int) -> Path:
    use_deepspeed()
    return cached(f"zero-{stage}", lambda folder: on_ranks(RANKS, save_zero, folder, stage))


def llama_shapes() -> dict[str, tuple[int, ...]]:
    """The 291 tensors of Llama 3 8B, with a vocabulary that 1,024 ranks divide evenly."""
    layer = {
        **{f"self_attn.{name}_proj": (4096, 4096) for name in "qo"},
        **{f"self_attn.{name}_proj": (1024, 4096) for name in "kv"},
        **{f"mlp.{name}_proj": (14336, 4096) for name in ("gate", "up")},
        "mlp.down_proj": (4096, 14336),
        **{f"{name}_layernorm": (4096,) for name in ("input", "post_attention")},
    }
    shapes = {f"model.layers.{i}.{name}": shape for i in range(32) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (131072, 4096), "model.norm": (4096,), "lm_head": (131072, 4096)}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def for_every_rank(first: Path, name: Callable[[int], str]) -> None:
    """Ranks whose pieces are all zeros write equal files, so links to one take no room."""
    for rank in range(1, MANY_RANKS):
        os.link(first, first.with_name(name(rank)))


def save_wide_dcp(folder: Path) -> None:
    folder.mkdir()
    records = io.BytesIO()
    entries: dict[str, Any] = {}
    places = {}
    for name, (rows, *rest) in llama_shapes().items():
        sizes, start = [rows // MANY_RANKS, *rest], records.tell()
        torch.save(torch.zeros(sizes, dtype=torch.bfloat16), records)
        chunks = []
        for rank in range(MANY_RANKS):
            offsets = [rank * sizes[0]] + [0] * len(rest)
            chunks.append(metadata.ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes)))
            place = _StorageInfo(sys.intern(f"__{rank}_0.distcp"), start, records.tell() - start)
            places[metadata.MetadataIndex(name, offsets, rank)] = place
        properties = metadata.TensorProperties(torch.bfloat16)
        entries[name] = metadata.TensorStorageMetadata(properties, torch.Size([rows, *rest]), chunks)
    (folder / ".metadata").write_bytes(pickle.dumps(metadata.Metadata(entries, storage_data=places)))
    (folder / "__0_0.distcp").write_bytes(records.getvalue())
    for_every_rank(folder / "__0_0.distcp", "__{}_0.distcp".format)


def save_wide_zero(folder: Path) -> None:
    folder.mkdir()
    shapes = {name: torch.Size(shape) for name, shape in llama_shapes().items()}
    vector = torch.zeros(sum(map(math.prod, shapes.values())) // MANY_RANKS)
    for kind, state in {
        "model": {"module": {}, "buffer_names": [], "param_shapes": [shapes], "shared_params": {}},
        "optim": {
            "optimizer_state_dict": {"zero_stage": 3, "partition_count": MANY_RANKS, "fp32_flat_groups": [vector]}
        },
    }.items():
        name = f"zero_pp_rank_{{}}_mp_rank_00_{kind}_states.pt".format
        torch.save(state, folder / name(0))
        for_every_rank(folder / name(0), name)


def save_wide_dtensors(folder: Path) -> None:
    """These files differ, so the matrices have only four columns."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    folder.mkdir()
    dist.init_process_group("fake", rank=0, world_size=MANY_RANKS, store=FakeStore())
    mesh: Any = init_device_mesh("cpu", (MANY_RANKS,))
    state = {
        name: DTensor.from_local(torch.zeros(rows // MANY_RANKS, *[4] * len(rest)), mesh, [Shard(0)])
        for name, (rows, *rest) in llama_shapes().items()
    }
    for rank in range(MANY_RANKS):
        mesh._coordinate_on_dim = (rank,)
        torch.save(state, folder / f"model_world_size_{MANY_RANKS}_rank_{rank}.pt")
    dist.destroy_process_group()


def wide_checkpoints() -> dict[str, Path]:
    return {
        "DCP": cached("wide-dcp", save_wide_dcp),
        "ZeRO 3": cached("wide-zero", save_wide_zero),
        "DTensor files": cached("wide-dtensors", save_wide_dtensors),
    }
