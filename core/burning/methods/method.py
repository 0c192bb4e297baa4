"""What a burn method is: it declares what it needs, and turns the regions of a tile into strokes.

The dialog and the planning import the methods, and must work without numba. So a method's file imports no kernel at its
top, and takes `TileRegions` and `Strokes` only for type checking.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...statistics import Statistic

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class Parameter(Enum):
    """The parameters that only some methods use."""

    BURN_VALUE = auto()  # BURN_VALUES in a burn by a mask.
    OFFSET = auto()
    STATISTIC = auto()  # With PERCENTILE and SAMPLE.
    FILL_VOIDS = auto()
    TAPER = auto()  # For a method whose amount is a depth. The engine shrinks that towards a polygon's edge.
    END_RADIUS = auto()  # For a `LineMethod`.


@dataclass(frozen=True)
class Sample:
    """A statistic of the original DEM, which the engine measures for each whole region, across all seams."""

    statistic: Statistic
    is_shoreline: bool  # Taken from the unselected cells around the region, and not from those under it.


class Method(ABC):
    """Has no state, and so is picklable."""

    name: str  # The choice of METHOD. Saved models hold it.
    help: str  # What it does, for the dialog.
    # Of BURN_VALUE and OFFSET a method uses exactly one, and gets it as each region's *amount*. The user is warned of a
    # parameter that they have set in vain.
    uses: frozenset[Parameter]
    is_relative = False  # Whether its levels are added to the cells, instead of replacing them.
    amount_is_a_height = False  # If not, it is a change of height, and the user is warned if the DEM would round it.
    needs_z = False  # Whether it needs the Z of features, as `TileRegions.heights`. Masks have none.

    @property
    def amount(self) -> Parameter:
        return Parameter.BURN_VALUE if Parameter.BURN_VALUE in self.uses else Parameter.OFFSET

    def sample(self, asked: Sample) -> Sample | None:
        """What to measure as `TileRegions.statistics`, given the user's choice. A method may name its own instead."""
        return asked if Parameter.STATISTIC in self.uses else None

    @abstractmethod
    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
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


class LineMethod(Method):
    """A method for lines only, which gives them their Z itself."""

    needs_z = True

    @abstractmethod
    def vertex_heights(self, lines: AlongLines) -> np.ndarray:
        """The Z of each vertex. NaN skips its feature, which is reported as having an end without an elevation."""
