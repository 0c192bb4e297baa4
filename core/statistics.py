"""The table of statistics. Dialogs, checks, tiles and columns all follow from it.

A statistic is *finished* from what it *needs*, which the engine finds for every group of cells: summaries, which merge
across tiles in one pass, or figures that depend on the order of the values, which take further passes.

To add a statistic, add an entry at the end of `_TABLE`, its column to the oracle `zonal` in `tests/oracles.py`, and its
formula to the manual. It may need any `Summary`, any member of `Order`, and any `Percentile`. One that follows from
none of those, such as skewness, takes a new member of `Summary`: say in `_first_pass_of` what that depends on, and
compute and merge it in `engine/groups.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from operator import itemgetter
from typing import SupportsIndex, Union

import numpy as np

from .spill import storable


@storable
class Summary(Enum):
    """Each is a float64 per group. A cell's weight is 1, times its share in the zone, its WEIGHTS and its area."""

    WEIGHT = auto()  # The weights of the cells that have a value, added up.
    SUM = auto()  # The values times their weights.
    SQUARES = auto()  # The squared deviations from the mean, times their weights.
    MIN = auto()  # NaN for a group without values.
    MAX = auto()
    CELLS = auto()  # The number of cells that have a value, whatever their weights.
    AREA = auto()  # The WEIGHT that the group would have if every cell had a value. No pass over the values finds it.
    SINES = auto()  # Of the values as degrees, times their weights.
    COSINES = auto()


class Order(Enum):
    """Figures of the sorted values. Every cell counts once, except in the weighted ones."""

    MEDIAN = auto()
    MAJORITY = auto()  # The most frequent value, and the lowest such on a tie.
    MINORITY = auto()  # The least frequent value, and the lowest such on a tie.
    VARIETY = auto()  # The number of distinct values.
    WEIGHTED_MEDIAN = auto()  # The lowest value at which the weights reach half of their total.
    WEIGHTED_MAJORITY = auto()  # The value with the most weight, and the lowest such on a tie.


WEIGHTED_ORDERS = (Order.WEIGHTED_MEDIAN, Order.WEIGHTED_MAJORITY)


@dataclass(frozen=True)
class Percentile:
    """Like a member of `Order`. It is interpolated linearly between the two nearest values."""

    rank: float  # From 0 to 100.


Need = Union[Summary, Order, Percentile]
Found = Mapping[Need, np.ndarray]  # An entry per group in each array.
WEIGHT, SUM, SQUARES, MIN, MAX, CELLS, AREA, SINES, COSINES = Summary
_ALL_OF_IT = 1 - 1e-10  # A share of an area that lacks only what rounding has lost.
_SHORTEST_RESULTANT = 1e-10  # As a share of the weight. Directions that cancel out leave no more than rounding.
_DEGREE_DECIMALS = 11  # So that north, less a rounding error, is 0 and not 360.


@dataclass(frozen=True)
class Statistic:
    name: str  # The choice in the dialog, and the end of the column's name.
    needs: tuple[Need, ...]
    finish: Callable[[Found], np.ndarray]  # What it gives for a group without values does not matter.
    if_empty: float = math.nan  # The value of a group without values. NaN becomes NULL.
    adds_up: bool = False  # Whether the values of several groups can be added, so that no group at all means 0.
    counts_cells: bool = False  # Whether it is a whole number, unless cells have weights.
    help: str = ""  # A sentence for the dialog, where the name does not say it all.

    def of(self, found: Found) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(_has_values(found), self.finish(found), self.if_empty)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """An entry of the table is pickled by its name, since a lambda cannot be pickled."""
        if STATISTICS.get(self.name) is self:
            return _named, (self.name,)
        return super().__reduce_ex__(protocol)


def _coverage(found: Found) -> np.ndarray:
    share = found[WEIGHT] / found[AREA]
    return np.where(share >= _ALL_OF_IT, 1.0, share)


