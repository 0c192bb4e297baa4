"""The burn methods, and the rule by which a region's cells get their new values.

A method declares what it needs, and gives levels to the regions of a tile. To add one, write a subclass of `Method`
and list it in `_METHODS`.

A method gets one number for each region from the user, and one statistic of the whole region from the engine. It sees
a portion of one tile's cells at a time, and is told neither where they lie nor how large they are. One that needs more
must extend `TileRegions` first. With one level for each region, `levels_by_region` is much faster than going cell by
cell. A method may raise a `TerraburnError` for an amount that it cannot use, which ends the run without an output.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..feedback import Feedback
from ..parameters import Options
from ..parsing import is_empty, is_zero
from ..statistics import STATISTICS, Statistic, percentile
from .regions import RunLevels, TileRegions

DEFAULT_PERCENTILE = 10


class Setting(Enum):
    """The parameters that only some methods use."""

    BURN_VALUE = auto()  # BURN_VALUES in a burn by a mask.
    OFFSET = auto()
    STATISTIC = auto()  # With PERCENTILE and SAMPLE.
    FILL_VOIDS = auto()
    TAPER = auto()  # For a method whose amount is a depth. The engine shrinks that towards a polygon's edge.
    END_RADIUS = auto()  # For a `LineMethod`.


_IF_UNUSED = {
    Setting.FILL_VOIDS: "FILL_VOIDS does nothing with METHOD '{method}': a void has no elevation to lower.",
    Setting.OFFSET: "OFFSET does nothing with METHOD '{method}'. Take it into {burn_value}.",
    Setting.BURN_VALUE: "{burn_value} sets no level with METHOD '{method}'. To use it, choose {methods_using_it}.",
}


@dataclass(frozen=True)
class Sample:
    """A statistic of the original DEM, which the engine measures for each whole region, across all seams."""

    statistic: Statistic
    is_shoreline: bool  # Taken from the unselected cells around the region, and not from those under it.
    adds_interior: bool = False  # To a shoreline.
    if_mostly_void: Sample | None = None  # What is taken instead, for a region with too few values to speak for it.

    @property
    def place(self) -> str:
        """For a message about some regions."""
        if self.if_mostly_void:
            return "under them or on their shore"
        under = "under them (for voids, try SAMPLE 'shoreline' with FILL_VOIDS)"
        return "on their shore" if self.is_shoreline else under


class Method(ABC):
    """Has no state, and so is picklable."""

    name: str  # The choice of METHOD. Saved models hold it.
    label: str  # How the dialog's list shows it, beginning with the name.
    help: str  # What it does, for the dialog.
    # Of BURN_VALUE and OFFSET a method uses exactly one, and gets it as each region's *amount*. The user is warned of a
    # parameter that they have set in vain.
    uses: frozenset[Setting]
    is_relative = False  # Whether its levels are added to the cells, instead of replacing them.
    amount_is_a_height = False  # If not, it is a change of height, and the user is warned if the DEM would round it.
    needs_z = False  # Whether it needs the Z of features, as `TileRegions.heights`. Masks have none.
    alternative = "choose another METHOD"  # What a message advises for features that it cannot burn.

    @property
    def title(self) -> str:
        """As the subject of a message."""
        return f"METHOD '{self.name}'"

    @property
    def amount(self) -> Setting:
        return Setting.BURN_VALUE if Setting.BURN_VALUE in self.uses else Setting.OFFSET

    def sample(self, asked: Sample) -> Sample | None:
        """What to measure as `TileRegions.statistics`, given the user's choice. A method may name its own instead."""
        return asked if Setting.STATISTIC in self.uses else None

    @abstractmethod
    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        """The levels to paint in one tile, in the DEM's real units. A level of NaN leaves its cells as they are.

        `dem` holds the original values of the cells that the runs count in: the tile, or just the part of it with
        regions. It is float32 or float64, with NaN for missing cells. Change neither it nor the arrays of `regions`.

        A tile's runs may come in several calls, a region may go on in other tiles, and without a sample a mask's runs
        are not even joined into regions. So all that depends on a whole region must come from `regions.statistics`.
        APPLY, FILL_VOIDS, overlaps, rounding and the report are seen to afterwards.

        For banks and tapers, the method is asked for the levels of single cells, each as a region of its own.
        """


class AlongLines(NamedTuple):
    """An entry for each vertex of some lines."""

    at_start: np.ndarray  # The DEM at the start of the vertex's line, and at its end; NaN if it has no value there.
    at_end: np.ndarray
    shares: np.ndarray  # How far along that line the vertex lies, by length, from 0 to 1.


class MethodWithZ(Method):
    """It writes the Z of features, minus their amount."""

    needs_z = True

    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        return regions.levels_by_run(regions.heights - regions.amounts[regions.region_of_run])


