"""Writing a model with pack."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from scripts.lib.models import large_q4_k_m
from scripts.lib.timing import Report, command, peak_anonymous_mib, race
from scripts.lib.tools import Arg, binary, scratch

MOST_MIB = 64

# It does not sync, so it does less than pack.
GGUF_PY_TO_F16 = """
import sys, gguf, safetensors.numpy
tensors = gguf.GGUFReader(sys.argv[1]).tensors
arrays = {t.name: gguf.dequantize(t.data, t.tensor_type).astype("f2") for t in tensors}
safetensors.numpy.save_file(arrays, sys.argv[2])
"""


def clear(out: Path) -> None:
    """Keeps one contender from paying for the writing or removal of another's file."""
    out.unlink(missing_ok=True)
    os.sync()


def writer(out: Path, *argv: Arg) -> Callable[[], float]:
    def contender() -> float:
        clear(out)
        return command(*argv)()

    return contender


def run(report: Report) -> None:
    model = large_q4_k_m()
    with scratch() as folder:
        out = folder / "out"
        edit: list[Arg] = [binary(), "pack", model, out, "--format", "gguf", "--set", "general.name=Edited"]
        copy: list[Arg] = ["sh", "-c", 'cp --reflink=never "$0" "$1" && sync "$1"', model, out]
        ours, theirs = race(writer(out, *edit), writer(out, *copy), rounds=5)
        report.ratio("pack with a metadata edit", ours, "cp and sync", theirs, 0.9, model.stat().st_size)

        narrow: list[Arg] = [binary(), "pack", model, out, "--format", "safetensors", "--type", "f16"]
        python: list[Arg] = [sys.executable, "-c", GGUF_PY_TO_F16, model, out]
        ours, theirs = race(writer(out, *narrow), writer(out, *python), rounds=2)
        report.ratio("pack to f16 safetensors", ours, "gguf-py and safetensors", theirs, 3, out.stat().st_size)

        for work, argv in (("with a metadata edit", edit), ("to f16 safetensors", narrow)):
            clear(out)
            report.limit(f"anonymous memory of pack {work}", peak_anonymous_mib(*argv), "MiB", MOST_MIB)
