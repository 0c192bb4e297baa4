"""Running a job that edits a DEM: writing the painted tiles, and adding them up.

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
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..engine.tiling import LazyTiles, Tile
from ..feedback import Feedback
from ..rasters.nodata import spelled, warn_of_fill_values
from ..tables.columns import Contents
from ..tables.table import Table
from .cut_and_fill import Extreme, Totals, Volume
from .paint import NeedsFloats, NodataIsTaken, OutputBand, PaintedTile, TilePainter
from .plan import EditPlan
from .run import DemRun, start_run
from .z_unit import likely_metres_per_height, metres_per_height, why_unknown

Payload = TypeVar("Payload")
Painted = TypeVar("Painted", bound=PaintedTile)
Plan = TypeVar("Plan", bound=EditPlan)
Summary = TypeVar("Summary", bound="DemSummary")

WIDER_BANK = "Make BANK_WIDTH at least the greatest depth or height times SIDE_SLOPE."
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
    """Run a job, within `start_run`.

    Only the work shows whether the DEM's own type and nodata value can hold the result. They nearly always can, and
    the DEM's blocks are then copied as they are. If not, the job begins anew, with another format in its plan.
    """
    form, attempt = plan.format, 0
    while True:
        tried = replace(plan, format=form)
        try:
            with start_run(plan, tried.rasters, plan.tiling.shape, scheduler, feedback, attempt) as run:
                return job(tried, DemEdit(**vars(replace(run, plan=tried))))
        except NeedsFloats:
            form = form.with_floats()
            feedback.note(f"The DEM's type would round a depth or an offset, so the output is {form.band.dtype}.")
        except NodataIsTaken as error:
            (stored,) = error.args
            form = form.with_another_nodata(stored)
            mark = "a mask band" if form.band.nodata_tag is None else f"the value {spelled(form.band.nodata_tag)}"
            feedback.note(f"A height is stored as {spelled(stored)}, so the output marks missing cells with {mark}.")
        attempt += 1


@dataclass
class DemEdit(DemRun):
    """The run of a job that edits its DEM."""

    plan: EditPlan
    totals: Totals = field(default_factory=Totals)

    def tile_painter(self, *, relative: bool, apply: str, fill_voids: bool) -> TilePainter:
        """`apply` is a choice of APPLY. A `relative` level is added to its cell, instead of replacing it."""
        plan = self.plan
        band = OutputBand(plan.dem.bands[0], plan.format, relative=relative, apply=apply, fill_voids=fill_voids)
        change = self.sinks[1] if plan.change else None
        nodata = plan.change.format.band.nodata_tag if plan.change else None
        return TilePainter(plan.dem, band, plan.measures.areas(self.feedback), self.sinks[0], change, nodata)

    def paint(
        self,
        task: Callable[[Tile[Payload | None]], Painted],
        indexes: Sequence[int],
        payload_at: Callable[[int], Payload],
        share: float,
        phase: str = "Burning",
        halo: int = 0,
    ) -> Iterator[Painted]:
        """Write the rasters with `share` of the progress that remains, and yield what the task gives for each tile.

        `indexes` are those of the tiles that may change, in order. If a sink needs the others too, the task gets them
        with None as their payload. The rasters are whole, and the totals complete, only once the iterator has ended.
        `halo` is that of `LazyTiles`.
        """
        tiling = self.plan.tiling
        may_change = set(indexes)

        def tile_at(index: int) -> Tile[Payload | None]:
            return Tile(index, payload_at(index) if index in may_change else None)

        needs_all_tiles = any(sink.needs_all_tiles for sink in self.sinks)
        all_tiles = LazyTiles(tiling, range(len(tiling)) if needs_all_tiles else indexes, tile_at, halo=halo)

        finishing_share = max(sink.finishing_share for sink in self.sinks)
        self.feedback.phase(phase, share * (1 - finishing_share))
        for painted in self.runner.map_in_any_order(task, all_tiles):
            for sink, tile in zip(self.sinks, (painted.output, painted.change)):
                if tile is not None:
                    sink.add(tile)
            self.totals.add(painted.totals)
            yield painted
        for sink in self.sinks:
            sink.finish(share / len(self.sinks))
        self._tell_of_totals()

    def warn_of_bank_step(self, feature_at: Callable[[Extreme], int], cure: str = WIDER_BANK) -> None:
        """After painting. The function gives the index of the feature whose bank has a cell."""
        plan, step = self.plan, self.totals.bank_step
        if step.height * likely_metres_per_height(plan.z_unit, plan.dem) >= _LEAST_STEP_METRES:
            self.feedback.warn(
                f"A side slope does not reach the ground, and so ends in a step. The highest is {step.height:.3g}, "
                f"beside feature number {feature_at(step) + 1} at {step.place_on(plan.dem.grid)}. {cure}"
            )

    def summary(self, region_count: int | None, skipped_regions: int | None, report: Contents | None) -> BurnSummary:
        """That of a burn, after painting."""
        totals = vars(self.summary_of_totals())
        return BurnSummary(
            **totals, region_count=region_count, skipped_regions=skipped_regions, regions=self.table(report)
        )

    def summary_of_totals(self) -> DemSummary:
        """After painting. Its list of warnings is the feedback's own, and so gets those that are yet to come."""
        return DemSummary(
            output=self.stage_of(self.plan.output).name,
            burned_cells=self.totals.written_cells,
            warnings=self.feedback.warnings,
            cut_m3=self._cubic_metres(self.totals.cut),
            fill_m3=self._cubic_metres(self.totals.fill),
            deepest_cut=self.totals.deepest_cut.height,
            highest_fill=self.totals.highest_fill.height,
        )

    def _tell_of_totals(self) -> None:
        dem, totals = self.plan.dem, self.totals
        warn_of_fill_values({dem.name: totals.fill_values}, self.feedback)
        for what, extreme in (("deepest cut", totals.deepest_cut), ("highest fill", totals.highest_fill)):
            if extreme.height:
                self.feedback.note(f"The {what} is {extreme.height:.6g}, at {extreme.place_on(dem.grid)}.")

    def _cubic_metres(self, volume: Volume) -> float | None:
        dem = self.plan.dem
        if not dem.grid.crs:  # Then cells have no area.
            return None
        if not self.totals.cut.total and not self.totals.fill.total:  # Then the unit does not matter.
            return 0.0
        metres = metres_per_height(self.plan.z_unit, dem)
        if math.isnan(metres):
            self.feedback.warn(f"There are no volumes in cubic metres. {why_unknown(dem)}")
            return None
        return volume.total * metres
