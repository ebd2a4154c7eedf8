"""Runs the quantization libraries, in a process of their own: they patch PyTorch and transformers."""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

from scripts.lib.models import cached
from scripts.lib.tools import ROOT, run

REQUIREMENTS = ROOT / "scripts/requirements-quantizers.txt"


def installed(pins: str, *arguments: str | Path) -> Path:
    """The folder that holds these pins, into which pip installs its arguments the first time."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    name = f"libraries-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"
    return cached(name, lambda out: run(*pip, "--target", out, *arguments))


def enter(folders: list[Path]) -> None:
    sys.path[:0] = map(str, folders)
    os.dup2(2, 1)  # banners must not end up in a report
    warnings.simplefilter("ignore")
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    # With this package, bitsandbytes would download a kernel that only inference uses.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    # PyTorch needs a newer C++ library than the one that MLX would load.
    importlib.import_module("torch")
    # AutoAWQ's __init__ imports every model and a data set library. Its packing code needs neither.
    awq = importlib.machinery.ModuleSpec("awq", None, is_package=True)
    awq.submodule_search_locations = [str(folders[-1] / "awq")]
    sys.modules["awq"] = importlib.util.module_from_spec(awq)


@contextlib.contextmanager
def oracles(*overrides: str) -> Iterator[Executor]:
    """A worker that can import the libraries. An override, such as name==1.0, replaces a pin."""
    folders = [*(installed(pin, pin) for pin in overrides), installed(REQUIREMENTS.read_text(), "-r", REQUIREMENTS)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), enter, (folders,)) as worker:
        yield worker
