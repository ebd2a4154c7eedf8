"""Checks real and large PyTorch checkpoints, through the mount, against PyTorch itself."""

import numpy as np
import torch
from safetensors.torch import load_file

from scripts.lib.compare import expect_arrays
from scripts.lib.holes import HoleWriter
from scripts.lib.models import download
from scripts.lib.tools import expect, modelfs, mounted, scratch

FORMS = {"zip": True, "legacy": False}


def channels_last_resnet() -> None:
    original = download("timm/resnet18.a1_in1k", "model.safetensors") / "model.safetensors"
    state = {
        name: t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t.clone()
        for name, t in load_file(original).items()
    }
    for form, zipped in FORMS.items():
        with scratch() as folder:
            torch.save(state, path := folder / "resnet18.pth", _use_new_zipfile_serialization=zipped)
            loaded = torch.load(path)
            tensors = expect_arrays(path, {name: t.numpy() for name, t in loaded.items()}, f"ResNet-18, {form}")
            strided = {name for name, t in loaded.items() if not t.is_contiguous()}
            marked = {name for name, line in tensors.items() if not line.get("raw_is_complete", True)}
            expect(strided and strided == marked, f"{len(strided)} tensors are strided, and just those are marked")
            expect(
                modelfs("hash", path).split()[0] == modelfs("hash", original).split()[0], "it hashes as the original"
            )


def over_4_gib() -> None:
    large = np.zeros((4100, 1 << 18), np.float32)
    large[-1, -3:] = 1, 2, 3
    base = torch.from_numpy(large)
    state = {"large": base, "corner": base[-2:, -4:].T, "after": torch.arange(5.0)}
    for form, zipped in FORMS.items():
        with scratch() as folder:
            with HoleWriter(path := folder / "large.pt") as file:
                torch.save(state, file, _use_new_zipfile_serialization=zipped)
            with mounted(path) as point:
                for name, t in state.items():
                    end = np.load(point / f"{name}.npy", mmap_mode="r")[-4:]
                    expect(np.array_equal(end, t[-4:].numpy()), f"over 4 GiB, {form}: the end of {name} is right")


channels_last_resnet()
over_4_gib()
