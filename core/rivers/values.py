"""The numbers that may differ from river to river."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..burning.feature_values import SideSlope
from ..features.per_feature import PerFeature
from ..features.source import Features, FeatureSource
from ..feedback import Feedback
from ..parsing import is_empty
from .options import RiverBurnOptions


class Dimensions(NamedTuple):
    """A float64 per feature."""

    depths: np.ndarray
    radii: np.ndarray  # Half the width.
    bank_widths: np.ndarray
    side_slopes: np.ndarray  # NaN for a bank that blends into the terrain.

    @property
    def reaches(self) -> np.ndarray:
        """How many metres from its line each river may change the DEM."""
        return self.radii + self.bank_widths


class RiverValues:
    """Picklable."""

    def __init__(self, source: FeatureSource, options: RiverBurnOptions) -> None:
        given = {"DEPTH": options.depth, "WIDTH": options.width, "BANK_WIDTH": options.bank_width}
        self._lengths = {
            name: PerFeature(source, name, 0 if is_empty(value) else value, lowest=0) for name, value in given.items()
        }
        self._side_slope = SideSlope(source, options.side_slope, self._lengths["BANK_WIDTH"])

    @property
    def fields(self) -> list[str]:
        """Those that must be read."""
        fields = [*(length.field for length in self._lengths.values()), self._side_slope.field]
        return [field for field in fields if field is not None]

    def of(self, features: Features, feedback: Feedback) -> Dimensions:
        depths, widths, bank_widths = (self._without_nulls(name, features, feedback) for name in self._lengths)
        return Dimensions(depths, widths / 2, bank_widths, self._side_slope.of(features))

    def _without_nulls(self, name: str, features: Features, feedback: Feedback) -> np.ndarray:
        """Skipping such a line would cut its network in two."""
        values = self._lengths[name].of(features)
        if len(absent := np.flatnonzero(np.isnan(values))):
            feedback.warn(
                f"{len(absent):,} feature(s) have NULL as their {name}, which counts as 0. The first is in "
                f"{self._lengths[name].place_of(features, absent[0])}."
            )
        return np.nan_to_num(values)
