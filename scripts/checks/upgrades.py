"""Runs the recipe "A better mix" of docs/recipes.md on SmolLM2. Its weighted errors must be NumPy's,
and its mix must diverge less than one of the same size that is chosen by relative L2."""

import math
import os
import re
from pathlib import Path

import gguf
import numpy as np

from scripts.checks.analysis import ours
from scripts.lib.calibration import smollm_divergence, smollm_imatrix
from scripts.lib.models import SMOLLM, real_gguf
from scripts.lib.tools import ROOT, binary, expect, modelfs, run, scratch


def recipe() -> str:
    (commands,) = re.findall(r"## A better mix.*?```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    return str(commands)


def follow(commands: str, folder: Path) -> Path:
    """Runs the commands in a new folder, and returns the mix that they write."""
    folder.mkdir()
    (folder / "model.gguf").symlink_to(real_gguf(SMOLLM, "f16"))
    (folder / "imatrix.gguf").symlink_to(smollm_imatrix())
    path = f"PATH={binary().parent}:{os.environ['PATH']}"
    try:
        for command in commands.replace("\\\n", "").splitlines():
            run("env", "-C", folder, path, "bash", "-c", command, statuses=(1,) if " diff " in command else (0,))
    finally:
        if (folder / "m").is_mount():
            modelfs("umount", "--lazy", folder / "m")
    return folder / "mix.gguf"


def check_figures(mix: Path) -> None:
    paths = (real_gguf(SMOLLM, "f16"), mix, smollm_imatrix())
    original, quantized, imatrix = ({t.name: t for t in gguf.GGUFReader(path).tensors} for path in paths)
    worst = 0.0
    rows = ours("diff", *paths[:2], "--imatrix", paths[2])
    for name, t in quantized.items():
        a = original[name].data.astype(np.float64)
        b = gguf.dequantize(t.data, t.tensor_type)
        q = np.ones(1)
        if f"{name}.counts" in imatrix:
            q = imatrix[f"{name}.in_sum2"].data.ravel() / imatrix[f"{name}.counts"].data.ravel()
        want = math.sqrt((q * (a - b) ** 2).sum() / (q * a**2).sum())
        worst = max(worst, abs(rows[name]["weighted_rel_l2"] - want) / (want or 1))
    expect(worst < 1e-9, f"the weighted errors of {len(quantized)} tensors are within {worst:.1e} of NumPy's")
    expect(all(rows[name]["bytes"] == t.n_bytes for name, t in quantized.items()), "the bytes are gguf-py's")


def main() -> None:
    with scratch() as work:
        weighted = follow(recipe(), work / "weighted")
        plain = follow(recipe().replace("--names", "--sort rel_l2 --names"), work / "plain")
        base = work / "base.gguf"
        modelfs("pack", real_gguf(SMOLLM, "f16"), base, "--type", "Q4_K_M", "--imatrix", smollm_imatrix())
        check_figures(base)

        measured = {mix: smollm_divergence(mix) for mix in (base, plain, weighted)}
        for label, mix in (("Q4_K_M", base), ("upgraded by rel_l2", plain), ("upgraded by the recipe", weighted)):
            mean, error = measured[mix]
            print(f"{label}: {mix.stat().st_size:,} bytes, KL divergence {mean:.4f} ± {error:.4f}")
        expect(abs(weighted.stat().st_size / plain.stat().st_size - 1) < 0.001, "the two sizes are within 0.1%")
        (low, low_error), (high, high_error) = measured[weighted], measured[plain]
        expect(low + 2 * math.hypot(low_error, high_error) < high, "the recipe's is lower by two standard errors")


if __name__ == "__main__":
    main()
