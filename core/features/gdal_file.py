"""Reading a text file through GDAL, so that it may be in an archive or on a server."""

from __future__ import annotations

import io
from typing import Any, TextIO

from osgeo import gdal

from ..address import is_remote
from .text import LOSSLESS


def opened_text(path: str) -> TextIO:
    """With a character for each byte. Open and read it within `Address.reading`."""
    is_bare_url = is_remote(path) and not path.startswith("/vsi")
    file = _GdalFile(f"/vsicurl_streaming/{path}" if is_bare_url else path)
    return io.TextIOWrapper(io.BufferedReader(file), LOSSLESS, newline="")


class _GdalFile(io.RawIOBase):
    _handle: Any = None

    def __init__(self, path: str) -> None:
        self._handle = gdal.VSIFOpenL(path, "rb")
        if self._handle is None:
            raise OSError("it cannot be opened as a file")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = gdal.VSIFReadL(1, len(buffer), self._handle) or b""
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._handle is not None and not self.closed:
            gdal.VSIFCloseL(self._handle)
        super().close()
