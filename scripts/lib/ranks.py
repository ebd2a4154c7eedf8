"""Runs a function on several ranks of the CPU, joined by gloo on loopback, and makes DeepSpeed importable."""

import os
import socket
import sys
import warnings
from collections.abc import Callable
from typing import Any

from scripts.lib.oracles import installed

# DeepSpeed, and what it imports beyond requirements.txt.
DEEPSPEED = [
    "deepspeed==0.20.4",
    "einops==0.8.2",
    "hjson==3.1.0",
    "msgpack==1.2.4",
    "py-cpuinfo==9.0.0",
    "pydantic==2.14.4",
    "pydantic_core==2.50.5",
    "annotated-types",
    "typing-inspection",
]


def use_deepspeed() -> None:
    """Lets this process, and the ranks that it starts, import DeepSpeed. Nothing of it is compiled."""
    os.environ |= {"DS_ACCELERATOR": "cpu", "DS_BUILD_OPS": "0", "TORCHDYNAMO_DISABLE": "1"}
    folder = str(installed(" ".join(DEEPSPEED), "--no-build-isolation", *DEEPSPEED))
    if folder not in sys.path:
        sys.path.append(folder)


def enter(rank: int, ranks: int, port: int, work: Callable[..., object], args: tuple[Any, ...]) -> None:
    import torch
    import torch.distributed as dist

    os.dup2(2, 1)  # banners must not end up in a report
    warnings.simplefilter("ignore")
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks), "LOCAL_SIZE": str(ranks)}
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    work(*args)
    dist.barrier()
    dist.destroy_process_group()


def on_ranks(ranks: int, work: Callable[..., object], *args: Any) -> None:
    from torch.multiprocessing.spawn import spawn

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    spawn(enter, (ranks, port, work, args), ranks)


def zero_engine(model: Any, groups: list[dict[str, Any]], stage: int, adam: bool = False, **settings: Any) -> Any:
    """A DeepSpeed engine that trains in BF16, on one of the ranks."""
    import deepspeed
    import torch

    # This extension only speeds up the ranks of one machine, and would need a compiler.
    vars(sys.modules["deepspeed.comm.torch"])["build_shm_op"] = lambda: None
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1 << 20, **settings},
    }
    optimizer = (torch.optim.AdamW if adam else torch.optim.SGD)(groups, lr=0.01)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config, dist_init_required=True)[0]
