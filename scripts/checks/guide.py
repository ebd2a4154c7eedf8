"""Follows docs/guide.md in an empty folder. Each command must print what the guide shows."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from scripts.lib.tools import LLAMA, ROOT, binary, expect, modelfs, scratch

TIMEOUT = 600  # seconds for one command


def steps(guide: str) -> Iterator[tuple[list[str], str | None]]:
    """Yields each program of the guide with its output. That of a block of Python is not shown."""
    for language, block in re.findall(r"^```(\S*)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE):
        if language == "python":
            yield [sys.executable, "-c", block], None
            continue
        if language != "shell-session" or not block.startswith("$ "):
            raise SystemExit(f"FAILED: this block cannot be run:\n{block}")
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            yield ["bash", "-c", command], shown


def agrees(shown: str, printed: str) -> bool:
    """An ellipsis stands for any text. Spacing does not count, since ls makes columns only on a terminal."""
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("…")]
    return re.fullmatch(".*".join(pieces), " ".join(printed.split())) is not None


def statuses(command: str, shown: str | None) -> tuple[int, ...]:
    if shown and "did you mean" in shown:
        return (2,)
    return (0, 1) if command.startswith("modelfs diff") else (0,)


def follow(folder: Path, cache: Path) -> None:
    programs = [binary().parent, Path(sys.executable).parent, LLAMA / "bin", os.environ["PATH"]]
    env = os.environ | {"PATH": ":".join(map(str, programs)), "XDG_CACHE_HOME": str(cache), "LC_ALL": "C.UTF-8"}
    env.pop("MODELFS_CACHE_SIZE", None)
    outcomes = []
    for argv, shown in steps((ROOT / "docs/guide.md").read_text()):
        command = argv[-1]
        result = subprocess.run(
            argv,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        )
        holds = result.returncode in statuses(command, shown) and (shown is None or agrees(shown, result.stdout))
        print("ok:" if holds else "WRONG:", command.splitlines()[0], flush=True)
        if not holds:
            print(f"status {result.returncode}, and\n{result.stdout}\nbut the guide has\n{shown}")
        outcomes.append(holds)
    expect(outcomes and all(outcomes), f"the guide's {len(outcomes)} steps do as it says")


def main() -> None:
    with scratch() as folder, scratch() as cache:
        try:
            follow(folder, cache)
        finally:
            if (folder / "m").is_mount():
                modelfs("umount", "--lazy", folder / "m")


if __name__ == "__main__":
    main()
