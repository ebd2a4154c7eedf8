"""Where things are, and how to run modelfs and llama.cpp."""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(os.environ.get("MODELFS_WORK", Path.home() / ".cache/modelfs-dev"))
LLAMA = WORK / "llama"
RELEASED = "5cad029"  # the commit that benchmarks compare this checkout with

Arg = str | Path


def run(*argv: Arg, statuses: tuple[int, ...] = (0,)) -> str:
    """Runs a program and returns its standard output; another exit status is an error."""
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode not in statuses:
        raise RuntimeError(f"{' '.join(map(str, argv))}: status {result.returncode}\n{result.stderr[-2000:]}")
    return result.stdout


@functools.cache
def go_program(package: str) -> Path:
    """Builds a program of this checkout, such as cmd/modelfs."""
    checkout = hashlib.sha256(bytes(ROOT)).hexdigest()[:8]
    binary = WORK / "bin" / checkout / Path(package).name
    run("env", "CGO_ENABLED=0", "go", "-C", ROOT, "build", "-o", binary, f"./{package}")
    return binary


def binary() -> Path:
    return go_program("cmd/modelfs")


@functools.cache
def released_binary() -> Path:
    """modelfs as of the commit RELEASED, built once from git's history."""
    built = WORK / "bin" / RELEASED / "modelfs"
    if not built.exists():
        with scratch() as folder:
            run("git", "-C", ROOT, "archive", "-o", folder / "source.tar", RELEASED)
            run("tar", "-C", folder, "-xf", folder / "source.tar")
            run("env", "CGO_ENABLED=0", "go", "-C", folder, "build", "-buildvcs=false", "-o", built, "./cmd/modelfs")
    return built


def found_or_installed(package: str, program: str) -> Path:
    """A program on PATH, or else that of a conda-forge package, which is installed the first time."""
    path = Path(shutil.which(program) or WORK / package / "bin" / program)
    if not path.exists():
        run("micromamba", "create", "-qy", "-p", WORK / package, "-c", "conda-forge", package)
    return path


def modelfs(*args: Arg, statuses: tuple[int, ...] = (0,)) -> str:
    return run(binary(), *args, statuses=statuses)


def llama(tool: str, *args: Arg) -> str:
    return run(LLAMA / "bin" / tool, *args)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the same disk as the models."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK, prefix="scratch-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def mounted(*args: Arg, program: Path | None = None) -> Iterator[Path]:
    """Runs modelfs mount with the given flags and sources, and yields the mount point.
    program is another build than this checkout's, such as released_binary()."""
    program = program or binary()
    point = Path(tempfile.mkdtemp(prefix="modelfs-"))
    try:
        run(program, "mount", *args, point)
        try:
            yield point
        finally:
            run(program, "umount", "--lazy", point)  # the caller may still have a file mapped
    finally:
        point.rmdir()


def expect(holds: object, claim: str) -> None:
    """One step of a check: prints the claim, or stops the script if it is false."""
    if not holds:
        raise SystemExit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)
