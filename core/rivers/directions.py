"""Which way each reach flows, by how it was drawn and by the terrain.

A *chain* is the reaches that follow each other, as they were drawn, from one fork, confluence or end to the next. It
also ends on a summit or in a hollow where two lines meet, since one of them may have been drawn backwards. Otherwise it
is the same however it is cut into lines, and however often those are duplicated.

Each chain has a *vote* for the way that it was drawn, which is negative if it would rather be turned. The drawing adds
as much to that as the whole layer can be trusted, and the terrain as much as it clearly falls along the chain. Water
must get from every junction to a mouth, and each mouth has a cost. The directions are those for which the overruled
votes and the mouths cost least.

All weights are in units of the drawing of a layer that is fully trusted. They were fitted to the random lowlands of the
tests and to the mapped streams of North Carolina, the Mississippi Delta and the Breede, with lines reversed at random.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.runner import Runner, run_here, run_one_here
from ..feedback import Feedback
from ..kernels.flow.trees import in_sequence
from ..kernels.rivers.drainage import Trends, cheapest_outflows, sums_downstream, trends
from ..kernels.rivers.levels import flow_of
from ..kernels.rivers.network import FROM, TO, ReachNodes, values_at_ends
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import lowest_by, occurring
from ..kernels.union_find import components
from .network import Lines, Network

STEADY = 0.7  # The `falling` of a reach that falls all the way, but for noise.
FEWEST_CELLS = 4  # With fewer, the cell at one end decides the trend.

# The terrain's vote.
TREND_WEIGHT = 0.55  # For falling steadily, by however little.
FALL_WEIGHT = 5.5  # The most for a fall that stands out from the noise.
DECISIVE_FALL = 40.0  # So many times the noise in a single step gets half of that. A longer chain needs less.
MOST_STEPS = 8  # More steps from cell to cell make a slight trend no surer, since neighbouring cells err alike.
CLEAR_FALL = 0.45  # A steady fall of so many times the noise also tells how the whole layer was drawn.
WEAK_OBJECTION = 0.75  # The most by which a chain within a network, or a short one, may want to be turned.

FIRST_TRUST, FIRST_CHAINS = 0.37, 6.2  # What a layer starts with, as if so many of its chains had shown that.

# The cost of a mouth, as far as the layer is not trusted.
ANY_MOUTH, HIGH_MOUTH, STUB_MOUTH = 0.38, 0.06, 1.0
# Its cost as far as the forks come with sinks, and so with lines that were drawn backwards.
SUSPECT_MOUTH, INLAND_SHARE, FIRST_FORKS = 40.0, 0.4, 120
SINK = 0.7  # The further cost of a mouth at which lines meet inland. At the edge, the layer may have been clipped.
HALF_HIGH = 15.0  # A mouth counts as half high at so many times the noise above the lowest junction of its network.

_UNITS = 2**20  # Costs are whole numbers of these parts, so that rounding decides no tie.
_LEAST_NOISE = 1e-9
_NO_REACH = -1


class Directions(NamedTuple):
    """Whether the water runs against the order of the vertices."""

    of_reaches: np.ndarray
    of_lines: np.ndarray  # By most of their cells, since a junction in mid-line may take water from both sides.


def directions_of(
    network: Network, lines: Lines, terrain: np.ndarray, direction: str, name: str, runner: Runner, feedback: Feedback
) -> Directions:
    """`terrain` holds the DEM's value for each node. `direction` is a choice of DIRECTION, and `name` the layer's."""
    chains = _chains_of(network, terrain, runner, feedback)
    is_turned, climbs = run_one_here(partial(_turned_chains, chains), runner, feedback)
    is_reversed = np.zeros(len(network.lines), bool)
    if direction == "drawn":
        backwards = chains.reaches[(is_turned & climbs)[chains.of_reaches] & ~chains.is_opposed]
        _warn_of_climbing(lines.features[network.lines[backwards]], network.cell_counts[backwards], name, feedback)
        return Directions(is_reversed, np.zeros(len(lines.features), bool))

    is_in_chain = occurring(chains.reaches, len(is_reversed))
    is_reversed[chains.reaches] = is_turned[chains.of_reaches] ^ chains.is_opposed
    of_lines = np.bincount(network.lines, np.where(is_reversed, 1, -1) * is_in_chain * network.cell_counts) > 0
    return Directions(np.where(is_in_chain, is_reversed, of_lines[network.lines]), of_lines)


def _warn_of_climbing(features: np.ndarray, cell_counts: np.ndarray, name: str, feedback: Feedback) -> None:
    """Both arrays have an entry for each reach that is taken as drawn although it was clearly drawn upstream."""
    if len(features):
        longest = np.bincount(features, cell_counts).argmax()
        feedback.warn(
            f"{len(np.unique(features)):,} line(s) of '{name}' climb from their first vertex to their last, and so are "
            f"cut down to their lower end. The longest is feature number {longest + 1}. If they were drawn upstream, "
            "choose DIRECTION 'auto'."
        )


class _Chains(NamedTuple):
    """They are numbered by the coordinates of their junctions, and so not by the order of the features."""

    # An entry per chain:
    junctions: np.ndarray  # Those that it was drawn FROM and TO, numbered among the ends of chains.
    trends: Trends
    # An entry per junction:
    heights: np.ndarray  # In a void or off the DEM, the lowest at which its reaches come out; NaN if none does.
    is_at_the_edge: np.ndarray  # In a void, in one of the grid's outermost cells, or beyond those.
    # An entry per reach that leads to another junction than it left:
    reaches: np.ndarray
    of_reaches: np.ndarray
    is_opposed: np.ndarray  # It is a duplicate that was drawn against its chain.

    def counts_at_junctions(self, end: int) -> np.ndarray:
        """For each junction, how many chains were drawn FROM it or TO it."""
        return np.bincount(self.junctions[:, end], minlength=len(self.heights))


def _chains_of(network: Network, terrain: np.ndarray, runner: Runner, feedback: Feedback) -> _Chains:
    def trends_of(reaches: np.ndarray, firsts: np.ndarray) -> Trends:
        middle = len(firsts) // 2
        halves = firsts[: middle + 1], firsts[middle:]
        found = run_here(
            [partial(trends, network.reach_nodes, reaches, half, terrain) for half in halves], runner, feedback
        )
        return Trends(*map(np.concatenate, zip(*found)))

    reaches = np.flatnonzero(network.junctions[:, FROM] != network.junctions[:, TO])
    originals, original_of_reach = _without_duplicates(network, reaches)
    ends = network.junctions[originals]
    order, firsts = in_sequence(_successors(ends, network.junction_count))
    turning_points = _turning_points(originals[order], firsts, trends_of)
    firsts = np.insert(firsts, firsts.searchsorted(turning_points), turning_points)
    chain_of_original = np.empty(len(originals), np.int64)
    chain_of_original[order] = np.arange(len(firsts) - 1).repeat(np.diff(firsts))

    junctions = np.column_stack([ends[order[firsts[:-1]], FROM], ends[order[firsts[1:] - 1], TO]])
    is_end = occurring(junctions.ravel(), network.junction_count)
    return _Chains(
        junctions=(np.cumsum(is_end) - 1)[junctions],
        trends=trends_of(originals[order], firsts),
        heights=_heights_of_junctions(network, terrain)[is_end],
        is_at_the_edge=_is_at_the_edge(network, terrain)[is_end],
        reaches=reaches,
        of_reaches=chain_of_original[original_of_reach],
        is_opposed=network.junctions[reaches, FROM] != ends[original_of_reach, FROM],
    )


def _without_duplicates(network: Network, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the reaches that stand for all with the same course, and for each reach its place among those.

    Each is drawn the way that most of its duplicates are.
    """
    nodes, firsts, _ = network.reach_nodes
    starts, stops = network.junctions[reaches].T
    # It tells apart the arms of a braid, and may wrap around.
    checksums = np.add.reduceat(nodes, firsts[:-1], dtype=nodes.dtype)[reaches]
    codes = keys.pack([np.minimum(starts, stops), np.maximum(starts, stops), checksums])
    numbers, examples = keys.number(codes, sort_by=codes)
    is_ascending = starts < stops
    are_most_ascending = np.bincount(numbers, np.where(is_ascending, 1, -1)) > 0
    with_the_most = np.flatnonzero(is_ascending == are_most_ascending[numbers])
    examples[numbers[with_the_most]] = with_the_most
    return reaches[examples], numbers


