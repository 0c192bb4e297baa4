"""The GeoTIFF that a sink fills, from its creation to its final name."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..earth.grid import Window
from ..feedback import Feedback
from ..guard import collected_warnings, writing
from .raster_format import TIFF_BLOCK_STEP, RasterFormat
from .staging import Stage
from .wholeness import check_files, check_tiff

BLOCK_SIDE = 512
LARGEST_KEPT_BLOCK_SIDE = 2048
_DRAFT_NAME = "raster"  # No extension: what a killed run leaves must not look like a result.
_WORLD_FILES = (".tfw", ".wld")


class GeoTiffDraft:
    def __init__(self, form: RasterFormat, stage: Stage, options: Mapping[str, str], feedback: Feedback) -> None:
        self._stage = stage
        self.path = stage.scratch / _DRAFT_NAME
        if "SPARSE_OK" not in options:
            # Leave out the blocks that GDAL is never given, but only those: they will be added, or the run has failed.
            options = {**options, "SPARSE_OK": "YES", "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES"}
        with writing(stage.name), collected_warnings() as warnings:
            self.dataset = form.create("GTiff", str(self.path), form.grid.window, options)
        for warning in warnings:
            feedback.warn(f"CREATION_OPTIONS: {warning}")

    def finish(self) -> None:
        """Give the closed draft, and the files that GDAL wrote beside it, their names. Call it within `writing`."""
        final = self._stage.path
        for path in self._stage.scratch.glob(f"{_DRAFT_NAME}*"):
            if path.suffix in _WORLD_FILES:
                path.rename(final.with_suffix(path.suffix))
            else:
                path.rename(final.with_name(final.name + path.name.removeprefix(_DRAFT_NAME)))
        check_files(self._stage.finished)
        check_tiff(final)


def options_of(form: RasterFormat, tile_shape: tuple[int, int]) -> dict[str, str]:
    """The creation options of a GeoTIFF that is written in such tiles."""
    return form.geotiff_options(_block_shape(form, tile_shape), form.options)


def holds_whole_blocks(tile_shape: tuple[int, int], block_shape: tuple[int, int], extent: Window) -> bool:
    """Whether no block lies in two tiles."""
    return all(tile % block == 0 or tile >= whole for tile, block, whole in zip(tile_shape, block_shape, extent.shape))


def _block_shape(form: RasterFormat, tile_shape: tuple[int, int]) -> tuple[int, int]:
    """The base's own blocks if it has square ones, else the largest that divide the tiles."""
    if form.base and form.base.file.driver == "GTiff":
        height, width = form.base.block.shape
        if height == width and height % TIFF_BLOCK_STEP == 0 and height <= LARGEST_KEPT_BLOCK_SIDE:
            return height, width
    return _block_side(tile_shape[0], form.grid.height), _block_side(tile_shape[1], form.grid.width)


def _block_side(tile: int, whole: int) -> int:
    dividing = math.gcd(tile, BLOCK_SIDE) if tile % TIFF_BLOCK_STEP == 0 else BLOCK_SIDE
    spanning = math.ceil(whole / TIFF_BLOCK_STEP) * TIFF_BLOCK_STEP
    return min(dividing, spanning)
