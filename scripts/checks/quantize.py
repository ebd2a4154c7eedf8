"""Every mix is llama-quantize's file, with and without an imatrix, and llama.cpp runs one from a mount.

llama-quantize takes minutes, so its digests are kept. Arguments choose among the models and mixes.
"""

import hashlib
import sys
from pathlib import Path

from scripts.lib.calibration import smollm_imatrix
from scripts.lib.mixes import MIXES, NEEDS_IMATRIX, random_llama
from scripts.lib.models import SMOLLM, cached, real_gguf
from scripts.lib.tools import Arg, expect, llama, modelfs, mounted, scratch

MODELS = {
    "smollm": lambda: (real_gguf(SMOLLM, "f16"), smollm_imatrix()),
    "dense": lambda: random_llama(16, 256),
    "experts": lambda: random_llama(2, 256, experts=8),
}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def reference(model: Path, mix: str, flags: list[Arg]) -> str:
    def make(out: Path) -> None:
        with scratch() as folder:
            llama("llama-quantize", *flags, model, folder / "out.gguf", mix)
            out.write_text(digest(folder / "out.gguf"))

    inputs = repr([(str(arg), Path(arg).stat().st_mtime_ns) for arg in (model, *flags[1:])])
    return cached(f"llama-quantize/{mix}-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}", make).read_text()


def compare(model: Path, mixes: list[str], flags: list[Arg]) -> None:
    with mounted(*flags, model) as point, scratch() as folder:
        for mix in mixes:
            if mix == NEEDS_IMATRIX and not flags:
                continue
            modelfs("pack", model, folder / "out.gguf", "--force", "--type", mix, *flags)
            same = digest(folder / "out.gguf") == digest(point / f"model.{mix}.gguf") == reference(model, mix, flags)
            expect(same, f"{mix} of {model.name}{' with an imatrix' if flags else ''}, packed and as a view")


def continuation(model: Path) -> str:
    options = ("-n", "12", "-c", "256", "--temp", "0", "-no-cnv")
    return llama("llama-completion", "-m", model, "-p", "The capital of France is", *options).strip()


def main(chosen: list[str]) -> None:
    if unknown := set(chosen) - {*MODELS, *MIXES}:
        raise SystemExit(f"no such model or mix: {', '.join(sorted(unknown))}")
    mixes = [mix for mix in MIXES if mix in chosen] or list(MIXES)
    for name in [name for name in MODELS if name in chosen] or MODELS:
        model, imatrix = MODELS[name]()
        compare(model, mixes, [])
        compare(model, mixes, ["--imatrix", imatrix])
    if not chosen:
        with mounted(real_gguf(SMOLLM, "f16")) as point:
            text = continuation(point / "model.Q4_K_M.gguf")
        same = text == continuation(real_gguf(SMOLLM, "Q4_K_M"))
        expect(same and "Paris" in text, f"llama.cpp generates from the view: {text!r}")


if __name__ == "__main__":
    main(sys.argv[1:])
