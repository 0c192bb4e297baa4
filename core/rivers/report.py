"""What the user is told of a burn of rivers: the summary, the warnings, and the tables REGIONS and PROFILE."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..dem.cut_and_fill import Extreme
from ..dem.edit import BurnSummary
from ..dem.z_unit import likely_metres_per_height
from ..features.source import Features
from ..feedback import Feedback, stop_if_over
from ..geo.geometry import turned
from ..geo.grid import Grid
from ..geo.measures import known_scale
from ..kernels.geometry.shapes import OWNER
from ..kernels.rivers.network import (
    FROM,
    TO,
    ReachNodes,
    highest_along,
    highest_by_node,
    metres_on_grid,
    values_at_ends,
)
from ..kernels.statistics.summaries import highest_by, lowest_by
from ..tables.columns import Contents, Geometries, side_by_side
from ..tables.table import Table
from .levels import LevelledRivers
from .network import Lines
from .plan import RiverPlan

DEEP_CUT_METRES = 50  # Few dams and embankments are higher.


@dataclass(frozen=True)
class RiverSummary(BurnSummary):
    reversed_lines: int
    blocked_places: int
    profile: Table | None
    chart: str | None  # The path of the page.


def regions_table(
    features: Features, attributes: Sequence[str], lines: Lines, rivers: LevelledRivers, grid: Grid
) -> Contents:
    """A row per feature, also a skipped one. With several lines, it has their highest start and their lowest end."""
    count = len(features.geometries)
    network = rivers.network
    nodes, firsts, node_count = network.reach_nodes
    first_reaches = network.lines.searchsorted(np.arange(len(lines.features) + 1))
    of_lines = ReachNodes(nodes, firsts[first_reaches], node_count)

    def most_along(per_node: np.ndarray) -> np.ndarray:
        """For each feature, the highest number among its nodes, but at least 0."""
        per_line = highest_along(of_lines, per_node)
        return np.fmax(highest_by(lines.features, per_line, count), 0.0) + 0.0  # The sum turns -0 into 0.

    as_drawn = values_at_ends(of_lines, rivers.after)
    downstream = np.where(rivers.is_turned[:, None], as_drawn[:, ::-1], as_drawn)
    placed = lines.placed
    metres = metres_on_grid(placed.points, placed.paths, grid.height, grid.width, rivers.graph.metric)
    ours = {
        "region": np.arange(1, count + 1),
        "reversed": lines.features_with(rivers.is_turned),
        "length_m": np.bincount(placed.paths[:, OWNER], metres, minlength=count).astype(float) * known_scale(grid),
        "level_start": highest_by(lines.features, downstream[:, FROM], count),
        "level_end": lowest_by(lines.features, downstream[:, TO].copy(), count),
        "max_cut": most_along(rivers.before - rivers.after),
        "max_fill": most_along(rivers.after - rivers.before),
        "blocked": _blocked_counts(of_lines, lines.features, rivers.is_blocked, count),
    }
    copied = {name: features.columns[name] for name in attributes}
    geometries = Geometries(_turned_downstream(features, lines, rivers.is_turned), features.crs)
    return Contents(side_by_side(copied, ours), geometries=geometries)


def profile_table(lines: Lines, rivers: LevelledRivers, grid: Grid) -> Contents:
    """A row per river cell: by region, and then downstream."""
    cells = rivers.network.cells
    regions = first_regions(lines, rivers)
    to_outlet = rivers.graph.metres_to_outlet()[: len(cells)]
    order = np.lexsort((-to_outlet, regions))
    columns = {
        "region": regions[order],
        "to_outlet_m": to_outlet[order] * known_scale(grid),
        "before": rivers.before[order],
        "after": rivers.after[order],
    }
    x, y = grid.to_map(*cells.subset(order).centres())
    return Contents(columns, geometries=Geometries.points(x, y, grid.crs))


def first_regions(lines: Lines, rivers: LevelledRivers) -> np.ndarray:
    """For each river cell, the lowest region that passes through it."""
    network = rivers.network
    regions = lines.features[network.lines] + 1.0
    return -highest_by_node(network.reach_nodes, -regions)[: len(network.cells)].astype(np.int64)


def _blocked_counts(of_lines: ReachNodes, features: np.ndarray, is_blocked: np.ndarray, count: int) -> np.ndarray:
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


def skipped_features(lines: Lines, rivers: LevelledRivers, name: str, feedback: Feedback) -> int:
    """How many features have no river cell, of which the user is told."""
    count = len(lines.has_line)
    network = rivers.network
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
    elif has_cells.any() and np.isnan(rivers.before).all():
        feedback.warn(f"The DEM has no value under the lines of '{name}', so the output is a copy of it.")
    return int(np.count_nonzero(~has_cells))


def tell_of_false_zeros(rivers: LevelledRivers, dem_name: str, feedback: Feedback) -> None:
    if count := len(rivers.false_zeros):
        feedback.note(
            f"{count:,} river cell(s) of 0 count as missing, since the terrain meets them in a cliff, as at a collar "
            f"or a hole. If '{dem_name}' marks all its missing cells with 0, give that as NODATA."
        )


def deep_cuts_warning(
    plan: RiverPlan, lines: Lines, rivers: LevelledRivers, depths: np.ndarray, deepest_cut: Extreme
) -> str | None:
    """`depths` has an entry per feature. The user has asked for those, so they do not count."""
    metres = likely_metres_per_height(plan.z_unit, plan.dem)
    if deepest_cut.height * metres <= DEEP_CUT_METRES:
        return None
    network, cuts = rivers.network, rivers.before - rivers.levels
    features = lines.features[network.lines]
    of_reaches = (
        highest_along(network.reach_nodes, cuts - highest_by_node(network.reach_nodes, depths[features])) * metres
    )
    deep = np.flatnonzero(of_reaches > DEEP_CUT_METRES)
    if not len(deep):
        return None
    deepest = deep[of_reaches[deep].argmax()]
    nodes = network.reach_nodes.nodes[network.reach_nodes.firsts[deepest] : network.reach_nodes.firsts[deepest + 1]]
    (row,), (column,) = network.cells.subset(nodes[[np.nanargmax(cuts[nodes])]]).rows_and_columns()
    return (
        f"{len(np.unique(features[deep])):,} line(s) of '{plan.rivers.name}' are cut by over {DEEP_CUT_METRES} m. "
        f"Feature number {features[deepest] + 1} is cut the most, by {of_reaches[deepest]:.0f} m at "
        f"{Extreme(0, row, column).place_on(plan.dem.grid)}. Check that it lies in its valley and flows the right way. "
        "METHOD 'fit' fills a false pit upstream of it, and MAX_CUT spares a dam or a tunnel."
    )


def nearest_feature(lines: Lines, rivers: LevelledRivers, rises: np.ndarray, step: Extreme) -> int:
    """Among the features with a side slope, which `rises` tells, the one that passes nearest to a cell."""
    network = rivers.network
    rows, columns = network.cells.rows_and_columns()
    nearness = np.full(network.reach_nodes.node_count, -np.inf)
    nearness[: len(rows)] = -np.hypot(rows - step.row, columns - step.column)
    features = lines.features[network.lines]
    sloped = np.flatnonzero(~np.isnan(rises[features]))
    return int(features[sloped[highest_along(network.reach_nodes, nearness)[sloped].argmax()]])


def tell_of_flow(reversed_lines: int, blocked_places: int, feedback: Feedback) -> None:
    if reversed_lines:
        feedback.note(f"{reversed_lines:,} line(s) were drawn upstream, and were turned.")
    if blocked_places:
        feedback.warn(
            f"MAX_CUT keeps a river from running downhill in {blocked_places:,} place(s), where it starts anew from "
            "the DEM. REGIONS tells which lines they are on."
        )
