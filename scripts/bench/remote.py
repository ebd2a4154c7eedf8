"""Models on a Hub that is 30 ms away, at 40 MB/s a connection, simulated on loopback."""

import contextlib
import json
import math
import mmap
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy

from scripts.lib.models import cached, large_q4_k_m
from scripts.lib.timing import (
    MIB,
    Report,
    anonymous_mib,
    command,
    daemon_pid,
    in_pieces,
    peak_anonymous_mib,
    race,
    tensor_files,
    timed,
)
from scripts.lib.tools import Arg, binary, go_program, modelfs, mounted, released_binary, scratch
from scripts.lib.tools import run as run_program

MOST_MIB = 160
SNAPSHOT_DOWNLOAD = """
import sys, time
from huggingface_hub import snapshot_download
start = time.perf_counter()
snapshot_download(sys.argv[1])
print(time.perf_counter() - start)
"""


def checkpoint(name: str, shapes: dict[str, tuple[int, ...]], shards: int) -> Path:
    """Random weights in shards of about one size, with their index."""

    def make(folder: Path) -> None:
        folder.mkdir()
        rng, total, done = np.random.default_rng(0), sum(map(math.prod, shapes.values())), 0
        places = {}
        for tensor, shape in shapes.items():
            places[tensor] = f"model-{done * shards // total + 1:05}-of-{shards:05}.safetensors"
            done += math.prod(shape)
        for file in set(places.values()):
            held = {tensor: shapes[tensor] for tensor, place in places.items() if place == file}
            arrays = {tensor: rng.random(shape, np.float32).astype("f2") for tensor, shape in held.items()}
            safetensors.numpy.save_file(arrays, folder / file)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}, sort_keys=True))
        (folder / "config.json").write_text("{}")

    return cached(name, make)


def llama_shapes(layers: int, width: int, hidden: int, vocabulary: int) -> dict[str, tuple[int, ...]]:
    layer = {
        "input_layernorm": (width,),
        **{f"self_attn.{role}_proj": (width // (4 if role in "kv" else 1), width) for role in "qkvo"},
        "post_attention_layernorm": (width,),
        **{f"mlp.{role}_proj": (hidden, width) for role in ("gate", "up", "down")},
    }
    shapes = {f"model.layers.{i}.{role}.weight": shape for i in range(layers) for role, shape in layer.items()}
    return {"model.embed_tokens.weight": (vocabulary, width), **shapes}


@dataclass
class Hub:
    server: subprocess.Popen[str]
    caches: Path

    def sent(self) -> int:
        """The bytes of files that were asked for since the last call."""
        assert self.server.stdin and self.server.stdout
        print(file=self.server.stdin, flush=True)
        return int(self.server.stdout.readline().split()[0])

    def forget(self) -> None:
        shutil.rmtree(self.caches, ignore_errors=True)
        self.sent()

    def cold(self, contender: Callable[[], float]) -> Callable[[], float]:
        def from_nothing() -> float:
            self.forget()
            return contender()

        return from_nothing


@contextlib.contextmanager
def slow_hub(work: Path, *folders: Path) -> Iterator[Hub]:
    argv = [go_program("scripts/bench/slowhub"), *folders]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        binary()  # with the user's own build cache
        others = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        settings = {"HF_ENDPOINT": server.stdout.readline().strip(), "XDG_CACHE_HOME": str(work / "caches")}
        with mock.patch.dict(os.environ, others | settings, clear=True):
            yield Hub(server, work / "caches")


def url_of(folder: Path) -> str:
    return f"hf://bench/{folder.name}"


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def one_connection(model: Path) -> float:
    """The seconds that curl takes for a byte."""
    size = 80_000_000
    url = f"{os.environ['HF_ENDPOINT']}/bench/{model.parent.name}/resolve/main/{model.name}"
    return command("curl", "-fsSL", "-r", f"0-{size - 1}", "-o", os.devnull, url)() / size


def whole_read(report: Report, hub: Hub, what: str, folder: Path, byte_time: float) -> None:
    url, size = url_of(folder), size_of(folder)
    (ours,) = race(hub.cold(command(binary(), "hash", url)), rounds=2)
    report.ratio(f"hash of {what}", ours, "one connection", byte_time * size, 6, size)
    report.limit("... fetches", hub.sent() / size, "times the files", 1.02)
    modelfs("hash", url)
    report.limit("... and a second time", hub.sent(), "bytes", 1)
    if folder.name != "remote-gguf":  # which would take it 20 s, on one connection
        hub.forget()
        theirs = float(run_program(sys.executable, "-c", SNAPSHOT_DOWNLOAD, url.removeprefix("hf://")))
        report.ratio(f"hash of {what}", ours, "snapshot_download", theirs, 2, size)


def one_tensor(report: Report, hub: Hub, folder: Path) -> None:
    hub.forget()
    with mounted(f"{url_of(folder)}/m.gguf") as point:
        extras = []
        for name in (
            "token_embd",
            "blk.3.ffn_up",
            "blk.7.attn_k",
            "blk.9.attn_norm",
            "blk.12.ffn_down",
            "blk.5.attn_q",
        ):
            hub.sent()
            in_pieces(MIB)([point / f"{name}.weight.f32"])
            extras.append(hub.sent() - (point / f"{name}.weight.raw").stat().st_size)
    report.limit("one tensor through the mount, beyond its stored bytes (most of six)", max(extras) / MIB, "MiB", 4)


def fault_in(path: Path, threads: int = 8) -> None:
    """Each thread touches each page of its share of a mapping. NumPy lets go of the interpreter's lock meanwhile."""
    with open(path, "rb") as file, ThreadPoolExecutor(threads) as pool:
        mapping = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), np.uint8)
        list(pool.map(np.sum, np.array_split(mapping[:: mmap.PAGESIZE], threads)))


