"""Charts, as an HTML page that needs nothing but itself. Texts are shown as they are, and never taken for HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from ..gdal_utils import writing
from .staging import Stage

# The picture, and the edges of the plot in it, in the units of the SVG.
_WIDTH, _HEIGHT = 960, 420
LEFT, RIGHT, TOP, BOTTOM = 76, 936, 16, 366
_COLUMNS = 2 * (RIGHT - LEFT)  # A line is thinned to so many, which is enough for a screen of double density.
_MOST_TICKS = 8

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


def page(title: str, body: str) -> str:
    """The body is HTML."""
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}
</body>
</html>
"""


def write_page(stage: Stage, html: str) -> None:
    with writing(stage.name):
        stage.path.write_text(html, encoding="utf-8")


def round_steps(least: np.ndarray) -> np.ndarray:
    """For each positive number, the first that is no less among 1, 2 and 5 times the powers of ten."""
    powers = 10.0 ** np.floor(np.log10(least))
    factors = np.array([1, 2, 5, 10])
    return factors[np.searchsorted(factors[:-1], least / powers)] * powers


class Axis(NamedTuple):
    """Puts the values from `low` to `high` at the places from `low_place` to `high_place` in the picture."""

    low: float
    high: float
    low_place: float
    high_place: float
    title: str

    def place(self, values: np.ndarray) -> np.ndarray:
        shares = (values - self.low) / (self.high - self.low)
        return self.low_place + shares * (self.high_place - self.low_place)

    def ticks(self) -> list[tuple[float, str]]:
        """The place and the label of some round values."""
        step = float(round_steps(np.array((self.high - self.low) / _MOST_TICKS)))
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        decimals = max(0, -math.floor(math.log10(step)))
        return [(place, number(value, decimals)) for place, value in zip(self.place(values), values)]


def plot(label: str, across: Axis, up: Axis, parts: Sequence[str]) -> str:
    """An SVG with its axes, and the parts of `line` on them. The label is for those who cannot see it."""
    titles = [
        _text((LEFT + RIGHT) / 2, _HEIGHT - 10, across.title, "middle"),
        f'<g transform="rotate(-90)">{_text(-(TOP + BOTTOM) / 2, 14, up.title, "middle")}</g>',
    ]
    opening = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(label)}">'
    return "\n".join([opening, *_grid(across, up), *titles, *parts, "</svg>"])


def height_axis(lowest: float, highest: float, title: str, unit: str) -> Axis:
    """With a margin, so that no line lies on the border, and a level line has an axis too."""
    span = max(highest - lowest, 1e-6 * abs(highest), 0.01)
    return Axis(lowest - 0.05 * span, highest + 0.05 * span, BOTTOM, TOP, f"{title} ({unit})" if unit else title)


def _grid(across: Axis, up: Axis) -> list[str]:
    parts = []
    for x, label in across.ticks():
        parts.append(f'<path d="M{x:.1f} {TOP}V{BOTTOM}" stroke="#e6e6e6"/>')
        parts.append(_text(x, BOTTOM + 18, label, "middle"))
    for y, label in up.ticks():
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#e6e6e6"/>')
        parts.append(_text(LEFT - 8, y + 4, label, "end"))
    parts.append(f'<path d="M{LEFT} {TOP}H{RIGHT}V{BOTTOM}H{LEFT}Z" fill="none" stroke="#888"/>')
    return parts


def line(name: str, colour: str, width: float, x: np.ndarray, y: np.ndarray, legend_y: float = 0) -> list[str]:
    """A line, perhaps with its entry in a legend. That is at the right, where a falling river leaves the top free."""
    pen = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round" stroke-linecap="round"'
    legend = [f'<path d="M{RIGHT - 96} {legend_y - 4}h28" {pen}/>', _text(RIGHT - 60, legend_y, name, "start")]
    return [f'<path id="{name}" d="{_path(x, y)}" {pen}/>', *(legend if legend_y else [])]


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """SVG path data that looks like the whole line, with at most four points for each column of pixels.

    Those are the column's first, last, lowest and highest. A gap shows where `y` is missing between two columns.
    """
    known = np.flatnonzero(np.isfinite(y))
    if not len(known):
        return ""
    columns = np.floor((x[known] - LEFT) * (_COLUMNS / (RIGHT - LEFT)))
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


def number(value: float, decimals: int) -> str:
    """A value that is far too large for a height, such as an undeclared nodata value, gets an exponent."""
    return f"{value:,.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"
