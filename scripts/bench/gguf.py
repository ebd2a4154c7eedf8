"""A Q4_K_M model of 1.2 G weights and 128,256 tokens"""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import gguf

from scripts.lib import libggml
from scripts.lib.models import SMOLLM, large_q4_k_m, real_gguf
from scripts.lib.timing import (
    MIB,
    Reader,
    Report,
    against_null,
    anonymous_mib,
    daemon_pid,
    fromfile,
    in_pieces,
    into_warm_memory,
    largest_first,
    mount_time,
    race,
    tensor_files,
    timed,
    touch_fresh_memory,
    warm_memory,
)
from scripts.lib.tools import binary, go_program, mounted

IDLE_SECONDS = 6


def gguf_py_time(reader: gguf.GGUFReader) -> float:
    tensors = sorted(reader.tensors, key=lambda tensor: tensor.n_elements, reverse=True)

    def dequantize() -> None:
        for tensor in tensors:
            gguf.dequantize(tensor.data, tensor.tensor_type)

    warm_memory(8 * int(tensors[0].n_elements))  # it decodes in pieces, then copies those into one array
    return timed(dequantize)


def fromfile_against_null(report: Report, work: str, model: Path) -> float:
    return against_null(report, work, [model], 0.8, reader=fromfile, preparation=into_warm_memory)


def into_idle_memory(report: Report, model: Path, size: int) -> None:
    """What warm_memory keeps out of the other rows."""

    def after_a_pause(reader: Reader) -> float:
        with mounted(model) as point:
            paths = largest_first([point / name for name in tensor_files(point)])
            time.sleep(IDLE_SECONDS)
            return timed(lambda: reader(paths))

    def allocate(paths: Sequence[Path]) -> None:
        for path in paths:
            touch_fresh_memory(path.stat().st_size)

    ours, bare = race(lambda: after_a_pause(fromfile), lambda: after_a_pause(allocate), rounds=2)
    report.ratio(f"the same after {IDLE_SECONDS} s idle", ours, "allocating the arrays alone", bare, 0, size)


def quiet(*argv: str | Path) -> float:
    return timed(lambda: subprocess.run(argv, stdout=subprocess.DEVNULL, check=True))


def evict(path: Path) -> None:
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_share(path: Path) -> float:
    argv = ["fincore", "--bytes", "--noheadings", "--output", "RES", str(path)]
    return min(int(subprocess.check_output(argv)) / path.stat().st_size, 1)


def cold_reads(report: Report, model: Path) -> None:
    def whole_model(cold: bool) -> float:
        if cold:
            evict(model)
        with mounted(model) as point:
            return timed(lambda: in_pieces(MIB)([point / name for name in tensor_files(point)]))

    def cold_cat() -> float:
        evict(model)
        return quiet("cat", model)

    cat, cold, warm = race(cold_cat, lambda: whole_model(True), lambda: whole_model(False))
    report.ratio("cold page cache", cold, "the longer of `cat` of the source and a warm read", max(cat, warm), 1 / 1.2)
    report.limit("share of the source that then is not cached", 100 * (1 - cached_share(model)), "%", 1)


def run(report: Report) -> None:
    model = large_q4_k_m()
    ours, theirs = race(lambda: mount_time(model), lambda: libggml.open_time([model]), rounds=15)
    report.ratio("`modelfs mount` returns", ours, "libggml `gguf_init_from_file`", theirs, 1)

    reader = gguf.GGUFReader(model)
    size = 4 * sum(int(tensor.n_elements) for tensor in reader.tensors)
    peer = min(gguf_py_time(reader) for _ in range(2))
    ours = fromfile_against_null(report, "`np.fromfile` of every tensor", model)
    report.ratio("the same", ours, "gguf-py `dequantize`", peer, 5, size)
    into_idle_memory(report, model, size)
    against_null(report, "1 MiB reads", [model], 0.8)

    peak = 0.0
    with mounted(model) as point:
        names, daemon = tensor_files(point), daemon_pid(point)
        for name in names:
            fromfile([point / name])
            peak = max(peak, anonymous_mib(daemon))
    report.limit("the daemon's anonymous memory", peak, "MiB", 64)

    cat, api = race(
        lambda: quiet(binary(), "cat", model, *names), lambda: quiet(go_program("scripts/bench/readall"), model)
    )
    report.ratio("`modelfs cat` of every tensor", cat, "gguf-py `dequantize`", peer, 2, size)
    report.ratio("Go API, one core", api, "gguf-py `dequantize`", peer, 2, size)
    cold_reads(report, model)

    small = real_gguf(SMOLLM, "Q4_K_M")
    ours = fromfile_against_null(report, "SmolLM2-135M: `np.fromfile` of every tensor", small)
    reader = gguf.GGUFReader(small)
    size = 4 * sum(int(tensor.n_elements) for tensor in reader.tensors)
    report.ratio("the same", ours, "gguf-py `dequantize`", min(gguf_py_time(reader) for _ in range(3)), 2, size)
