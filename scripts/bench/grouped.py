"""Grouped weights: two matrices of Llama 3 8B's MLP in each scheme, as f32"""

import functools
from pathlib import Path

from scripts.lib import quantizers as q
from scripts.lib.models import cached
from scripts.lib.oracles import oracles
from scripts.lib.timing import Report, against_null, command, race, timed
from scripts.lib.tools import go_program

SHAPES = {"up_proj": (14336, 4096), "down_proj": (4096, 14336)}
SIZE = sum(4 * rows * columns for rows, columns in SHAPES.values())
EXPERTS = "gpt-oss MXFP4"


@functools.cache
def schemes() -> dict[str, q.Scheme]:
    return q.in_common_use(128) | {EXPERTS: q.gpt_oss()}


def libraries() -> dict[str, str]:
    return {name: scheme.library for name, scheme in schemes().items()}


def checkpoint(name: str) -> Path:
    import torch

    def make(folder: Path) -> None:
        torch.manual_seed(0)
        tensors: q.Members = {}
        for layer, shape in SHAPES.items():
            weight = (torch.randn(shape) / 50).bfloat16()
            members = schemes()[name].quantize(weight.unflatten(0, (8, -1)) if name == EXPERTS else weight)
            tensors |= {f"{layer}.{role}": member for role, member in members.items()}
        q.save(folder, tensors, schemes()[name].config)

    return cached(f"mlp-{name.replace(' ', '-')}", make) / "model.safetensors"


def library_time(name: str) -> float:
    """The library has the members in memory already, and all the cores."""
    stored = {key: member.clone() for key, member in q.load(checkpoint(name).parent).items()}
    return sum(timed(functools.partial(schemes()[name].dequantize, q.members_of(stored, layer))) for layer in SHAPES)


def run(report: Report) -> None:
    with oracles() as worker:

        def compare(name: str, library: str) -> None:
            model = worker.submit(checkpoint, name).result()
            mounted = against_null(report, f"{name}, 1 MiB reads", [model], 0.5)
            direct, theirs = race(
                command(go_program("scripts/bench/readall"), model), lambda: worker.submit(library_time, name).result()
            )
            report.ratio(f"{name}, 1 MiB reads", mounted, library, theirs, 2, SIZE)
            report.ratio(f"{name}, Go API on one core", direct, library, theirs, 2, SIZE)

        for name, library in worker.submit(libraries).result().items():
            compare(name, library)
