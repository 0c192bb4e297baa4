"""What is known of the tables before the burn, so that a file that cannot hold one is refused in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..earth.grid import Grid
from ..features.source import Features
from ..tables.columns import distinct_names
from ..tables.contents import Contents
from ..tables.geometries import Geometries

_OF_REGIONS = {
    "region": np.empty(0, np.int64),
    "reversed": np.empty(0, bool),
    **dict.fromkeys(("length_m", "level_start", "level_end", "max_cut", "max_fill"), np.empty(0)),
    "blocked": np.empty(0, np.int64),
}
_OF_PROFILE = {"region": np.empty(0, np.int64), **dict.fromkeys(("to_outlet_m", "before", "after"), np.empty(0))}


def regions_outline(features: Features, attributes: Sequence[str]) -> Contents:
    """With the features' own geometries and fields. A damaged geometry must have been refused already."""
    copied = {name: features.columns[name] for name in attributes}
    return Contents(beside(copied, _OF_REGIONS), geometries=Geometries(features.geometries, features.crs))


def regions_outline_on_grid(attributes: Sequence[str], grid: Grid) -> Contents:
    """With the fields as text."""
    return Contents(beside(dict.fromkeys(attributes, np.empty(0, object)), _OF_REGIONS), geometries=_middle(grid))


def profile_outline(grid: Grid) -> Contents:
    return Contents(_OF_PROFILE, geometries=_middle(grid))


def beside(copied: Mapping[str, np.ndarray], ours: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {**dict(zip(distinct_names(copied, taken=ours), copied.values())), **ours}


def _middle(grid: Grid) -> Geometries:
    x, y = grid.to_map(np.array([grid.width / 2]), np.array([grid.height / 2]))
    return Geometries.points(x, y, grid.crs)
