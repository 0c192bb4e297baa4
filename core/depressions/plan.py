"""What removing depressions will do, checked before any work."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass, replace

from ..dem.plan import (
    EditPlan,
    WantedTable,
    input_files_of,
    open_dem,
    optional_table,
    plan_edit,
    wanted_table,
)
from ..dem.z_unit import likely_metres_per_height, metres_per_height, why_unknown
from ..engine.job import planning, refuse_unplaced
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..parameters import Options
from ..parsing import is_empty
from ..tables.write import check_table
from .breach import SQUARE_SIDE
from .report import sample_tables

USUAL_LENGTH_CELLS = 100
USUAL_DEPTH_METRES = 0.5
MOST_SEARCHED_SIDE = 4096  # Of a square with its halo. A thread needs some 25 bytes for each of its cells.


@dataclass(frozen=True)
class DepressionPlan(EditPlan):
    is_breaching: bool
    max_length: float | None  # In metres. None stands for USUAL_LENGTH_CELLS.
    halo: int  # The most cells that a cut of that length has.
    max_cut: float  # Infinite if there is no limit.
    sinks: FeatureSource | None
    holes_drain: bool
    fill_voids: bool
    min_depth: float  # In the DEM's units.
    breaches: WantedTable | None
    depressions: WantedTable | None


def plan_removal(options: Options, host: Feedback | None = None) -> DepressionPlan:
    feedback = planning(host)
    is_breaching = options.method == "breach"
    max_length, max_cut = options.max_length, options.max_cut
    sinks = None if is_empty(options.sinks) else open_features(options.sinks)
    with closing(open_dem(options, feedback)) as dem:
        refuse_unplaced([dem], [sinks])
        input_files = input_files_of(dem, sinks.files if sinks else ())
        breaches = optional_table("BREACHES", options.breaches, input_files)
        depressions = optional_table("DEPRESSIONS", options.depressions, input_files)
        edit_plan = plan_edit(options, dem, input_files, feedback, [breaches, depressions])
    plan = DepressionPlan(
        **vars(edit_plan),
        is_breaching=is_breaching,
        max_length=None if max_length is None else float(max_length),
        halo=_halo(max_length, edit_plan, feedback) if is_breaching else 0,
        max_cut=math.inf if max_cut is None else float(max_cut),
        sinks=sinks,
        holes_drain=options.holes == "drain",
        fill_voids=options.fill_voids,
        min_depth=_min_depth(options.min_depth, edit_plan),
        breaches=wanted_table(options.breaches, breaches),
        depressions=wanted_table(options.depressions, depressions),
    )
    for destination, sample in zip((breaches, depressions), sample_tables(dem.grid)):
        if destination:
            check_table(destination, sample)
    _warn(plan, options, feedback)
    return replace(plan, warnings=tuple(feedback.warnings))


def _halo(max_length: float | None, plan: EditPlan, feedback: Feedback) -> int:
    if max_length is None:
        return USUAL_LENGTH_CELLS
    grid = plan.dem.grid
    cells_per_metre = plan.measures.lengths(feedback).most_cells_per_metre()
    halo = math.ceil(min(max_length * cells_per_metre, grid.height * grid.width))
    side = SQUARE_SIDE + 2 * halo
    if min(side, grid.height) * min(side, grid.width) > MOST_SEARCHED_SIDE**2:
        widest = (MOST_SEARCHED_SIDE - SQUARE_SIDE) // 2
        raise TerraburnError(
            f"MAX_LENGTH is {max_length:g} m, which spans {max_length * cells_per_metre:,.10g} cells of this DEM. A "
            f"search holds all cells within that length in memory, so the limit is {widest:,} cells. Give at most "
            f"{math.floor(widest / cells_per_metre * 100) / 100:.10g} m, and open longer cuts first with Burn features."
        )
    return halo


def _min_depth(given: float | None, plan: EditPlan) -> float:
    return USUAL_DEPTH_METRES / likely_metres_per_height(plan.z_unit, plan.dem) if given is None else float(given)


def _warn(plan: DepressionPlan, options: Options, feedback: Feedback) -> None:
    if not plan.is_breaching:
        for name, given in (("MAX_LENGTH", options.max_length), ("MAX_CUT", options.max_cut)):
            if given is not None:
                feedback.warn(f"{name} does nothing with METHOD 'fill'. To use it, choose 'breach'.")
        if plan.breaches:
            feedback.warn("BREACHES is empty, since METHOD 'fill' cuts nothing. To find culverts, choose 'breach'.")
    if plan.holes_drain and plan.fill_voids:
        feedback.warn("FILL_VOIDS does nothing with HOLES 'drain'. To fill the holes, choose 'cross'.")
    uses_usual_depth = options.min_depth is None and (plan.breaches or plan.depressions)
    if uses_usual_depth and math.isnan(metres_per_height(plan.z_unit, plan.dem)):
        feedback.warn(f"MIN_DEPTH is taken as {plan.min_depth:g} in the DEM's units. {why_unknown(plan.dem)}")