class LineMethod(MethodWithZ):
    """A method for lines only, which gives them their Z itself."""

    is_culvert = False  # If so, a line also stays as low as each cell that it has passed since its higher end.

    @abstractmethod
    def vertex_heights(self, lines: AlongLines) -> np.ndarray:
        """The Z of each vertex. NaN skips its feature, which is reported as having an end without an elevation."""


class ByStatistic(Method):
    name = "statistic"
    label = "Statistic: flatten each region to a level of the DEM"
    help = "flatten each region to a statistic of the DEM, minus the offset."
    uses = frozenset({Setting.STATISTIC, Setting.OFFSET, Setting.FILL_VOIDS, Setting.TAPER})

    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        return regions.levels_by_region(regions.statistics - regions.amounts)


class Constant(Method):
    name = "constant"
    label = "Constant: write the burn value"
    help = "write the burn value."
    uses = frozenset({Setting.BURN_VALUE, Setting.FILL_VOIDS})
    amount_is_a_height = True

    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        return regions.levels_by_region(regions.amounts)


class Relative(Method):
    name = "relative"
    label = "Relative: lower the DEM by the burn value"
    help = "lower the DEM by the burn value."
    uses = frozenset({Setting.BURN_VALUE, Setting.TAPER})
    is_relative = True

    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        return regions.levels_by_region(-regions.amounts)


class FromZ(MethodWithZ):
    name = "z"
    label = "Z: write the heights of the geometry"
    help = "write the geometry's Z, minus the offset. A Z that looks like a placeholder is reported."
    uses = frozenset({Setting.OFFSET, Setting.FILL_VOIDS, Setting.TAPER})
    alternative = "use METHOD 'constant'"


class BetweenEnds(LineMethod):
    name = "ends"
    label = "Ends: run each line straight between its ends"
    help = "run each line straight from the DEM at its start to the DEM at its end, minus the offset, as for a culvert."
    uses = frozenset({Setting.OFFSET, Setting.END_RADIUS, Setting.FILL_VOIDS})

    def vertex_heights(self, lines: AlongLines) -> np.ndarray:
        return lines.at_start + lines.shares * (lines.at_end - lines.at_start)


_METHODS: list[Method] = [ByStatistic(), Constant(), Relative(), FromZ(), BetweenEnds()]

FEATURE_METHODS = {method.name: method for method in _METHODS}
MASK_METHODS = {method.name: method for method in _METHODS if not method.needs_z}


def methods_using(parameter: Setting) -> str:
    """Their names, for a message."""
    return " or ".join(f"'{name}'" for name, method in FEATURE_METHODS.items() if parameter in method.uses)


@dataclass(frozen=True)
class Rule:
    method: Method
    sample: Sample | None  # None if the method measures nothing of the DEM.
    reach: int  # 1 if cells that share only a corner touch, and 0 if they must share a side.
    apply: str
    fill_voids: bool

    @staticmethod
    def parse(options: Options, methods: Mapping[str, Method], connectivity: str) -> Rule:
        method = methods[options.method]
        rank = options.percentile
        asked = Sample(
            statistic=percentile(rank) if options.statistic == "percentile" else STATISTICS[options.statistic],
            is_shoreline=options.sample == "shoreline",
        )
        return Rule(
            method,
            method.sample(asked),
            reach=1 if connectivity == "8" else 0,
            apply=options.apply,
            fill_voids=options.fill_voids and Setting.FILL_VOIDS in method.uses,
        )

    @property
    def is_chosen(self) -> bool:
        """Whether the user has chosen it. That of a short tool is fixed, so messages cannot advise another."""
        return self.method.name in FEATURE_METHODS

    @property
    def samples_the_shore(self) -> bool:
        return self.sample is not None and (self.sample.if_mostly_void or self.sample).is_shoreline

    def warn_of_unused(self, options: Options, burn_name: str, burn_value: object, feedback: Feedback) -> None:
        """A value that was given but has no effect usually means that a choice was left at its default.

        `burn_name` is BURN_VALUE or BURN_VALUES, as the algorithm calls it.
        """
        is_set = {
            Setting.FILL_VOIDS: options.fill_voids,
            Setting.OFFSET: options.offset is not None and not is_zero(options.offset),
            Setting.BURN_VALUE: not is_empty(burn_value),
        }
        for parameter, warning in _IF_UNUSED.items():
            if is_set[parameter] and parameter not in self.method.uses:
                others = methods_using(parameter)
                feedback.warn(warning.format(method=self.method.name, burn_value=burn_name, methods_using_it=others))

        statistic = options.statistic
        has_percentile = options.percentile != DEFAULT_PERCENTILE
        if Setting.STATISTIC in self.method.uses and has_percentile and statistic != "percentile":
            feedback.warn(f"PERCENTILE does nothing with STATISTIC '{statistic}'. Choose 'percentile'.")
