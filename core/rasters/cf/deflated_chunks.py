"""Decoding the chunks of netCDF and HDF5 on all cores. Their library lets in only one thread at a time.

From 3.12 on, GDAL tells where a chunk lies in its file. Only the usual DEFLATE is decoded here, and whatever is in the
least unusual is left to the library.
"""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from osgeo import gdal, gdal_array

from ...gdal_utils import without_exceptions

_DEFLATE, _SHUFFLE = "COMPRESSION=DEFLATE", "FILTER=SHUFFLE"
_BYTE_ORDERS = {"ENDIANNESS=LITTLE": "<", "ENDIANNESS=BIG": ">"}


class DeflatedChunk(NamedTuple):
    path: str
    offset: int
    size: int
    dtype: np.dtype
    shape: tuple[int, ...]  # Also at the edge of its array, where it reaches beyond that.
    is_shuffled: bool  # Whether the first bytes of all cells come first, then their second ones, and so on.

    @staticmethod
    def holding(array: gdal.MDArray, cell: Sequence[int]) -> DeflatedChunk | None:
        """None if only the library can read that cell of a chunked array, also because it was never written."""
        if not hasattr(array, "GetRawBlockInfo"):
            return None
        shape = tuple(array.GetBlockSize())
        with without_exceptions(gdal), gdal.quiet_errors():
            found = array.GetRawBlockInfo([at // side for at, side in zip(cell, shape)])
        facts = set(found.GetInfo() or []) if found and found.GetSize() else set()
        if facts - {_SHUFFLE, *_BYTE_ORDERS} != {_DEFLATE} or not os.path.isfile(found.GetFilename() or ""):
            return None
        order = next((mark for fact, mark in _BYTE_ORDERS.items() if fact in facts), "=")
        dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(array.GetDataType().GetNumericDataType()))
        place = found.GetFilename(), found.GetOffset(), found.GetSize()
        return DeflatedChunk(*place, dtype.newbyteorder(order), shape, _SHUFFLE in facts)

    def decoded(self) -> np.ndarray | None:
        """None if its bytes are not as they were described."""
        size = math.prod(self.shape) * self.dtype.itemsize
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            deflated = file.read(self.size)
        try:
            data = np.frombuffer(zlib.decompress(deflated, bufsize=size), np.uint8)
        except zlib.error:
            return None
        if len(data) != size:
            return None
        if self.is_shuffled:
            data = np.stack(np.split(data, self.dtype.itemsize), axis=1)
        return data.view(self.dtype).reshape(self.shape)
