"""Writing a GeoTIFF of any kind tile by tile, through GDAL: with a mask, in strips, or with unusual options."""

from __future__ import annotations

from contextlib import suppress

from ..earth.grid import Window
from ..feedback import Feedback
from ..gdal_threads import with_threads
from ..guard import close, writing
from .geotiff_draft import GeoTiffDraft, holds_whole_blocks, options_of
from .raster_format import RasterFormat
from .raster_tiles import Parcel, write_cells
from .staging import Stage


class GeoTiffSink:
    """A `RasterSink`. GDAL compresses on several threads, but only the run's own may write."""

    needs_all_tiles = True
    grain = (1, 1)
    finishing_share = 0.0
    pack = Parcel  # The cells travel as they are.

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], threads: int, feedback: Feedback
    ) -> None:
        self._form, self._stage, self._feedback = form, stage, feedback
        self._draft = GeoTiffDraft(form, stage, with_threads(options_of(form, tile_shape), threads), feedback)
        self._dataset = self._draft.dataset
        block_width, self._block_height = self._dataset.GetRasterBand(1).GetBlockSize()
        block_shape = self._block_height, block_width
        self._tiles_hold_whole_blocks = holds_whole_blocks(tile_shape, block_shape, form.grid.window)

    def add(self, parcel: Parcel) -> None:
        if parcel.cells is None:
            return
        with writing(self._stage.name):
            write_cells(self._dataset, parcel.window.top, parcel.window.left, parcel.cells)
            if self._completes_its_blocks(parcel.window):
                self._flush()

    def finish(self, share: float) -> None:
        self._feedback.phase("Finishing the file", share / 2)
        with writing(self._stage.name):
            close(self._dataset)
            self._draft.finish()

    def close(self) -> None:
        is_open = getattr(self._dataset, "this", None)  # GDAL's bindings clear this on closing.
        if is_open:
            with suppress(RuntimeError):
                close(self._dataset)

    def _completes_its_blocks(self, window: Window) -> bool:
        """A block that is flushed half full would be compressed and written twice."""
        ends_block_row = window.bottom // self._block_height > window.top // self._block_height
        return self._tiles_hold_whole_blocks or (window.right == self._form.grid.width and ends_block_row)

    def _flush(self) -> None:
        band = self._dataset.GetRasterBand(1)
        band.FlushCache()
        if self._form.band.is_masked:
            band.GetMaskBand().FlushCache()
