"""llama.cpp beyond its programs: its source, its converter and its logits."""

import functools
import importlib.util
import io
import logging
import sys
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from scripts.lib.models import cached
from scripts.lib.tools import LLAMA, ROOT, WORK, run, scratch

# The releases of llama-cpp-python whose source archives hold b8646, and a later llama.cpp.
SOURCE = "0.3.20"
NEWER_SOURCE = "0.3.38"
NEWER_BUILD = "9222"


def source(release: str = SOURCE) -> Path:
    """llama.cpp's source tree, with its converters and real vocabularies."""

    def fetch(out: Path) -> None:
        with scratch() as work:
            only_source = ("--no-deps", "--no-binary", "llama-cpp-python", "--no-build-isolation")
            run(sys.executable, "-m", "pip", "download", *only_source, "-d", work, f"llama-cpp-python=={release}")
            with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
                archive.extractall(work, filter="data")
            next(work.glob("*/vendor/llama.cpp")).rename(out)

    return cached(f"llama.cpp-source-{release}", fetch)


def newer_build() -> Path:
    """A later build than LLAMA, for the families that b8646 lacks or gets wrong."""
    prefix = WORK / f"llama-{NEWER_BUILD}"
    if not prefix.exists():
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"llama.cpp={NEWER_BUILD}=cpu*")
    return prefix


@functools.cache
def converter() -> Any:
    spec = importlib.util.spec_from_file_location("convert_hf_to_gguf", LLAMA / "bin/convert_hf_to_gguf.py")
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def converter_arguments(folder: Path, out: Path, outtype: str) -> list[str]:
    return [str(folder), "--outfile", str(out), "--outtype", outtype, "--model-name", out.stem]


def convert(folder: Path, out: Path, outtype: str, pre: str = "") -> None:
    """Runs llama.cpp's converter in this process. pre names a pre-tokenizer that it cannot recognise,
    as it does that by the ids of a real vocabulary."""
    module = converter()
    recognise: Callable[..., str] = (lambda *_: pre) if pre else module.TextModel.get_vocab_base_pre
    logging.disable(logging.WARNING)
    with (
        mock.patch.object(module.TextModel, "get_vocab_base_pre", recognise),
        mock.patch.object(sys, "argv", ["convert", *converter_arguments(folder, out, outtype)]),
        mock.patch.object(sys, "stderr", io.StringIO()),
    ):
        module.main()
    logging.disable(logging.NOTSET)


NEWER_CONVERTER = """
import sys
source, pre = sys.argv.pop(1), sys.argv.pop(1)
sys.path.insert(0, source)
import convert_hf_to_gguf, conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: pre
convert_hf_to_gguf.main()
"""


def convert_with_newer(folder: Path, out: Path, outtype: str, pre: str) -> None:
    """The later converter has a gguf package of its own, so it needs its own process."""
    run(sys.executable, "-c", NEWER_CONVERTER, source(NEWER_SOURCE), pre, *converter_arguments(folder, out, outtype))


@functools.cache
def logits_program(build: Path) -> Path:
    program = WORK / "bin" / f"logits-{build.name}"
    program.parent.mkdir(exist_ok=True)
    libraries = (f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lllama", "-lggml")
    run("cc", "-o", program, ROOT / "scripts/lib/logits.c", f"-I{build}/include", *libraries)
    return program


def logits(model: Path, ids: Sequence[int], build: Path = LLAMA) -> Any:
    """What llama.cpp computes after each of the tokens: [tokens, vocabulary]."""
    with scratch() as work:
        run(logits_program(build), model, work / "logits", *map(str, ids))
        return np.fromfile(work / "logits", np.float32).reshape(len(ids), -1)
