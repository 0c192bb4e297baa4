"""Running a job that edits a DEM: staging its outputs, writing the painted tiles, adding them up, and publishing.

A job brings only its own passes, and a task that paints one tile:

    def burn(plan: ItsPlan, edit: DemEdit) -> BurnSummary:
        ...  # Its own passes, on `edit.runner`.
        task = ItsTask(edit.tile_painter(relative=False, apply="always", fill_voids=False))
        for painted in edit.paint(task, indexes, payload_at, share=0.9):
            ...
        edit.write(plan.its_table, contents)
        return edit.summary(region_count, skipped_regions, report)

    return edit_dem(burn, plan, scheduler, feedback)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from ..engine.checkpoint import open_workspace
from ..engine.runner import Runner, start_runner
from ..engine.tiling import LazyTiles, Tile
from ..feedback import Feedback
from ..outputs.format import RasterFormat
from ..outputs.sink import RasterSink, open_sink
from ..outputs.staging import Destination, Stage
from ..rasters.file_changes import refusing_changes
from ..rasters.nodata import spelled, warn_of_fill_values
from ..tables.columns import Contents
from ..tables.table import Table
from ..tables.write import write_table
from .cut_and_fill import Extreme, Totals, Volume
from .paint import NeedsFloats, NodataIsTaken, OutputBand, PaintedTile, TilePainter
from .plan import DemPlan, WantedTable
from .z_unit import likely_metres_per_height, metres_per_height, why_unknown

Payload = TypeVar("Payload")
Painted = TypeVar("Painted", bound=PaintedTile)
Plan = TypeVar("Plan", bound=DemPlan)
Summary = TypeVar("Summary", bound="DemSummary")

_LEAST_STEP_METRES = 0.1  # A side slope that misses the ground by less is lost in the noise of any DEM.


@dataclass(frozen=True)
class DemSummary:
    """What every job that edits a DEM reports back."""

    output: str
    burned_cells: int
    warnings: list[str]
    # The totals of the whole run, with each cell once. None without a CRS, or a unit of the heights.
    cut_m3: float | None
    fill_m3: float | None
    # The most that a cell was lowered and raised, in the DEM's units.
    deepest_cut: float
    highest_fill: float


@dataclass(frozen=True)
class BurnSummary(DemSummary):
    """What a burn reports back."""

    region_count: int | None  # None if a mask was not labelled: in a constant or relative burn without a report.
    skipped_regions: int | None
    regions: Table | None


def edit_dem(job: Callable[[Plan, DemEdit], Summary], plan: Plan, scheduler: object, feedback: Feedback) -> Summary:
    """Run a job. If it ends well and no input raster has changed, all outputs are moved into place; otherwise none is.

    Only the work shows whether the DEM's own type and nodata value can hold the result. They nearly always can, and
    the DEM's blocks are then copied as they are. If not, the job begins anew, with another format in its plan.
    """
    form, attempt = plan.format, 0
    while True:
        try:
            with _open_edit(plan, form, attempt, scheduler, feedback) as edit:
                return job(replace(plan, format=form), edit)
        except NeedsFloats:
            form = form.with_floats()
            feedback.note(f"The DEM's type would round a depth or an offset, so the output is {form.band.dtype}.")
        except NodataIsTaken as error:
            (stored,) = error.args
            form = form.with_another_nodata(stored)
            mark = "a mask band" if form.band.nodata_tag is None else f"the value {spelled(form.band.nodata_tag)}"
            feedback.note(f"A height is stored as {spelled(stored)}, so the output marks missing cells with {mark}.")
        attempt += 1


class DemEdit:
    """A job under way. It stays with the run's own thread."""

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
        band = OutputBand(plan.dem.bands[0], plan.format, relative=relative, apply=apply, fill_voids=fill_voids)
        change = self._sinks[1] if plan.change else None
        nodata = plan.change.format.band.nodata_tag if plan.change else None
        return TilePainter(plan.dem, band, plan.measures.areas(self._feedback), self._sinks[0], change, nodata)

    def paint(
        self,
        task: Callable[[Tile[Payload | None]], Painted],
        indexes: Sequence[int],
        payload_at: Callable[[int], Payload],
        share: float,
        phase: str = "Burning",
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
        self._feedback.phase(phase, share * (1 - finishing_share))
        for painted in self.runner.map_in_any_order(task, all_tiles):
            for sink, tile in zip(self._sinks, (painted.output, painted.change)):
                if tile is not None:
                    sink.add(tile)
            self.totals.add(painted.totals)
            yield painted
        for sink in self._sinks:
            sink.finish(share / len(self._sinks))
        self._tell_of_totals()

    def warn_of_bank_step(self, feature_at: Callable[[Extreme], int]) -> None:
        """After painting. The function gives the index of the feature whose bank has a cell."""
        plan, step = self._plan, self.totals.bank_step
        if step.height * likely_metres_per_height(plan.z_unit, plan.dem) >= _LEAST_STEP_METRES:
            self._feedback.warn(
                f"A side slope does not reach the ground, and so ends in a step. The highest is {step.height:.3g}, "
                f"beside feature number {feature_at(step) + 1} at {step.place_on(plan.dem.grid)}. Make BANK_WIDTH "
                "at least the greatest depth or height times SIDE_SLOPE."
            )

    def write(self, wanted: WantedTable, table: Contents) -> None:
        """To its file, if it has one."""
        if wanted.destination:
            write_table(self.stage_of(wanted.destination), table, self._feedback)

    def table(self, contents: Contents | None) -> Table | None:
        """For a summary."""
        return Table(contents, self._plan.input_files, self._feedback.warnings) if contents else None

    def summary(self, region_count: int | None, skipped_regions: int | None, report: Contents | None) -> BurnSummary:
        """That of a burn, after painting."""
        totals = vars(self.summary_of_totals())
        return BurnSummary(
            **totals, region_count=region_count, skipped_regions=skipped_regions, regions=self.table(report)
        )

    def summary_of_totals(self) -> DemSummary:
        """After painting. Its list of warnings is the feedback's own, and so gets those that are yet to come."""
        return DemSummary(
            output=self.stage_of(self._plan.output).name,
            burned_cells=self.totals.written_cells,
            warnings=self._feedback.warnings,
            cut_m3=self._cubic_metres(self.totals.cut),
            fill_m3=self._cubic_metres(self.totals.fill),
            deepest_cut=self.totals.deepest_cut.height,
            highest_fill=self.totals.highest_fill.height,
        )

    def _tell_of_totals(self) -> None:
        dem, totals = self._plan.dem, self.totals
        warn_of_fill_values({dem.name: totals.fill_values}, self._feedback)
        for what, extreme in (("deepest cut", totals.deepest_cut), ("highest fill", totals.highest_fill)):
            if extreme.height:
                self._feedback.note(f"The {what} is {extreme.height:.6g}, at {extreme.place_on(dem.grid)}.")

    def _cubic_metres(self, volume: Volume) -> float | None:
        dem = self._plan.dem
        if not dem.grid.crs:  # Then cells have no area.
            return None
        if not self.totals.cut.total and not self.totals.fill.total:  # Then the unit does not matter.
            return 0.0
        metres = metres_per_height(self._plan.z_unit, dem)
        if math.isnan(metres):
            self._feedback.warn(f"There are no volumes in cubic metres. {why_unknown(dem)}")
            return None
        return volume.total * metres


@contextmanager
def _open_edit(
    first_plan: DemPlan, form: RasterFormat, attempt: int, scheduler: object, feedback: Feedback
) -> Iterator[DemEdit]:
    plan = replace(first_plan, format=form)
    destinations = [*(raster.destination for raster in plan.rasters), *plan.other_outputs]
    with open_workspace(first_plan, destinations, feedback, attempt) as place, ExitStack() as cleanup:
        stages, checkpoint, shared_folders = place
        checkpoint.depend_on(form.band)
        for source in plan.sources:
            cleanup.callback(source.close)
        raster_stages = stages[: len(plan.rasters)]
        folders = [str(stage.scratch) for stage in raster_stages] + shared_folders
        runner = cleanup.enter_context(
            start_runner(plan.threads, scheduler, plan.sources, folders, checkpoint, feedback)
        )
        with refusing_changes(plan.sources), ExitStack() as open_sinks:
            sinks = [
                open_sinks.enter_context(open_sink(raster.format, stage, plan.tiling.shape, runner, feedback))
                for raster, stage in zip(plan.rasters, raster_stages)
            ]
            yield DemEdit(plan, stages, sinks, runner, feedback)
        feedback.finish()
