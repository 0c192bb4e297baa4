"""The CHART of storage curves: the volume and the area against the level, with their table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from html import escape
from os.path import basename

import numpy as np

from ..outputs.chart import LEFT, RIGHT, Axis, height_axis, line, number, page, plot
from .plan import COLUMNS, StoragePlan

MOST_ZONES = 20
MOST_ROWS = 200  # Of a zone's table.


def chart_page(
    plan: StoragePlan, columns: Mapping[str, np.ndarray], firsts: np.ndarray, name_of: Callable[[int], str]
) -> str:
    """The rows of zone `z` in the table are those from `firsts[z]` to before `firsts[z + 1]`."""
    zones = np.flatnonzero(np.diff(firsts))
    largest = zones[np.argsort(-columns["volume_m3"][firsts[zones + 1] - 1], kind="stable")][:MOST_ZONES]
    parts = [] if len(zones) else ["<p>No zone has a cell with a height.</p>"]
    if len(zones) > MOST_ZONES:
        parts.append(f"<p>These are the {MOST_ZONES} largest of {len(zones):,} zones. The table has all.</p>")
    for zone in largest.tolist():
        curve = [columns[title][firsts[zone] : firsts[zone + 1]] for title in COLUMNS]
        levels, _, areas, volumes = curve
        up = height_axis(float(levels[0]), float(levels[-1]), "Level", plan.height_unit)
        parts += [
            f"<h2>{escape(name_of(zone))}</h2>",
            f"<p>At the level {levels[-1]:.6g}, {volumes[-1]:,.0f} m³ cover {areas[-1]:,.0f} m².</p>",
            _plot(f"volume{zone}", "Volume (m³)", "#0b5cad", volumes, up, levels),
            _plot(f"area{zone}", "Area (m²)", "#c9772b", areas, up, levels),
            _table(np.column_stack(curve)) if len(levels) <= MOST_ROWS else "",
        ]
    return page(f"Storage curves of {basename(plan.dem.name)}", "\n".join(parts))


def _plot(name: str, title: str, colour: str, values: np.ndarray, up: Axis, levels: np.ndarray) -> str:
    across = Axis(0, 1.05 * float(values[-1]) or 1, LEFT, RIGHT, title)
    return plot(f"{title} by level", across, up, line(name, colour, 1.8, across.place(values), up.place(levels)))


def _table(rows: np.ndarray) -> str:
    titles = "".join(f"<th>{title}</th>" for title in ("Level", "Depth", "Area, m²", "Volume, m³"))
    cells = ("".join(f"<td>{number(*pair)}</td>" for pair in zip(row, (3, 3, 1, 1))) for row in rows)
    lines = [f"<tr>{row}</tr>" for row in (titles, *cells)]
    return "\n".join(["<details><summary>Table</summary><table>", *lines, "</table></details>"])
