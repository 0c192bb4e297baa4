"""The text in files of features. It is decoded strictly: if letters were replaced, two names could be one."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import TextIO

from osgeo import ogr

from ..errors import TerraburnError
from ..gdal_utils import VirtualFile, dbf_encoding
from ..remote import is_remote

REPLACEMENT = "\ufffd"  # What QGIS puts for bytes that it cannot decode.
HOW_TO_STATE_ENCODING = (
    "State the file's encoding, such as CP1251 or CP1252: add |option:ENCODING=CP1251 to its path, or choose it in "
    "QGIS under Layer Properties, Source, or write it in a shapefile's .cpg file. Or save the file as UTF-8."
)
# GDAL drops the bytes of a shapefile that do not fit its encoding. This one has a character for every byte.
LOSSLESS = "ISO-8859-1"


@dataclass(frozen=True)
class Decoder:
    """For what GDAL hands over of one layer."""

    source: str
    encoding: str = "UTF-8"
    is_recoded: bool = False  # Whether GDAL was told that the file is in `LOSSLESS`, and has made UTF-8 of that.

    def value(self, given: bytes, field: str, number: int) -> str:
        """`number` counts the features from 1."""
        try:
            return self._decoded(given)
        except UnicodeError:
            raise undecodable(place_of_value(field, number, self.source), self.encoding) from None

    def field_name(self, given: str) -> str:
        try:
            return self._decoded(given.encode(errors="surrogateescape"))  # As GDAL's bindings escape it.
        except UnicodeError:
            raise undecodable(place_of_name(self.source), self.encoding) from None

    def _decoded(self, given: bytes) -> str:
        return (given.decode().encode(LOSSLESS) if self.is_recoded else given).decode(self.encoding)


def check_encoding(source: str, encoding: str) -> None:
    if not _is_usable(encoding):
        raise TerraburnError(
            f"Cannot read '{source}' in the encoding '{encoding}'. Give one such as CP1251, CP1252 or Shift_JIS, or "
            "save the file as UTF-8."
        )


def encoding_of_shapefile(layer: ogr.Layer) -> str:
    """By its .cpg file or its header. A word that is no encoding, such as "System", states nothing."""
    # The first is empty once QGIS has turned off GDAL's decoding, which it does for the whole process.
    stated = layer.GetMetadata("SHAPEFILE").get("SOURCE_ENCODING") or dbf_encoding(layer)
    return stated if _is_usable(stated) else "UTF-8"


def _is_usable(encoding: str) -> bool:
    """GDAL finds fields and numbers in the bytes, so it needs an encoding in which those are ASCII."""
    try:
        return b"x,1".decode(encoding) == "x,1"
    except (UnicodeError, LookupError):
        return False


def place_of_value(field: str, number: int, source: str) -> str:
    return f"The field '{field}' of feature number {number} of '{source}'"


def place_of_name(source: str) -> str:
    return f"The name of a field of '{source}'"


def undecodable(place: str, encoding: str) -> TerraburnError:
    return TerraburnError(f"{place} is not text in the encoding {encoding}. {HOW_TO_STATE_ENCODING}")


def opened_text(path: str) -> TextIO:
    """Through GDAL, so it may be in an archive or on a server. With a character for each byte.

    Open and read it within `Address.reading`.
    """
    is_bare_url = is_remote(path) and not path.startswith("/vsi")
    file = VirtualFile(f"/vsicurl_streaming/{path}" if is_bare_url else path)
    return io.TextIOWrapper(io.BufferedReader(file), LOSSLESS, newline="")
