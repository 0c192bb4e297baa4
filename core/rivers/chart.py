"""The CHART of a burn of rivers: an HTML page that needs nothing but itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from os.path import basename
from typing import NamedTuple

import numpy as np

from ..geo import crs
from ..geo.grid import Grid
from ..kernels.rivers.levels import nodes_down_from
from .levels import LevelledRivers
from .network import Lines
from .plan import RiverPlan
from .report import RiverSummary, first_regions

DEEPEST_CUTS = 10
CELLS_BETWEEN_CUTS = 10  # Without a gap, the deepest cuts would all be cells of one place.

# The picture, and the edges of the plot in it, in the units of the SVG.
_WIDTH, _HEIGHT = 960, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 936, 16, 366
_COLUMNS = 2 * (_RIGHT - _LEFT)  # A line is thinned to so many, which is enough for a screen of double density.
_MOST_TICKS = 8
_METRES_FOR_KILOMETRES = 2000  # A longer river is measured in kilometres.

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 960px; margin: 1.5em auto;
  padding: 0 1em; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; margin: 1.2em 0 0.4em; }
svg { width: 100%; height: auto; font-size: 13px; }
.tables { display: flex; flex-wrap: wrap; gap: 0 3em; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15em 0.6em; border-bottom: 1px solid #ddd; text-align: right; }
th[scope=row] { text-align: left; font-weight: normal; padding-left: 0; }
p { color: #555; }
"""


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
        height_unit=plan.dem.bands[0].unit if plan.z_unit == "auto" else plan.z_unit,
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
    title = escape(facts.title)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<h2>The longest river, from its source to its outlet</h2>
{_profile(facts)}
<div class="tables">
<section><h2>Totals</h2>
{_totals(facts.totals)}
</section>
<section><h2>The deepest cuts</h2>
{_cuts(facts)}
</section>
</div>
</body>
</html>
"""


class _Axis(NamedTuple):
    """Puts the values from `low` to `high` at the places from `low_place` to `high_place` in the picture."""

    low: float
    high: float
    low_place: float
    high_place: float

    def place(self, values: np.ndarray) -> np.ndarray:
        shares = (values - self.low) / (self.high - self.low)
        return self.low_place + shares * (self.high_place - self.low_place)

    def ticks(self) -> list[tuple[float, str]]:
        """The place and the label of some round values."""
        least_step = (self.high - self.low) / _MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_step)
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        decimals = max(0, -math.floor(math.log10(step)))
        return [(place, _number(value, decimals)) for place, value in zip(self.place(values), values)]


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
    across = _Axis(0, float(distances.max()) or 1, _RIGHT, _LEFT)
    up = _height_axis(float(heights.min()), float(heights.max()))
    height_title = f"Height ({facts.height_unit})" if facts.height_unit else "Height"
    x = across.place(distances)
    parts = [
        *_grid(across, up),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 10, f"Distance to the outlet ({distance_unit})", "middle"),
        f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 14, height_title, "middle")}</g>',
        *_line("before", "#c9772b", 1.2, x, up.place(before), legend_y=_TOP + 18),
        *_line("after", "#0b5cad", 1.8, x, up.place(after), legend_y=_TOP + 38),
    ]
    opening = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="The long profile before and after">'
    return "\n".join([opening, *parts, "</svg>"])


def _height_axis(lowest: float, highest: float) -> _Axis:
    """With a margin, so that no line lies on the border, and a level river has an axis too."""
    span = max(highest - lowest, 1e-6 * abs(highest), 0.01)
    return _Axis(lowest - 0.05 * span, highest + 0.05 * span, _BOTTOM, _TOP)


def _grid(across: _Axis, up: _Axis) -> list[str]:
    parts = []
    for x, label in across.ticks():
        parts.append(f'<path d="M{x:.1f} {_TOP}V{_BOTTOM}" stroke="#e6e6e6"/>')
        parts.append(_text(x, _BOTTOM + 18, label, "middle"))
    for y, label in up.ticks():
        parts.append(f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#e6e6e6"/>')
        parts.append(_text(_LEFT - 8, y + 4, label, "end"))
    parts.append(f'<path d="M{_LEFT} {_TOP}H{_RIGHT}V{_BOTTOM}H{_LEFT}Z" fill="none" stroke="#888"/>')
    return parts


def _line(name: str, colour: str, width: float, x: np.ndarray, y: np.ndarray, legend_y: float) -> list[str]:
    """A line with its entry in the legend. That is at the top right, which a falling river leaves free."""
    pen = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round" stroke-linecap="round"'
    return [
        f'<path id="{name}" d="{_path(x, y)}" {pen}/>',
        f'<path d="M{_RIGHT - 96} {legend_y - 4}h28" {pen}/>',
        _text(_RIGHT - 60, legend_y, name, "start"),
    ]


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """SVG path data that looks like the whole line, with at most four points for each column of pixels.

    Those are the column's first, last, lowest and highest. A gap shows where `y` is missing between two columns.
    """
    known = np.flatnonzero(np.isfinite(y))
    if not len(known):
        return ""
    columns = np.floor((x[known] - _LEFT) * (_COLUMNS / (_RIGHT - _LEFT)))
    commands = []
    previous = None
    for points in np.split(known, np.flatnonzero(np.diff(columns)) + 1):
        if previous != points[0] - 1:
            commands.append(f"M{x[points[0]]:.1f} {y[points[0]]:.1f}")
        # The first is drawn to even after a move, so that a point between two gaps shows as a dot.
        kept = {points[0], points[y[points].argmin()], points[y[points].argmax()], points[-1]}
        commands += [f"L{x[point]:.1f} {y[point]:.1f}" for point in sorted(kept)]
        previous = points[-1]
    return "".join(commands)


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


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
        heights = [_number(height, 2) for height in (cut.before - cut.after, cut.before, cut.after)]
        # Without separators, so that they can be pasted into the coordinate box of QGIS.
        coordinates = [f"{coordinate:.{decimals}f}" for coordinate in (cut.x, cut.y)]
        cells = "".join(f"<td>{escape(text)}</td>" for text in (*heights, *coordinates, str(cut.region)))
        rows.append(f"<tr>{cells}</tr>")
    units = {"Heights": facts.height_unit, "Coordinates": facts.crs_name}
    note = " ".join(f"{subject} are in {unit}." for subject, unit in units.items() if unit)
    return "\n".join(["<table>", *rows, "</table>", f"<p>{escape(note)}</p>"])


def _number(value: float, decimals: int) -> str:
    """A value that is far too large for a height, such as an undeclared nodata value, gets an exponent."""
    return f"{value:,.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"
