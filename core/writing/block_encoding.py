"""Compressing the blocks of a GeoTIFF apart from the file, so that every thread and worker can do its own."""

from __future__ import annotations

import io
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..guard import closed, collected_warnings
from .creation_options import as_list
from .raster_format import gdal_type
from .tiff_blocks import TiffDirectory

CODEC_OPTIONS = ("COMPRESS", "PREDICTOR", "ZLEVEL", "ZSTD_LEVEL", "LZMA_PRESET")


@dataclass(frozen=True)
class BlockEncoder:
    """Picklable. GDAL writes the blocks one below the other into a TIFF in memory, from which they are taken."""

    shape: tuple[int, int]
    dtype: np.dtype  # Of the cells that GDAL is given.
    options: Mapping[str, str]
    predicts_floats: bool  # Whether the floating-point predictor is applied here, and GDAL is given its bytes.

    @staticmethod
    def like(directory: TiffDirectory, dtype: np.dtype, options: Mapping[str, str]) -> BlockEncoder:
        """For the file that GDAL has created with these options."""
        codec = {key: options[key] for key in CODEC_OPTIONS if key in options}
        if directory.has_float_predictor and dtype in (np.float32, np.float64):
            del codec["PREDICTOR"]
            return BlockEncoder(directory.block_shape, np.dtype(np.uint8), codec, predicts_floats=True)
        return BlockEncoder(directory.block_shape, dtype, codec, predicts_floats=False)

    def encode(self, blocks: Sequence[np.ndarray]) -> list[memoryview]:
        """The compressed bytes of one or more blocks, which may be cut short by the raster's edge."""
        whole = [_padded(block, self.shape) for block in blocks]
        tiff = self._as_tiff([_float_differences(block) for block in whole] if self.predicts_floats else whole)
        directory = TiffDirectory(io.BytesIO(tiff))
        spans = zip(directory.offsets.tolist(), directory.byte_counts.tolist())
        return [memoryview(tiff)[offset : offset + size] for offset, size in spans]

    def _as_tiff(self, blocks: Sequence[np.ndarray]) -> bytes:
        height, width = blocks[0].shape
        options = {**self.options, "TILED": "YES", "BLOCKYSIZE": height, "BLOCKXSIZE": width, "NUM_THREADS": 1}
        path = f"/vsimem/{uuid.uuid4().hex}"
        create = gdal.GetDriverByName("GTiff").Create
        with collected_warnings():  # The user has had them when the output was created.
            dataset = create(path, width, height * len(blocks), 1, gdal_type(self.dtype), as_list(options))
        try:
            with closed(dataset):
                band = dataset.GetRasterBand(1)
                for place, block in enumerate(blocks):
                    band.WriteArray(block, 0, place * height)
                    band.FlushCache()  # While the block is still in the processor's cache.
            return bytes(gdal.VSIGetMemFileBuffer_unsafe(path))
        finally:
            gdal.Unlink(path)


def _padded(block: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if block.shape == shape:
        return block
    return np.pad(block, [(0, wanted - side) for wanted, side in zip(shape, block.shape)])


def _float_differences(block: np.ndarray) -> np.ndarray:
    """The floating-point predictor of TIFF Technical Note 3, which libtiff applies several times more slowly.

    A row holds the highest byte of each of its cells, then their second bytes, and so on. Each byte is then replaced
    by its difference from the one before.
    """
    height, width = block.shape
    bits = block.view(f"u{block.itemsize}")
    planes = np.empty((height, block.itemsize, width), np.uint8)
    for plane in range(block.itemsize):
        lower_bytes = block.itemsize - 1 - plane
        planes[:, plane] = bits >> (8 * lower_bytes)  # This keeps only the lowest byte.
    rows = planes.reshape(height, -1)
    differences = np.empty_like(rows)
    differences[:, 0] = rows[:, 0]
    np.subtract(rows[:, 1:], rows[:, :-1], out=differences[:, 1:])
    return differences