def through_the_mount(report: Report, hub: Hub, folder: Path, byte_time: float) -> None:
    size, memory = size_of(folder), []

    def reading(read: Callable[[Path], object]) -> Callable[[], float]:
        def contender() -> float:
            with mounted("--view", "raw", f"{url_of(folder)}/m.gguf") as point:
                seconds = timed(lambda: read(point))
                memory.append(anonymous_mib(daemon_pid(point)))
            return seconds

        return hub.cold(contender)

    by_name = reading(lambda point: in_pieces(MIB)([point / name for name in tensor_files(point)]))()
    report.ratio("every tensor through the mount, by name", by_name, "one connection", byte_time * size, 6, size)
    report.limit("... fetches", hub.sent() / size, "times the file", 1.02)
    read = reading(lambda point: in_pieces(MIB)([point / "model.gguf"]))()
    mapped = reading(lambda point: fault_in(point / "model.gguf"))()
    report.ratio("model.gguf mapped, faults on 8 threads", mapped, "read", read, 0.5, size)
    report.limit("anonymous memory of the daemon", max(memory), "MiB", MOST_MIB)


def packing(report: Report, hub: Hub, folder: Path, out: Path) -> None:
    argv: list[Arg] = [binary(), "pack", "--force", f"{url_of(folder)}/m.gguf", out]
    hub.forget()
    with mock.patch.dict(os.environ, {"MODELFS_CACHE_SIZE": "0"}):
        report.limit("anonymous memory of pack, without a cache", peak_anonymous_mib(*argv), "MiB", MOST_MIB)
        report.limit("... fetches", hub.sent() / size_of(folder), "times the file", 1.02)
        report.limit("anonymous memory of hash", peak_anonymous_mib(binary(), "hash", argv[3]), "MiB", MOST_MIB)


def link_large_model(folder: Path) -> None:
    folder.mkdir()
    os.link(large_q4_k_m(), folder / "m.gguf")


def start_up(report: Report) -> None:
    model = Path("formats/gguf/testdata/tiny-llama.gguf")
    ours, theirs = race(command(binary(), "ls", model), command(released_binary(), "ls", model), rounds=300)
    report.ratio("ls of a small local file", ours, "the released modelfs", theirs, 1)


def run(report: Report) -> None:
    names = (f"model.layers.{i // 1536}.mlp.experts.{i % 1536}.weight" for i in range(91_200))
    experts: dict[str, tuple[int, ...]] = dict.fromkeys(names, (16, 32))
    many = checkpoint("remote-160-shards", experts, 160)
    small = checkpoint("remote-small", llama_shapes(30, 576, 1536, 49_152), 1)
    sharded = checkpoint("remote-8-shards", llama_shapes(14, 2048, 5632, 32_000), 8)
    gguf = cached("remote-gguf", link_large_model)
    start_up(report)
    with scratch() as work, slow_hub(work, many, small, sharded, gguf) as hub:
        (listing,) = race(hub.cold(command(binary(), "ls", url_of(many))), rounds=2)
        report.limit("ls of 160 shards with 91,200 tensors", listing, "s", 2)
        byte_time = one_connection(gguf / "m.gguf")
        one_tensor(report, hub, gguf)
        whole_read(report, hub, "a GGUF of 1 B weights", gguf, byte_time)
        whole_read(report, hub, "one file of 135 M weights", small, byte_time)
        whole_read(report, hub, "8 shards of 680 M weights", sharded, byte_time)
        through_the_mount(report, hub, gguf, byte_time)
        packing(report, hub, gguf, work / "out.gguf")
