"""Where tasks put bytes that the run needs later, such as the compressed blocks of an output."""

from __future__ import annotations

import uuid
import zlib
from pathlib import Path
from typing import NamedTuple

from .storable import storable


@storable
class Shelved(NamedTuple):
    """Either the bytes themselves, or the name and the checksum of the file that holds them."""

    data: bytes = b""
    name: str = ""
    checksum: int = 0


class Shelf(NamedTuple):
    """Picklable. A cluster's workers need a folder, so that the bytes do not all pass through the client."""

    folder: Path | None = None

    def put(self, data: bytes) -> Shelved:
        if self.folder is None:
            return Shelved(data)
        name = uuid.uuid4().hex  # So that a task may die or run twice.
        (self.folder / name).write_bytes(data)
        return Shelved(name=name, checksum=zlib.adler32(data))

    def get(self, shelved: Shelved) -> bytes:
        """Raises an `OSError` if the bytes are gone or are no longer the same."""
        if not shelved.name:
            return shelved.data
        data = (self.folder / shelved.name).read_bytes() if self.folder else b""
        if zlib.adler32(data) != shelved.checksum:
            raise OSError(f"a tile that was saved in '{self.folder}' is damaged")
        return data
