"""Compares a mounted model of Phonon-2's shapes with the publisher's reader: values, f16 forms and parts."""

import numpy as np

from scripts.lib import fermion
from scripts.lib.tools import expect, mounted

PART_FILES = {"sign": "i8", "is_hi": "bool", "lo": "f16", "hi": "f16", "q": "i8", "scale": "f16"}

path = fermion.phonon_2()
tensors, index, parts = fermion.reference().read_container(path, with_raw=True)
with mounted(path) as point:
    expect(
        {file.stem for file in point.glob("*.f32")} == set(tensors), f"the reader's {len(tensors)} tensors are listed"
    )
    for suffix, dtype in (("f32", np.float32), ("f16", np.float16)):
        wrong = [n for n, a in tensors.items() if (point / f"{n}.{suffix}").read_bytes() != a.astype(dtype).tobytes()]
        expect(not wrong, f"every .{suffix} file has the reader's bits (wrong: {wrong})")
    wrong = [name for name, array in tensors.items() if np.load(point / f"{name}.npy", "r").shape != array.shape]
    expect(not wrong, f"every .npy file has the reader's shape (wrong: {wrong})")
    files = {
        point / f"{name}{'.weight' * ('sign' in components)}.parts/{part}.{PART_FILES[part]}": array
        for name, components in parts.items()
        for part, array in components.items()
        if part in PART_FILES
    }
    wrong = [file for file, array in files.items() if file.read_bytes() != array.tobytes()]
    expect(files and not wrong, f"all {len(files)} parts are the reader's (wrong: {wrong})")
