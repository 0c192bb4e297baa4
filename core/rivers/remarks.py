"""What the user is told of the lines that were skipped, turned or blocked."""

from __future__ import annotations

import numpy as np

from ..burning.totals import Totals
from ..engine.strays import SMALLEST_STRAY
from ..feedback import Feedback
from .lines import Lines
from .solution import Solution


def skipped_features(lines: Lines, solution: Solution, name: str, feedback: Feedback) -> int:
    """How many features have no river cell, of which the user is told."""
    count = len(lines.has_line)
    network = solution.network
    has_cells = lines.features_with(np.bincount(network.lines, network.cell_counts) > 0)
    if without_line := np.count_nonzero(~lines.has_line):
        feedback.warn(f"{without_line:,} of {count:,} feature(s) were skipped because they have no line.")
    outside = np.count_nonzero(lines.has_line & ~lines.has_failed & ~has_cells)
    if not count:
        feedback.warn(f"'{name}' has no features, so the output is a copy of the DEM.")
    elif outside and not has_cells.any():
        feedback.warn(
            f"All lines of '{name}' lie outside the DEM, so the output is a copy of it. Check the CRS of both layers."
        )
    elif outside:
        feedback.note(f"{outside:,} of {count:,} feature(s) lie outside the DEM. They only connect the others.")
    elif has_cells.any() and np.isnan(solution.before).all():
        feedback.warn(f"The DEM has no value under the lines of '{name}', so the output is a copy of it.")
    return int(np.count_nonzero(~has_cells))


def tell_of_changes(totals: Totals, dem_name: str, has_rivers: bool, feedback: Feedback) -> None:
    if has_rivers and not totals.changed_cells:
        feedback.note("No cell had to change, so the output is a copy of the DEM. To deepen the rivers, set DEPTH.")
    if totals.largest_change >= SMALLEST_STRAY:
        feedback.warn(
            f"A cell beside a river changed by {totals.largest_change:.2g}, so the totals are absurd. '{dem_name}' has "
            "cells that are no elevations, such as -3.4e38, and are not declared missing. Give their value as NODATA."
        )


def tell_of_flow(reversed_lines: int, blocked_places: int, feedback: Feedback) -> None:
    if reversed_lines:
        feedback.note(f"{reversed_lines:,} line(s) were drawn upstream, and were turned.")
    if blocked_places:
        feedback.warn(
            f"MAX_CUT keeps a river from running downhill in {blocked_places:,} place(s), where it starts anew from "
            "the DEM. REGIONS tells which lines they are on."
        )
