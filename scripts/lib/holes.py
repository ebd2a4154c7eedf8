"""Lets any library write a large file of mostly zeros without filling the disk."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

PIECE = 1 << 20


class HoleWriter(io.RawIOBase):
    """A new file that seeks over zeros instead of writing them."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("wb")

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def write(self, data: Any) -> int:
        octets = np.frombuffer(data, np.uint8)
        for start in range(0, len(octets), PIECE):
            piece = octets[start : start + PIECE]
            if len(piece) < PIECE or piece.any():
                self.file.write(piece.tobytes())
            else:
                self.file.seek(PIECE - 1, os.SEEK_CUR)
                self.file.write(b"\0")
        return len(octets)

    def close(self) -> None:
        self.file.close()
        super().close()