def _successors(ends: np.ndarray, junction_count: int) -> np.ndarray:
    """For each reach, the one that was drawn on from its end, if no other ends or begins there."""
    leaving, arriving = (np.bincount(ends[:, end], minlength=junction_count) for end in (FROM, TO))
    drawn_from = np.full(junction_count, _NO_REACH, np.int64)
    drawn_from[ends[:, FROM]] = np.arange(len(ends))
    return np.where((leaving == 1) & (arriving == 1), drawn_from, _NO_REACH)[ends[:, TO]]


def _turning_points(
    reaches: np.ndarray, firsts: np.ndarray, trends_of: Callable[[np.ndarray, np.ndarray], Trends]
) -> np.ndarray:
    """The places of the reaches that climb all the way after one that falls, or the other way round.

    Only those count that follow each other, which are `reaches[firsts[i] : firsts[i + 1]]`.
    """
    counts = np.diff(firsts)
    sequences = np.arange(len(counts)).repeat(counts)
    places = np.flatnonzero(counts[sequences] > 1)
    own = trends_of(reaches[places], np.arange(len(places) + 1))
    is_steady = (own.cell_counts >= FEWEST_CELLS) & (np.abs(own.falling) > STEADY)
    places, falls = places[is_steady], own.falling[is_steady] > 0
    return places[1:][(falls[1:] != falls[:-1]) & (np.diff(sequences[places]) == 0)]


