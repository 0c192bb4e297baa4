"""The one way in which a job writes a raster, whatever its format and wherever the tasks run.

A task passes each finished tile through the sink's `pack`, and returns the parcel. The run's own thread gives the
parcels to `add`, in any order, and then calls `finish`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Protocol

from ..feedback import Feedback
from .convert import ConvertingSink, try_format
from .format import EncodedTile, Pack, RasterFormat, Workers
from .geotiff import BlockSink, GeoTiffSink
from .overlay import OverlaySink
from .staging import Stage


class RasterSink(Protocol):
    # If not, the format's base or its nodata shows through, and only the windows that differ from that need be given.
    needs_all_tiles: bool
    # Such a window consists of whole rectangles of this shape, counted from the grid's corner.
    grain: tuple[int, int]
    # Roughly the part of the time for writing that is spent in `finish`, for the progress bar.
    finishing_share: float

    @property
    def pack(self) -> Pack:
        """Picklable, and safe to call from any thread or worker."""

    def add(self, parcel: EncodedTile) -> None: ...

    def finish(self, share: float) -> None:
        """Complete the file in its stage, with `share` of the progress that remains."""

    def close(self) -> None:
        """Let go of the file, whatever state it is in."""


@contextmanager
def open_sink(
    form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], workers: Workers, feedback: Feedback
) -> Iterator[RasterSink]:
    sink: RasterSink
    takes_blocks = form.driver == "GTiff" and BlockSink.suits(form, tile_shape)
    # Cells that are not compressed are too many to send from a cluster, or to keep in a checkpoint.
    takes_cells = (
        form.driver == "GTiff" and not workers.spill_folder(stage.scratch).folder and workers.checkpoint_spill is None
    )
    if form.options and (form.driver == "VRT" or takes_blocks or takes_cells):
        try_format(replace(form, driver="GTiff"), stage, feedback)
    if form.driver == "VRT":
        sink = OverlaySink(form, stage, workers.checkpoint_spill, feedback)
    elif takes_blocks:
        sink = BlockSink(form, stage, tile_shape, workers, feedback)
    elif takes_cells:
        sink = GeoTiffSink(form, stage, tile_shape, workers.threads, feedback)
    else:
        sink = ConvertingSink(form, stage, workers, feedback)
    with closing(sink):
        yield sink
