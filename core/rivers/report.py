"""The tables that tell what was done: REGIONS with a row per feature, and PROFILE with a row per river cell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..earth.grid import Grid
from ..features.source import Features
from ..kernels.rivers.courses import FROM, TO, Courses, highest_along, highest_by_node, values_at_ends
from ..kernels.rivers.visits import metres_on_grid
from ..kernels.shapes import OWNER
from ..kernels.summaries import highest_by, lowest_by
from ..stopping import stop_if_over
from ..tables.columns import side_by_side
from ..tables.contents import Contents
from ..tables.geometries import Geometries
from .lines import Lines
from .solution import Solution
from .turning import turned


def regions_table(
    features: Features, attributes: Sequence[str], lines: Lines, solution: Solution, grid: Grid
) -> Contents:
    """Every feature, also a skipped one. With several lines, it has their highest start and their lowest end."""
    count = len(features.geometries)
    network = solution.network
    nodes, firsts, node_count = network.courses
    first_reaches = network.lines.searchsorted(np.arange(len(lines.features) + 1))
    of_lines = Courses(nodes, firsts[first_reaches], node_count)

    def most_along(per_node: np.ndarray) -> np.ndarray:
        """For each feature, the highest number among its nodes, but at least 0."""
        per_line = highest_along(of_lines, per_node)
        return np.fmax(highest_by(lines.features, per_line, count), 0.0) + 0.0  # The sum turns -0 into 0.

    as_drawn = values_at_ends(of_lines, solution.after)
    downstream = np.where(solution.is_turned[:, None], as_drawn[:, ::-1], as_drawn)
    placed = lines.placed
    metres = metres_on_grid(placed.points, placed.paths, grid.height, grid.width, solution.streams.ruler)
    ours = {
        "region": np.arange(1, count + 1),
        "reversed": lines.features_with(solution.is_turned),
        "length_m": np.bincount(placed.paths[:, OWNER], metres, minlength=count).astype(float) * _known_scale(grid),
        "level_start": highest_by(lines.features, downstream[:, FROM], count),
        "level_end": lowest_by(lines.features, downstream[:, TO].copy(), count),
        "max_cut": most_along(solution.before - solution.after),
        "max_fill": most_along(solution.after - solution.before),
        "blocked": _blocked_counts(of_lines, lines.features, solution.is_blocked, count),
    }
    copied = {name: features.columns[name] for name in attributes}
    geometries = Geometries(_turned_downstream(features, lines, solution.is_turned), features.crs)
    return Contents(side_by_side(copied, ours), geometries=geometries)


def profile_table(lines: Lines, solution: Solution, grid: Grid) -> Contents:
    """By region, and then downstream."""
    cells = solution.network.cells
    regions = first_regions(lines, solution)
    to_outlet = solution.streams.metres_to_outlet()[: len(cells)]
    order = np.lexsort((-to_outlet, regions))
    columns = {
        "region": regions[order],
        "to_outlet_m": to_outlet[order] * _known_scale(grid),
        "before": solution.before[order],
        "after": solution.after[order],
    }
    x, y = grid.to_map(*cells.subset(order).centres())
    return Contents(columns, geometries=Geometries.points(x, y, grid.crs))


def first_regions(lines: Lines, solution: Solution) -> np.ndarray:
    """For each river cell, the lowest region that passes through it."""
    network = solution.network
    regions = lines.features[network.lines] + 1.0
    return -highest_by_node(network.courses, -regions)[: len(network.cells)].astype(np.int64)


def _known_scale(grid: Grid) -> float:
    """A factor that makes lengths NULL if there is no CRS to tell their unit, as areas are."""
    return 1.0 if grid.crs else np.nan


def _blocked_counts(of_lines: Courses, features: np.ndarray, is_blocked: np.ndarray, count: int) -> np.ndarray:
    """For each feature, how many of its cells are blocked."""
    places = np.flatnonzero(is_blocked[of_lines.nodes])
    owners = features[of_lines.firsts.searchsorted(places, side="right") - 1]
    distinct = np.unique(np.column_stack([owners, of_lines.nodes[places]]), axis=0)
    return np.bincount(distinct[:, 0], minlength=count)


def _turned_downstream(features: Features, lines: Lines, is_turned: np.ndarray) -> list[bytes | None]:
    turns = np.zeros(len(lines.is_line), bool)
    turns[lines.is_line] = is_turned
    first_parts = lines.features_of_parts.searchsorted(np.arange(len(features.geometries) + 1))
    geometries = list(features.geometries)
    for feature in np.flatnonzero(lines.features_with(is_turned)).tolist():
        stop_if_over()
        own_turns = turns[first_parts[feature] : first_parts[feature + 1]].tolist()
        geometries[feature] = turned(geometries[feature] or b"", own_turns)
    return geometries
