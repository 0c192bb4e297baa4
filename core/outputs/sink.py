"""The one way in which a job writes a raster, whatever its format and wherever the tasks run.

A task passes each finished tile through the sink's `encode`, and returns what that gives. The run's own thread hands
the encoded tiles to `add`, in any order, and then calls `finish`.

- `BlockSink` writes most GeoTIFFs, from blocks that the tasks compress and blocks that are copied from the DEM.
- `OverlaySink` writes a .vrt, for which each task saves the changed part of its tile as a file.
- `ConvertingSink` writes all else, by copying such an overlay.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Protocol

from ..feedback import Feedback
from .convert import ConvertingSink, dry_run
from .format import RasterFormat
from .geotiff import BlockSink
from .overlay import OverlaySink
from .staging import Stage
from .tiles import Encode, EncodedTile, TaskRunner


class RasterSink(Protocol):
    # If not, the format's base or its nodata shows through, and only the windows that differ from that need be given.
    needs_all_tiles: bool
    # Such a window consists of whole rectangles of this shape, counted from the grid's corner.
    alignment: tuple[int, int]
    # Roughly the part of the time for writing that is spent in `finish`, for the progress bar.
    finishing_share: float

    @property
    def encode(self) -> Encode:
        """Picklable, and safe to call from any thread or worker."""

    def add(self, tile: EncodedTile) -> None: ...

    def finish(self, share: float) -> None:
        """Complete the file in its stage, with `share` of the progress that remains."""

    def close(self) -> None:
        """Let go of the file, whatever state it is in."""


@contextmanager
def open_sink(
    form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], runner: TaskRunner, feedback: Feedback
) -> Iterator[RasterSink]:
    """What the format or the creation options cannot do is refused here, before the work."""
    sink: RasterSink
    if form.driver != "VRT" and not BlockSink.suits(form, stage, tile_shape, runner):
        sink = ConvertingSink(form, stage, tile_shape, runner, feedback)
    else:
        if form.options:
            dry_run(replace(form, driver="GTiff"), stage, feedback)
        if form.driver == "VRT":
            sink = OverlaySink(form, stage, runner.checkpoint_spill, feedback)
        else:
            sink = BlockSink(form, stage, tile_shape, runner, feedback)
    with closing(sink):
        yield sink