def _is_at_the_edge(network: Network, terrain: np.ndarray) -> np.ndarray:
    nodes, firsts, _ = network.reach_nodes
    node_of_junction = np.zeros(network.junction_count, np.int64)
    node_of_junction[network.junctions[:, FROM]] = nodes[firsts[:-1]]
    node_of_junction[network.junctions[:, TO]] = nodes[firsts[1:] - 1]
    is_at_the_edge = np.isnan(terrain[node_of_junction])
    rows, columns = network.cells.subset(node_of_junction[~is_at_the_edge]).rows_and_columns()
    height, width = network.cells.extent.shape
    # A grid of a single row or column has no edge along its length.
    is_outer_row = np.isin(rows, [0, height - 1]) & (height > 1)
    is_outer_column = np.isin(columns, [0, width - 1]) & (width > 1)
    is_at_the_edge[~is_at_the_edge] = is_outer_row | is_outer_column
    return is_at_the_edge


def _heights_of_junctions(network: Network, terrain: np.ndarray) -> np.ndarray:
    end_heights = values_at_ends(network.reach_nodes, terrain)
    is_blind = np.isnan(end_heights[:, FROM])
    blind_areas = components(network.junctions[is_blind], network.junction_count)
    lowest = lowest_by(blind_areas[network.junctions.ravel()], end_heights.ravel(), network.junction_count)
    return lowest[blind_areas]


def _turned_chains(chains: _Chains) -> tuple[np.ndarray, np.ndarray]:
    """For each chain, whether it flows against its drawing, and whether the terrain climbs along that."""
    leaving, arriving = chains.counts_at_junctions(FROM), chains.counts_at_junctions(TO)
    is_loose = leaving + arriving == 1
    is_inland = ~is_loose & ~chains.is_at_the_edge
    sinks = np.count_nonzero(is_inland & (leaving == 0))
    forks = np.count_nonzero(leaving > 1)
    confluences = np.count_nonzero((arriving > 1) & (leaving > 0))

    noise = _noise(chains.trends)
    of_terrain = _votes_of_terrain(chains.trends, noise)
    is_clear = chains.trends.falling**2 * chains.trends.differences > CLEAR_FALL * noise
    climbing, falling = (np.count_nonzero(is_clear & (sign * of_terrain > 0)) for sign in (-1, 1))
    trust = _trust(int(confluences + falling), int(sinks + climbing))
    # A river that climbs for a while, as through a dam or a tunnel, is to be cut there and not to end.
    is_short = chains.trends.cell_counts < FEWEST_CELLS
    is_weak = is_short | ~is_loose[chains.junctions].any(axis=1)
    # Two lines that leave a place to which none leads contradict each other, unless confluences bear out the drawing.
    leaves_divide = ((arriving == 0) & ~is_loose)[chains.junctions[:, FROM]]
    of_drawing = np.where(leaves_divide & (confluences == 0), 0.0, trust)
    votes = np.maximum(of_drawing + of_terrain, np.where(is_weak, -WEAK_OBJECTION, -np.inf))

    highness = _highness(chains, noise)
    leaves_river = ((arriving > 0) & (leaving > 1))[chains.junctions[:, FROM]]
    is_stub = is_loose & occurring(chains.junctions[is_short & leaves_river, TO], len(is_loose))
    by_distrust = (1 - abs(trust)) * (ANY_MOUTH + HIGH_MOUTH * highness + STUB_MOUTH * is_stub)
    suspicion = SUSPECT_MOUTH * (sinks / (sinks + forks + FIRST_FORKS)) ** 2
    by_suspicion = suspicion * (1 + highness + INLAND_SHARE * ~chains.is_at_the_edge)
    return _cheapest(chains, votes, by_distrust + by_suspicion + SINK * is_inland), of_terrain < 0


