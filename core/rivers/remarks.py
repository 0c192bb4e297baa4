"""What the user is told of the lines that were skipped, turned, blocked or cut deep."""

from __future__ import annotations

import numpy as np

from ..burning.totals import Extreme
from ..feedback import Feedback
from ..kernels.rivers.courses import highest_along, highest_by_node
from ..rasters.z_unit import likely_metres_per_height
from .lines import Lines
from .plan import RiverPlan
from .solution import Solution

DEEP_CUT_METRES = 50  # Few dams and embankments are higher.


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


def tell_of_false_zeros(solution: Solution, dem_name: str, feedback: Feedback) -> None:
    if count := len(solution.false_zeros):
        feedback.note(
            f"{count:,} river cell(s) of 0 count as missing, since the terrain meets them in a cliff, as at a collar "
            f"or a hole. If '{dem_name}' marks all its missing cells with 0, give that as NODATA."
        )


def deep_cuts_warning(
    plan: RiverPlan, lines: Lines, solution: Solution, depths: np.ndarray, deepest_cut: Extreme
) -> str | None:
    """`depths` has an entry per feature. The user has asked for those, so they do not count."""
    metres = likely_metres_per_height(plan.z_unit, plan.dem)
    if deepest_cut.height * metres <= DEEP_CUT_METRES:
        return None
    network, cuts = solution.network, solution.before - solution.levels
    features = lines.features[network.lines]
    of_reaches = highest_along(network.courses, cuts - highest_by_node(network.courses, depths[features])) * metres
    deep = np.flatnonzero(of_reaches > DEEP_CUT_METRES)
    if not len(deep):
        return None
    deepest = deep[of_reaches[deep].argmax()]
    nodes = network.courses.nodes[network.courses.firsts[deepest] : network.courses.firsts[deepest + 1]]
    (row,), (column,) = network.cells.subset(nodes[[np.nanargmax(cuts[nodes])]]).rows_and_columns()
    return (
        f"{len(np.unique(features[deep])):,} line(s) of '{plan.rivers.name}' are cut by over {DEEP_CUT_METRES} m. "
        f"Feature number {features[deepest] + 1} is cut the most, by {of_reaches[deepest]:.0f} m at "
        f"{Extreme(0, row, column).place_on(plan.dem.grid)}. Check that it lies in its valley and flows the right way. "
        "METHOD 'fit' fills a false pit upstream of it, and MAX_CUT spares a dam or a tunnel."
    )


def nearest_feature(lines: Lines, solution: Solution, rises: np.ndarray, step: Extreme) -> int:
    """Among the features with a side slope, which `rises` tells, the one that passes nearest to a cell."""
    network = solution.network
    rows, columns = network.cells.rows_and_columns()
    nearness = np.full(network.courses.node_count, -np.inf)
    nearness[: len(rows)] = -np.hypot(rows - step.row, columns - step.column)
    features = lines.features[network.lines]
    sloped = np.flatnonzero(~np.isnan(rises[features]))
    return int(features[sloped[highest_along(network.courses, nearness)[sloped].argmax()]])


def tell_of_flow(reversed_lines: int, blocked_places: int, feedback: Feedback) -> None:
    if reversed_lines:
        feedback.note(f"{reversed_lines:,} line(s) were drawn upstream, and were turned.")
    if blocked_places:
        feedback.warn(
            f"MAX_CUT keeps a river from running downhill in {blocked_places:,} place(s), where it starts anew from "
            "the DEM. REGIONS tells which lines they are on."
        )
