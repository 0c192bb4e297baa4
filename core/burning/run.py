"""A burn from start to end: survey the regions, measure the shared ones, paint, and publish."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ..engine import groups
from ..engine.runner import fold
from ..feedback import Feedback
from ..writing.table_file import write_table
from .canvas import check_rounding
from .feature_survey import surveyed_features
from .frame import Frame, in_frame
from .mask_regions import MaskSurvey
from .painter import Painted, Painter
from .plan import BurnPlan, MaskPlan
from .regions import Payload, Survey
from .sampling import shared_statistics
from .summary import BurnSummary


class _RegionTotals:
    """What became of the regions, over all painted tiles."""

    def __init__(self, shared_count: int) -> None:
        self.inner_regions = 0
        self.inner_unsampled = 0
        self.shared_has_cells = np.zeros(shared_count, bool)

    def add(self, tile: Painted) -> None:
        self.inner_regions += tile.inner_regions
        self.inner_unsampled += tile.inner_unsampled
        self.shared_has_cells[tile.shared_regions] = True


def run(plan: BurnPlan, scheduler: object, feedback: Feedback) -> BurnSummary:
    def burn(plan: BurnPlan, frame: Frame) -> BurnSummary:
        if isinstance(plan.regions, MaskPlan):
            if not plan.rule.method.amount_is_a_height:
                check_rounding(plan.regions.selection.possible_amounts, plan.format, feedback)
            return _burn(plan, MaskSurvey(plan, plan.regions, frame.runner, feedback), frame, feedback)
        with surveyed_features(plan, plan.regions, frame, feedback) as survey:
            summary = _burn(plan, survey, frame, feedback)
            frame.warn_of_bank_step(lambda step: survey.first_feature_of(step.region))
            return summary

    return in_frame(burn, plan, scheduler, feedback)


def _burn(plan: BurnPlan, survey: Survey[Payload], frame: Frame, feedback: Feedback) -> BurnSummary:
    rule = plan.rule
    statistics = shared_statistics(plan, survey, frame.runner, feedback)
    tile_painter = frame.tile_painter(relative=rule.method.is_relative, apply=rule.apply, fill_voids=rule.fill_voids)
    painter = Painter(plan, survey.finder, statistics, tile_painter)

    share = 0.7 if plan.report_destination else 0.95  # Of the progress that remains: a report may follow.
    totals = _RegionTotals(survey.shared_count)
    painted = frame.paint(painter, survey.tiles.indexes, lambda index: survey.tiles.item_at(index).payload, share)
    measured = _add_up(painted, totals)

    with_cells = totals.inner_regions + int(totals.shared_has_cells.sum())
    unsampled = _unsampled(plan, totals, statistics, feedback)
    counts = survey.account(with_cells, unsampled)
    has_levels = with_cells > unsampled  # If no region has one, the user has just been told why.
    if has_levels and not frame.totals.changed_cells:
        feedback.warn(f"The burn changed no cell. {_why_unchanged(plan, frame.totals.written_cells)}")

    report = survey.report(measured) if plan.reports else None
    if report and plan.report_destination:
        write_table(frame.stage_of(plan.report_destination), report, feedback)
    return frame.summary(counts.total, counts.skipped, report)


def _add_up(tiles: Iterable[Painted], totals: _RegionTotals) -> groups.Groups | None:
    """Add each tile to the totals as it is painted. Returns what they measured for the report, if any."""

    def reports() -> Iterator[groups.Groups]:
        for tile in tiles:
            totals.add(tile)
            if tile.report is not None:
                yield tile.report

    # The reports are merged as they come, so that they are never all in memory.
    remaining = reports()
    first = next(remaining, None)
    return None if first is None else fold(chain([first], remaining), groups.merge)


def _why_unchanged(plan: BurnPlan, written_cells: int) -> str:
    """The likely cause, and its cure, when regions had cells and levels but left the DEM as it was."""
    rule = plan.rule
    if written_cells:
        rounding = (
            ""
            if plan.format.band.dtype.kind == "f"
            else " If a small change was rounded away, set DATA_TYPE to float32."
        )
        return f"Every cell had its new height already. Check the burn value or OFFSET.{rounding}"
    if rule.apply == "always":
        cure = "" if rule.method.is_relative else " To give such cells a level, set FILL_VOIDS."
        return f"The likely cause is that the DEM is missing under all regions.{cure}"
    if rule.method.is_relative:
        return (
            f"APPLY is '{rule.apply}', and METHOD '{rule.method.name}' lowers by a positive burn value and raises by a "
            "negative one. Check its sign, or choose APPLY 'always'."
        )
    side = "above" if rule.apply == "raise" else "below"
    return f"APPLY is '{rule.apply}', and no level lies {side} the DEM. Check the levels, or choose APPLY 'always'."


def _unsampled(plan: BurnPlan, totals: _RegionTotals, shared_statistics: np.ndarray, feedback: Feedback) -> int:
    """How many regions have cells but no statistic, of which the user is told."""
    if plan.rule.sample is None:
        return 0
    count = totals.inner_unsampled + int(np.isnan(shared_statistics[totals.shared_has_cells]).sum())
    if count:
        under = "under them (for voids, try SAMPLE 'shoreline' with FILL_VOIDS)"
        where = "on their shore" if plan.rule.samples_the_shore else under
        feedback.warn(f"{count:,} region(s) were left untouched because the DEM has no value {where}.")
    return count
