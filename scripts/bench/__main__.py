"""Runs the benchmark: every section, or those named. Run it when nothing else runs."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
from pathlib import Path

from scripts.lib.timing import Report


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    sections = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="scripts/run bench", description=__doc__)
    parser.add_argument("section", nargs="*", help=", ".join(sections))
    chosen = parser.parse_args().section or sections
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    print(f"{processors[0]}, {os.cpu_count()} cores, Linux {platform.release()}")
    for name in chosen:
        section = importlib.import_module(f"scripts.bench.{name}")
        section.run(Report((section.__doc__ or name).splitlines()[0].rstrip(".")))


main()
