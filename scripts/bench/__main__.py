"""Runs the benchmark: every section, or those named. Run it when nothing else runs."""

import argparse
import importlib
import multiprocessing
import os
import pkgutil
import platform
import re
import sys
import time
from pathlib import Path

from scripts.lib.timing import Report
from scripts.lib.tools import binary


def run_section(name: str) -> None:
    section = importlib.import_module(f"scripts.bench.{name}")
    section.run(Report((section.__doc__ or name).splitlines()[0].rstrip(".")))


def succeeds(name: str) -> bool:
    """Gives a section a process of its own, so that neither its memory nor its failure reaches the next."""
    os.sync()  # or writeback of what the last one wrote would take a core
    start = time.monotonic()
    process = multiprocessing.get_context("fork").Process(target=run_section, args=(name,))
    process.start()
    process.join()
    outcome = "**failed** after" if process.exitcode else "took"
    print(f"\n`{name}` {outcome} {time.monotonic() - start:.0f} s.", flush=True)
    return not process.exitcode


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    sections = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="scripts/run bench", description=__doc__)
    parser.add_argument("section", nargs="*", help=", ".join(sections))
    chosen = parser.parse_args().section or sections
    unknown = sorted(set(chosen) - set(sections))
    if unknown:
        parser.error(f"no section {', '.join(unknown)}; the sections are {', '.join(sections)}")
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    print(f"{processors[0]}, {os.cpu_count()} cores, Linux {platform.release()}", flush=True)
    binary()  # one build for all the sections
    failed = [name for name in chosen if not succeeds(name)]
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


main()
