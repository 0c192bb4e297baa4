"""The CHART of a burn of rivers: the long profile, the totals and the deepest cuts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from os.path import basename

import numpy as np

from ..dem.z_unit import unit_name
from ..geo import crs
from ..geo.grid import Grid
from ..kernels.rivers.levels import nodes_down_from
from ..outputs.chart import LEFT, RIGHT, TOP, Axis, height_axis, line, number, page, plot
from .levels import LevelledRivers
from .network import Lines
from .plan import RiverPlan
from .report import RiverSummary, first_regions

DEEPEST_CUTS = 10
CELLS_BETWEEN_CUTS = 10  # Without a gap, the deepest cuts would all be cells of one place.

_METRES_FOR_KILOMETRES = 2000  # A longer river is measured in kilometres.


@dataclass(frozen=True)
class Cut:
    """A cell that was lowered. `x` and `y` are in the DEM's CRS."""

    x: float
    y: float
    before: float
    after: float
    region: int


@dataclass(frozen=True)
class ChartFacts:
    """All texts are shown as they are, and never taken for HTML."""

    title: str
    height_unit: str
    crs_name: str
    # An entry for each cell of the longest river, from its source to its outlet. A height that is missing is NaN.
    to_outlet_m: np.ndarray
    before: np.ndarray
    after: np.ndarray
    totals: Sequence[tuple[str, str]]  # Each is a label and its value.
    deepest: Sequence[Cut]  # The deepest first.


def chart_facts(plan: RiverPlan, lines: Lines, rivers: LevelledRivers, summary: RiverSummary) -> ChartFacts:
    grid = plan.dem.grid
    longest = _longest_river(rivers)
    totals = {
        "River cells": len(rivers.network.cells),
        "Changed cells": summary.burned_cells,
        "Cut, m³": summary.cut_m3,
        "Fill, m³": summary.fill_m3,
        "Reversed lines": summary.reversed_lines,
        "Blocked places": summary.blocked_places,
    }
    return ChartFacts(
        title=f"{basename(plan.rivers.name)} burned into {basename(plan.dem.name)}",
        height_unit=unit_name(plan.z_unit, plan.dem),
        crs_name=crs.describe(grid.crs) if grid.crs else "",
        to_outlet_m=rivers.graph.main_ways.metres[rivers.graph.flow.pools[longest]],
        before=rivers.before[longest],
        after=rivers.after[longest],
        totals=[(name, f"{total:,.0f}") for name, total in totals.items() if total is not None],
        deepest=_deepest_cuts(lines, rivers, grid),
    )


def _longest_river(rivers: LevelledRivers) -> np.ndarray:
    """Its cells, from the source to the outlet."""
    graph = rivers.graph
    cell_count = len(graph.cells)
    if not cell_count:
        return np.empty(0, np.int64)
    source = graph.metres_to_outlet()[:cell_count].argmax()
    nodes = nodes_down_from(graph.flow, graph.main_ways, int(graph.flow.pools[source]))
    return nodes[nodes < cell_count]


def _deepest_cuts(lines: Lines, rivers: LevelledRivers, grid: Grid) -> list[Cut]:
    depths = rivers.before - rivers.after
    cut_cells = _deepest_first(depths, DEEPEST_CUTS * (2 * CELLS_BETWEEN_CUTS) ** 2)  # No more lie near those listed.
    columns, rows = rivers.network.cells.subset(cut_cells).centres()
    regions = first_regions(lines, rivers)
    remaining = depths[cut_cells]
    cuts: list[Cut] = []
    while len(cuts) < DEEPEST_CUTS and remaining.any():
        deepest = remaining.argmax()
        cell = cut_cells[deepest]
        x, y = grid.to_map(float(columns[deepest]), float(rows[deepest]))
        cuts.append(Cut(x, y, float(rivers.before[cell]), float(rivers.after[cell]), int(regions[cell])))
        remaining[np.hypot(columns - columns[deepest], rows - rows[deepest]) < CELLS_BETWEEN_CUTS] = 0
    return cuts


def _deepest_first(depths: np.ndarray, count: int) -> np.ndarray:
    """Up to so many of the cells that were cut. Those of equal depth keep their order.

    On 2 million cells, partitioning first is about 16 times as fast as sorting all.
    """
    cells = np.flatnonzero(depths > 0)
    if len(cells) > count:
        cut = depths[cells]
        cells = cells[cut >= np.partition(cut, -count)[-count]]
    return cells[np.argsort(-depths[cells], kind="stable")[:count]]


def chart_page(facts: ChartFacts) -> str:
    body = f"""<h2>The longest river, from its source to its outlet</h2>
{_profile(facts)}
<div class="tables">
<section><h2>Totals</h2>
{_totals(facts.totals)}
</section>
<section><h2>The deepest cuts</h2>
{_cuts(facts)}
</section>
</div>"""
    return page(facts.title, body)


def _profile(facts: ChartFacts) -> str:
    before = np.asarray(facts.before, np.float64)
    after = np.asarray(facts.after, np.float64)
    heights = np.concatenate([before, after])
    heights = heights[np.isfinite(heights)]
    if not len(heights):
        return "<p>No river crosses a cell that has a height.</p>"

    distances = np.asarray(facts.to_outlet_m, np.float64)
    distance_unit = "m"
    if distances.max() > _METRES_FOR_KILOMETRES:
        distances = distances / 1000
        distance_unit = "km"
    across = Axis(0, float(distances.max()) or 1, RIGHT, LEFT, f"Distance to the outlet ({distance_unit})")
    up = height_axis(float(heights.min()), float(heights.max()), "Height", facts.height_unit)
    x = across.place(distances)
    parts = [
        *line("before", "#c9772b", 1.2, x, up.place(before), legend_y=TOP + 18),
        *line("after", "#0b5cad", 1.8, x, up.place(after), legend_y=TOP + 38),
    ]
    return plot("The long profile before and after", across, up, parts)


def _totals(totals: Sequence[tuple[str, str]]) -> str:
    rows = [f'<tr><th scope="row">{escape(label)}</th><td>{escape(value)}</td></tr>' for label, value in totals]
    return "\n".join(["<table>", *rows, "</table>"])


def _cuts(facts: ChartFacts) -> str:
    cuts = facts.deepest
    if not cuts:
        return "<p>No cell was lowered.</p>"
    may_be_degrees = all(abs(cut.x) <= 360 and abs(cut.y) <= 90 for cut in cuts)
    decimals = 6 if may_be_degrees else 2
    titles = "".join(f"<th>{title}</th>" for title in ("Cut", "Before", "After", "X", "Y", "Region"))
    rows = [f"<tr>{titles}</tr>"]
    for cut in cuts:
        heights = [number(height, 2) for height in (cut.before - cut.after, cut.before, cut.after)]
        # Without separators, so that they can be pasted into the coordinate box of QGIS.
        coordinates = [f"{coordinate:.{decimals}f}" for coordinate in (cut.x, cut.y)]
        cells = "".join(f"<td>{escape(text)}</td>" for text in (*heights, *coordinates, str(cut.region)))
        rows.append(f"<tr>{cells}</tr>")
    units = {"Heights": facts.height_unit, "Coordinates": facts.crs_name}
    note = " ".join(f"{subject} are in {unit}." for subject, unit in units.items() if unit)
    return "\n".join(["<table>", *rows, "</table>", f"<p>{escape(note)}</p>"])
