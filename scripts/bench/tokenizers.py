"""Tokenizers: real vocabularies on tiny models"""

import sys
from functools import partial
from pathlib import Path

import tokenizers

from scripts.lib import families, llamacpp, models, vocabularies
from scripts.lib.timing import Report, command, peak_anonymous_mib, race, timed
from scripts.lib.tools import binary, mounted, scratch
from scripts.lib.variants import VARIANTS

FAMILIES = {"qwen2": "qwen2", "llama-bpe": "llama3", "gemma-4": "gemma4"}


def save_checkpoint(name: str, folder: Path) -> None:
    """The library tokenizers writes the file again, so that it is as long as the published one."""
    keys = vocabularies.keys(vocabularies.real(name))
    with scratch() as work:
        vocabularies.export_keys(keys, work / name).rename(folder)
    tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).save(str(folder / "tokenizer.json"))
    families.save_random(folder, VARIANTS[FAMILIES[name]], len(keys[vocabularies.PREFIX + "tokens"]))


def first_read(source: Path, name: str) -> float:
    with mounted(source) as point:
        return timed((point / name).read_bytes)


def run(report: Report) -> None:
    converter = llamacpp.source(llamacpp.NEWER_SOURCE) / "convert_hf_to_gguf.py"
    for name in FAMILIES:
        folder = models.cached(f"tokenizer-{name}", partial(save_checkpoint, name))
        work = f"{name}, {(folder / 'tokenizer.json').stat().st_size / 1e6:.0f} MB of `tokenizer.json`"
        with scratch() as out:
            pack = (binary(), "pack", "--force", folder, out / "ours.gguf")
            convert = (sys.executable, converter, folder, "--outfile", out / "theirs.gguf")
            packing, mount, theirs = race(
                command(*pack), partial(first_read, folder, "model.gguf"), command(*convert), rounds=2
            )
            report.ratio(f"{work}: `pack`", packing, "the converter", theirs, 8)
            report.ratio(f"{work}: `model.gguf`", mount, "the converter", theirs, 8)
            report.limit(f"{work}: memory of `pack`", peak_anonymous_mib(*pack), "MiB", 192)
            (seconds,) = race(partial(first_read, out / "ours.gguf", "hf/tokenizer.json"))
            report.limit(f"{name}: `hf/tokenizer.json` of the GGUF", seconds * 1e3, "ms", 1000)
