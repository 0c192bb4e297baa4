"""The base of a GeoTIFF, where its blocks are encoded just as the output's, and so can be copied as bytes."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..address import Address
from .raster_format import RasterFormat
from .tiff_blocks import TiffDirectory, UnsoundTiff

CELLS_PER_CHECK = 2**21


@dataclass(frozen=True)
class Donor:
    """Picklable."""

    address: Address
    has_block: np.ndarray  # False for one that a sparse file leaves out.
    blocks_per_check: int

    @staticmethod
    def find(form: RasterFormat, output: TiffDirectory) -> Donor | None:
        base = form.unchanged_base
        if base is None or base.file.driver != "GTiff" or base.band.is_masked or form.options:
            return None
        address = base.file.address
        if address.open_options or not os.path.isfile(address.path):
            return None
        try:
            with open(address.path, "rb") as file:
                theirs = TiffDirectory(file)
        except UnsoundTiff:
            return None  # GDAL may still read it, and else says why not.
        if not theirs.has_blocks_like(output):
            return None
        height, width = theirs.block_shape
        return Donor(address, theirs.byte_counts > 0, max(CELLS_PER_CHECK // (height * width), 1))

    def in_groups(self, blocks: np.ndarray) -> list[np.ndarray]:
        """The numbers of some blocks, as items for `check`."""
        size = self.blocks_per_check
        return [blocks[start : start + size] for start in range(0, len(blocks), size)]

    def check(self, blocks: np.ndarray) -> None:
        """A task. It decodes blocks that will be copied, so that a corrupt one is noticed and not passed on."""
        with self.address.reading(), self.address.open(gdal.OF_RASTER) as dataset:
            band = dataset.GetRasterBand(1)
            width, _ = band.GetBlockSize()
            blocks_per_row = -(-dataset.RasterXSize // width)
            cells = None  # GDAL makes this buffer for the first block, and fills it again for the others.
            for block in blocks.tolist():
                row, column = divmod(block, blocks_per_row)
                cells = band.ReadBlock(column, row, cells)