def _noise(trends: Trends) -> float:
    """By how much the terrain goes against the trend of its chain, per cell. Two cells can show nothing of that."""
    telling_cells = np.maximum(trends.cell_counts - 2, 0).sum()
    return max(float(trends.roughness.sum() / max(telling_cells, 1)), _LEAST_NOISE)


def _votes_of_terrain(trends: Trends, noise: float) -> np.ndarray:
    """For a steady trend, however slight, and for a fall that stands out from the noise."""
    steadiness = trends.falling * np.abs(trends.falling)
    steps = np.maximum(trends.cell_counts - 1, 0)
    caution = np.log2(1 + max(int(np.count_nonzero(steps)), 1))  # The more chains, the more of them climb by chance.
    by_trend = TREND_WEIGHT * np.sqrt(np.minimum(steps, MOST_STEPS)) / caution
    clearness = steps * (steadiness * trends.differences / noise / DECISIVE_FALL) ** 2
    by_fall = FALL_WEIGHT * (1 - 1 / (1 + clearness))
    return np.nan_to_num(steadiness * by_trend + np.sign(steadiness) * by_fall)


def _trust(agreeing: int, contradicting: int) -> float:
    """Near 1 for a layer that was drawn downstream, 0 for one drawn at random, and -1 for one drawn upstream."""
    return (FIRST_TRUST * FIRST_CHAINS + agreeing - contradicting) / (FIRST_CHAINS + agreeing + contradicting)


def _highness(chains: _Chains, noise: float) -> np.ndarray:
    """For each junction, from 0 at the lowest of its network towards 1 far above that."""
    count = len(chains.heights)
    networks = components(chains.junctions, count)
    above = chains.heights - lowest_by(networks, chains.heights, count)[networks]
    return np.nan_to_num(above / (above + HALF_HIGH * noise))


def _cheapest(chains: _Chains, votes: np.ndarray, mouth_costs: np.ndarray) -> np.ndarray:
    """For each chain, whether it is turned. A junction drains along a chain, against one, or as a mouth."""
    sea = len(mouth_costs)
    starts, stops = chains.junctions.T
    uppers = np.concatenate([starts, stops, np.arange(sea)])
    lowers = np.concatenate([stops, starts, np.full(sea, sea)])
    costs = np.concatenate([np.maximum(-votes, 0), np.maximum(votes, 0), mouth_costs])
    outflows = cheapest_outflows(uppers, lowers, np.rint(costs * _UNITS).astype(np.int64), sea)
    is_along, is_against, is_mouth = np.split(occurring(outflows, len(costs)), [len(votes), 2 * len(votes)])
    is_turned = is_against | ((votes < 0) & ~is_along)

    # A chain that no junction needs has followed its own vote. In a circle, it takes the shorter way to the sea.
    # A circle with a mouth is a shore, and stays.
    ends = ReachNodes(chains.junctions.ravel().astype(np.int32), np.arange(len(votes) + 1) * 2, sea)
    circles = flow_of(ends, is_turned).pools
    is_in_circle = (circles[starts] == circles[stops]) & ~occurring(circles[is_mouth], sea)[circles[starts]]
    lengths = np.concatenate([np.tile(chains.trends.cell_counts, 2), np.zeros(sea, np.int64)]) + 1
    to_sea = sums_downstream(lowers[outflows], lengths[outflows])
    leads_away = (to_sea[starts] < to_sea[stops]) | ((to_sea[starts] == to_sea[stops]) & (starts < stops))
    return np.where(is_in_circle, leads_away, is_turned)
