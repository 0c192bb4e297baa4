"""What every burn does around its own work: stage the outputs, write the painted tiles, add them up, and publish.

A job runs like this:

    with open_frame(plan, scheduler, feedback) as frame:
        ...  # Its own passes, on `frame.runner`.
        task = ItsTask(frame.tile_painter(relative=False, apply="always", fill_voids=False))
        for painted in frame.paint(task, indexes, payload_at, share=0.9):
            ...
        write_table(frame.stage_of(destination), contents, feedback)
        return frame.summary(region_count, skipped_regions, report)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from ..checkpoints.folder import workplace
from ..engine.lazy import LazyTiles
from ..engine.runner import Runner, start_runner
from ..feedback import Feedback
from ..rasters.tiling import Tile
from ..rasters.watching import watching
from ..rasters.z_unit import metres_per_height
from ..table import Table
from ..tables.contents import Contents
from ..writing.raster_sink import RasterSink, open_sink
from ..writing.staging import Destination, Stage
from .canvas import Canvas
from .dem_plan import DemPlan
from .summary import BurnSummary
from .tile_painter import PaintedTile, TilePainter
from .totals import Totals, Volume

Payload = TypeVar("Payload")
Painted = TypeVar("Painted", bound=PaintedTile)


class Frame:
    """A burn under way. It stays with the run's own thread."""

    def __init__(
        self, plan: DemPlan, stages: Sequence[Stage], sinks: Sequence[RasterSink], runner: Runner, feedback: Feedback
    ) -> None:
        """There is a sink for each of the plan's rasters."""
        self.runner = runner
        self.totals = Totals()
        self._plan, self._stages, self._sinks, self._feedback = plan, stages, sinks, feedback

    def stage_of(self, destination: Destination) -> Stage:
        """Where to write one of the plan's outputs."""
        return next(stage for stage in self._stages if stage.destination is destination)

    def tile_painter(self, *, relative: bool, apply: str, fill_voids: bool) -> TilePainter:
        """`apply` is a choice of APPLY. A `relative` level is added to its cell, instead of replacing it."""
        plan = self._plan
        canvas = Canvas(plan.dem.bands[0], plan.format.band, relative=relative, apply=apply, fill_voids=fill_voids)
        change = self._sinks[1] if plan.change else None
        nodata = plan.change.format.band.nodata_tag if plan.change else None
        areas = plan.earth.areas(self._feedback)
        return TilePainter(plan.dem, canvas, areas, self._sinks[0], change, nodata)

    def paint(
        self,
        task: Callable[[Tile[Payload | None]], Painted],
        indexes: Sequence[int],
        payload_at: Callable[[int], Payload],
        share: float,
    ) -> Iterator[Painted]:
        """Write the rasters with `share` of the progress that remains, and yield what the task gives for each tile.

        `indexes` are those of the tiles that may change, in order. If a sink needs the others too, the task gets them
        with None as their payload. The rasters are whole, and the totals complete, only once the iterator has ended.
        """
        tiling = self._plan.tiling
        may_change = set(indexes)

        def tile_at(index: int) -> Tile[Payload | None]:
            return Tile(index, payload_at(index) if index in may_change else None)

        needs_all_tiles = any(sink.needs_all_tiles for sink in self._sinks)
        all_tiles = LazyTiles(tiling, range(len(tiling)) if needs_all_tiles else indexes, tile_at)

        finishing_share = max(sink.finishing_share for sink in self._sinks)
        self._feedback.phase("Burning", share * (1 - finishing_share))
        for painted in self.runner.map_in_any_order(task, all_tiles):
            for sink, parcel in zip(self._sinks, (painted.output, painted.change)):
                if parcel is not None:
                    sink.add(parcel)
            self.totals.add(painted.totals)
            yield painted
        for sink in self._sinks:
            sink.finish(share / len(self._sinks))

    def summary(self, region_count: int | None, skipped_regions: int | None, report: Contents | None) -> BurnSummary:
        """After painting. Its list of warnings is the feedback's own, and so gets those that are yet to come."""
        warnings = self._feedback.warnings
        return BurnSummary(
            output=self.stage_of(self._plan.output).name,
            burned_cells=self.totals.written_cells,
            region_count=region_count,
            skipped_regions=skipped_regions,
            regions=Table(report, self._plan.input_files, warnings) if report else None,
            warnings=warnings,
            cut_m3=self._cubic_metres(self.totals.cut),
            fill_m3=self._cubic_metres(self.totals.fill),
            _largest_change=self.totals.largest_change,
        )

    def _cubic_metres(self, volume: Volume) -> float | None:
        dem = self._plan.dem
        if not dem.grid.crs:  # Then cells have no area.
            return None
        if not volume.total:  # Then the unit does not matter, and the user need not hear that it is a guess.
            return 0.0
        return volume.total * metres_per_height(self._plan.z_unit, dem, self._feedback)


@contextmanager
def open_frame(plan: DemPlan, scheduler: object, feedback: Feedback) -> Iterator[Frame]:
    """If the block ends well, all of the plan's outputs are moved into place. Otherwise none is."""
    destinations = [*(raster.destination for raster in plan.rasters), *plan.other_outputs]
    with workplace(plan, destinations, feedback) as (stages, journal, shared_folders), ExitStack() as cleanup:
        for source in plan.sources:
            cleanup.callback(source.close)
        raster_stages = stages[: len(plan.rasters)]
        folders = [str(stage.scratch) for stage in raster_stages] + shared_folders
        runner = cleanup.enter_context(start_runner(plan.threads, scheduler, plan.sources, folders, journal, feedback))
        with watching(plan.sources), ExitStack() as open_sinks:
            sinks = [
                open_sinks.enter_context(open_sink(raster.format, stage, plan.tiling.shape, runner, feedback))
                for raster, stage in zip(plan.rasters, raster_stages)
            ]
            yield Frame(plan, stages, sinks, runner, feedback)
        feedback.finish()
