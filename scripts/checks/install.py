"""The .deb and go install each give a program that mounts from outside the checkout.

Run it as root, after scripts/release.sh. It installs the package and removes it again.
"""

import os
import shutil
from pathlib import Path

from scripts.lib.ggufs import read_tensors
from scripts.lib.tools import ROOT, Arg, expect, run, scratch

SAMPLE = ROOT / "formats/gguf/testdata/tiny-llama.gguf"


def mounts(how: str, point: Path, mount: list[Arg], umount: list[Arg], listed: str = "f32") -> None:
    name, values = next(read_tensors(SAMPLE))
    run(*mount)
    try:
        right = f"{name}.{listed}" in os.listdir(point) and (point / f"{name}.f32").read_bytes() == values.tobytes()
    finally:
        run(*umount)
    expect(right and not point.is_mount(), f"{how} mounts the sample and unmounts it")


def main() -> None:
    expect(not shutil.which("mount.modelfs"), "the package is not installed yet")
    (package,) = (ROOT / "dist").glob(f"*_{run('dpkg', '--print-architecture').strip()}.deb")
    with scratch() as work:
        os.chdir(work)
        model, point = shutil.copy(SAMPLE, work), work / "m"
        run("env", f"GOBIN={work}", "go", "-C", ROOT, "install", "./cmd/modelfs")
        mounts("go install", point, ["./modelfs", "mount", model, point], ["./modelfs", "umount", point])

        run("dpkg", "-i", package)
        try:
            expect("statically linked" in run("file", "/usr/bin/modelfs"), "the packaged program is static")
            mounts("the .deb", point, ["modelfs", "mount", model, point], ["modelfs", "umount", point])
            mounts(
                "mount -t", point, ["mount", "-t", "modelfs", "-o", "view=npy", model, point], ["umount", point], "npy"
            )
            (work / "fstab").write_text(f"{model} {point} modelfs allow_other,nofail 0 0\n")
            mounts("an fstab line", point, ["mount", "--fstab", work / "fstab", point], ["umount", point])
            contents = run("dpkg", "-L", "modelfs")
            wanted = ("man1/modelfs.1", "man1/modelfs-mount.1", "completions/modelfs", "_modelfs", "modelfs.fish")
            expect(all(path in contents for path in wanted), "it has manual pages and completions")
        finally:
            run("dpkg", "--purge", "modelfs")


main()
