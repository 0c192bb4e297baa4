"""What the CHART shows of a run."""

from __future__ import annotations

from os.path import basename

import numpy as np

from ..earth import crs
from ..earth.grid import Grid
from ..kernels.rivers.flow import nodes_down_from
from .chart import ChartFacts, Cut
from .lines import Lines
from .plan import RiverPlan
from .report import first_regions
from .solution import Solution
from .summary import RiverSummary

DEEPEST_CUTS = 10
CELLS_BETWEEN_CUTS = 10  # Without a gap, the deepest cuts would all be cells of one place.


def chart_facts(plan: RiverPlan, lines: Lines, solution: Solution, summary: RiverSummary) -> ChartFacts:
    grid = plan.dem.grid
    longest = _longest_river(solution)
    totals = {
        "River cells": len(solution.network.cells),
        "Changed cells": summary.burned_cells,
        "Cut, m³": summary.cut_m3,
        "Fill, m³": summary.fill_m3,
        "Reversed lines": summary.reversed_lines,
        "Blocked places": summary.blocked_places,
    }
    return ChartFacts(
        title=f"{basename(plan.rivers.name)} burned into {basename(plan.dem.name)}",
        height_unit=plan.dem.bands[0].unit if plan.z_unit == "auto" else plan.z_unit,
        crs_name=crs.describe(grid.crs) if grid.crs else "",
        to_outlet_m=solution.streams.main_ways.metres[solution.streams.flow.pools[longest]],
        before=solution.before[longest],
        after=solution.after[longest],
        totals=[(name, f"{total:,.0f}") for name, total in totals.items() if total is not None],
        deepest=_deepest_cuts(lines, solution, grid),
    )


def _longest_river(solution: Solution) -> np.ndarray:
    """Its cells, from the source to the outlet."""
    streams = solution.streams
    cell_count = len(streams.cells)
    if not cell_count:
        return np.empty(0, np.int64)
    source = streams.metres_to_outlet()[:cell_count].argmax()
    nodes = nodes_down_from(streams.flow, streams.main_ways, int(streams.flow.pools[source]))
    return nodes[nodes < cell_count]


def _deepest_cuts(lines: Lines, solution: Solution, grid: Grid) -> list[Cut]:
    depths = solution.before - solution.after
    cut_cells = _deepest_first(depths, DEEPEST_CUTS * (2 * CELLS_BETWEEN_CUTS) ** 2)  # No more lie near those listed.
    columns, rows = solution.network.cells.subset(cut_cells).centres()
    regions = first_regions(lines, solution)
    remaining = depths[cut_cells]
    cuts: list[Cut] = []
    while len(cuts) < DEEPEST_CUTS and remaining.any():
        deepest = remaining.argmax()
        cell = cut_cells[deepest]
        x, y = grid.to_map(float(columns[deepest]), float(rows[deepest]))
        cuts.append(Cut(x, y, float(solution.before[cell]), float(solution.after[cell]), int(regions[cell])))
        remaining[np.hypot(columns - columns[deepest], rows - rows[deepest]) < CELLS_BETWEEN_CUTS] = 0
    return cuts


def _deepest_first(depths: np.ndarray, count: int) -> np.ndarray:
    """Up to so many of the cells that were cut. Those of equal depth keep their order."""
    cells = np.flatnonzero(depths > 0)
    if len(cells) > count:
        cut = depths[cells]
        cells = cells[cut >= np.partition(cut, -count)[-count]]
    return cells[np.argsort(-depths[cells], kind="stable")[:count]]
