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
        tiff = self._as_tiff(blocks)
        directory = TiffDirectory(io.BytesIO(tiff))
        spans = zip(directory.offsets.tolist(), directory.byte_counts.tolist())
        return [memoryview(tiff)[offset : offset + size] for offset, size in spans]

    def _as_tiff(self, blocks: Sequence[np.ndarray]) -> bytes:
        path = f"/vsimem/{uuid.uuid4().hex}"
        dataset = self._created(path, blocks[0].itemsize, len(blocks))
        try:
            with closed(dataset):
                band = dataset.GetRasterBand(1)
                for place, block in enumerate(blocks):  # Each goes through all steps while it is in the cache.
                    whole = _padded(block, self.shape)
                    band.WriteArray(_float_differences(whole) if self.predicts_floats else whole, 0, place * len(whole))
                    band.FlushCache()
            return bytes(gdal.VSIGetMemFileBuffer_unsafe(path))
        finally:
            gdal.Unlink(path)

    def _created(self, path: str, cell_bytes: int, block_count: int) -> gdal.Dataset:
        height, width = self.shape
        if self.predicts_floats:
            width *= cell_bytes
        options = {**self.options, "TILED": "YES", "BLOCKYSIZE": height, "BLOCKXSIZE": width, "NUM_THREADS": 1}
        create = gdal.GetDriverByName("GTiff").Create
        # The options were checked, and the user was warned, when the output was created.
        with gdal.config_option("GDAL_VALIDATE_CREATION_OPTIONS", "NO"), collected_warnings():
            return create(path, width, height * block_count, 1, gdal_type(self.dtype), as_list(options))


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
    differences = np.empty((height, block.itemsize * width), np.uint8)
    np.subtract(planes.ravel()[1:], planes.ravel()[:-1], out=differences.ravel()[1:])
    differences[:, 0] = planes[:, 0, 0]  # A row's first byte has none before it.
    return differences