def _circular_mean(found: Found) -> np.ndarray:
    """The direction of the sum of unit vectors (Mardia and Jupp, Directional Statistics, 2000)."""
    degrees = np.degrees(np.arctan2(found[SINES], found[COSINES])).round(_DEGREE_DECIMALS) % 360
    has_a_direction = np.hypot(found[SINES], found[COSINES]) > _SHORTEST_RESULTANT * found[WEIGHT]
    return np.where(has_a_direction, degrees, np.nan)


_TABLE = [
    Statistic("count", (WEIGHT,), lambda found: found[WEIGHT], if_empty=0, adds_up=True, counts_cells=True),
    Statistic("sum", (SUM,), lambda found: found[SUM], adds_up=True),
    Statistic("mean", (SUM, WEIGHT), lambda found: found[SUM] / found[WEIGHT]),
    Statistic("min", (MIN,), lambda found: found[MIN]),
    Statistic("max", (MAX,), lambda found: found[MAX]),
    Statistic(
        "std",
        (SQUARES, WEIGHT),
        lambda found: np.sqrt(found[SQUARES] / found[WEIGHT]),
        help="std is that of the population.",
    ),
    Statistic("median", (Order.MEDIAN,), lambda found: found[Order.MEDIAN]),
    Statistic(
        "majority",
        (Order.MAJORITY,),
        lambda found: found[Order.MAJORITY],
        help="majority is the lowest value on a tie.",
    ),
    Statistic("variety", (Order.VARIETY,), lambda found: found[Order.VARIETY], if_empty=0),
    Statistic("range", (MIN, MAX), lambda found: found[MAX] - found[MIN], help="range is max minus min."),
    Statistic(
        "weighted_median",
        (Order.WEIGHTED_MEDIAN,),
        lambda found: found[Order.WEIGHTED_MEDIAN],
        help="weighted_median and weighted_majority count each cell by its weight.",
    ),
    Statistic("weighted_majority", (Order.WEIGHTED_MAJORITY,), lambda found: found[Order.WEIGHTED_MAJORITY]),
    Statistic(
        "coverage", (WEIGHT, AREA), _coverage, if_empty=0, help="coverage is the share of the area that has a value."
    ),
    Statistic("minority", (Order.MINORITY,), lambda found: found[Order.MINORITY], help="minority is the rarest value."),
    Statistic(
        "circular_mean",
        (SINES, COSINES, WEIGHT),
        _circular_mean,
        help="circular_mean is the mean of directions in degrees, such as aspect or wind.",
    ),
]
STATISTICS = {statistic.name: statistic for statistic in _TABLE}


def percentile(rank: float) -> Statistic:
    """Named like p5 or p97_5."""
    need = Percentile(float(rank))
    return Statistic(f"p{need.rank:.15g}".replace(".", "_"), (need,), itemgetter(need))


def summaries_for(statistics: Iterable[Statistic]) -> list[Summary]:
    """What the first pass must find for these statistics, in the order of `Summary`."""
    wanted = {summary for statistic in statistics for need in statistic.needs for summary in _first_pass_of(need)}
    return [summary for summary in Summary if summary in wanted]


def order_needs(statistics: Iterable[Statistic]) -> list[Order | Percentile]:
    """What these statistics need beyond summaries, each once."""
    needs = dict.fromkeys(need for statistic in statistics for need in statistic.needs)
    return [need for need in needs if not isinstance(need, Summary)]


def _named(name: str) -> Statistic:
    return STATISTICS[name]


def _first_pass_of(need: Need) -> tuple[Summary, ...]:
    if need in WEIGHTED_ORDERS:
        return CELLS, MIN, MAX, WEIGHT  # The total weight decides how finely a cell's is counted.
    if not isinstance(need, Summary):
        return CELLS, MIN, MAX  # Ranking starts from the number of values and the span they lie in.
    if need is SQUARES:
        return SQUARES, SUM, WEIGHT  # Deviations are from the mean.
    if need is SUM:
        return SUM, WEIGHT  # Only the weight tells a sum of 0 from no values.
    return () if need is AREA else (need,)


def _has_values(found: Found) -> np.ndarray:
    for extreme in (MIN, MAX):
        if extreme in found:
            return ~np.isnan(found[extreme])
    return found[CELLS if CELLS in found else WEIGHT] > 0
