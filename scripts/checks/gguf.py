"""A real model, converted and quantized by llama.cpp, reads through the mount as gguf-py reads it."""

import itertools
import re

import numpy as np

from scripts.lib.ggufs import read_tensors
from scripts.lib.models import SMOLLM, real_gguf
from scripts.lib.tools import expect, mounted, run

KINDS = ("Q4_K_M", "Q8_0", "IQ4_XS")


def main() -> None:
    references = {kind: dict(read_tensors(real_gguf(SMOLLM, kind))) for kind in KINDS}
    for kind, reference in references.items():
        with mounted(real_gguf(SMOLLM, kind)) as point:
            wrong = [
                name
                for name, want in reference.items()
                if np.fromfile(point / f"{name}.f32", "<f4").tobytes() != want.tobytes()
                or np.fromfile(point / f"{name}.f16", "<f2").tobytes() != want.astype("<f2").tobytes()
                or not np.array_equal(np.load(point / f"{name}.npy"), want)
                or not np.array_equal(np.load(point / f"{name}.npy", mmap_mode="r")[-1], want[-1])
            ]
            expect(reference and not wrong, f"{kind}: all {len(reference)} tensors equal gguf-py's {wrong or ''}")

    for a, b in itertools.combinations(KINDS, 2):
        differ = {name for name, values in references[a].items() if values.tobytes() != references[b][name].tobytes()}
        with mounted(real_gguf(SMOLLM, a)) as left, mounted(real_gguf(SMOLLM, b)) as right:
            report = run("diff", "-rq", left, right, statuses=(1,))
        named = set(re.findall(r"/([^/]+)\.f32 differ$", report, re.MULTILINE))
        exact = named == differ and "Only in" not in report
        expect(exact, f"diff -rq names the {len(differ)} of {len(references[a])} tensors that differ in {a} and {b}")


main()
