"""A Q4_K_M model of 1.2 G weights and 128,256 tokens"""

import os
import subprocess
from pathlib import Path

import gguf

from scripts.lib import libggml
from scripts.lib.models import SMOLLM, large_q4_k_m, real_gguf
from scripts.lib.timing import (
    MIB,
    Report,
    against_null,
    anonymous_mib,
    daemon_pid,
    fromfile,
    in_pieces,
    mount_time,
    race,
    tensor_files,
    timed,
)
from scripts.lib.tools import binary, go_program, mounted


def gguf_py_time(reader: gguf.GGUFReader) -> float:
    def dequantize() -> None:
        for tensor in reader.tensors:
            gguf.dequantize(tensor.data, tensor.tensor_type)

    return timed(dequantize)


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
    ours = against_null(report, "`np.fromfile` of every tensor", [model], 0.8, reader=fromfile)
    report.ratio("the same", ours, "gguf-py `dequantize`", peer, 5, size)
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
    ours = against_null(report, "SmolLM2-135M: `np.fromfile` of every tensor", [small], 0.8, reader=fromfile)
    reader = gguf.GGUFReader(small)
    size = 4 * sum(int(tensor.n_elements) for tensor in reader.tensors)
    report.ratio("the same", ours, "gguf-py `dequantize`", min(gguf_py_time(reader) for _ in range(3)), 2, size)
