"""Which dimensions of a DataArray are its rows, its columns and its bands."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..earth.grid import Window
from ..errors import TerraburnError

if TYPE_CHECKING:
    from xarray import DataArray

# What a dimension, or the coordinate along it, is called in its name or its CF attributes.
LONGITUDE = "lons?|long|longitudes?|degrees?_?e(ast)?"
LATITUDE = "lats?|latitudes?|degrees?_?n(orth)?"
_ACROSS = f"{LONGITUDE}|x|rlon|grid_longitude|projection_x_coordinate|easting|west_east|cols?|columns?"
_DOWN = f"{LATITUDE}|y|rlat|grid_latitude|projection_y_coordinate|northing|south_north|rows?"
_OFF_THE_MAP = "t|z|time|bands?"


@dataclass(frozen=True)
class Axes:
    """How an array is stored. It is *upright* as (bands, rows, columns), with north at the top and west at the left."""

    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    band: Hashable | None
    y: Hashable
    x: Hashable
    flipped: frozenset[Hashable]  # The dimensions that are stored backwards.

    def size(self, dim: Hashable | None) -> int:
        return 1 if dim is None else self.shape[self.dims.index(dim)]

    def index(self, bands: range, window: Window) -> tuple[slice, ...]:
        """Where an upright window of some bands, counted from 0, lies in the array."""
        spans = {
            self.band: (bands.start, bands.stop),
            self.y: (window.top, window.bottom),
            self.x: (window.left, window.right),
        }
        index = []
        for dim, size in zip(self.dims, self.shape):
            start, stop = spans.get(dim, (0, 1))
            index.append(slice(size - stop, size - start) if dim in self.flipped else slice(start, stop))
        return tuple(index)

    def upright(self, piece: np.ndarray) -> np.ndarray:
        """A view of a piece of the array."""
        piece = piece[tuple(slice(None, None, -1 if dim in self.flipped else 1) for dim in self.dims)]
        piece = np.moveaxis(piece, [self.dims.index(self.y), self.dims.index(self.x)], [-2, -1])
        return piece.reshape(-1, *piece.shape[-2:])


def axes_of(array: DataArray, name: str) -> Axes:
    """Dimensions that nothing marks as x or y are taken in numpy's order, with the rows and columns last."""
    if not array.size:
        raise TerraburnError(f"'{name}' has no cells: its sizes are {dict(array.sizes)}. Check how it was sliced.")
    x = next((dim for dim in array.dims if is_called(array, dim, _ACROSS)), None)
    y = next((dim for dim in array.dims if dim != x and is_called(array, dim, _DOWN)), None)
    unmarked = [dim for dim in array.dims if dim not in (x, y) and _may_be_on_the_map(array, dim)]
    if len(unmarked) < [x, y].count(None):
        raise TerraburnError(
            f"'{name}' has the dimensions {array.dims}, among which are no rows and columns. Name them y and x. "
            "To keep a single row or column, select it with a list, as in isel(y=[0])."
        )
    x = unmarked.pop() if x is None else x
    y = unmarked.pop() if y is None else y

    others = [dim for dim in array.dims if dim not in (x, y)]
    long_ones = [dim for dim in others if array.sizes[dim] > 1]
    if len(long_ones) > 1:
        raise TerraburnError(
            f"'{name}' has the dimensions {tuple(long_ones)} besides its rows and columns, and only one can be its "
            "bands. Choose from the others with sel or isel."
        )
    band = next(iter(long_ones or others), None)
    flipped = {dim for dim, wanted_sign in ((x, 1), (y, -1)) if _direction(array, dim) == -wanted_sign}
    return Axes(tuple(array.dims), tuple(array.shape), band, y, x, frozenset(flipped))


def coordinate_along(array: DataArray, dim: Hashable) -> DataArray | None:
    """The coordinate that has the dimension's name, or else one along it that is marked as x or y."""
    if dim in array.coords:
        return array.coords[dim]
    along = (coordinate for coordinate in array.coords.values() if coordinate.dims == (dim,))
    return next((coordinate for coordinate in along if is_marked(coordinate, f"{_ACROSS}|{_DOWN}")), None)


def is_called(array: DataArray, dim: Hashable, pattern: str) -> bool:
    coordinate = coordinate_along(array, dim)
    return _matches(dim, pattern) or (coordinate is not None and is_marked(coordinate, pattern))


def is_marked(coordinate: DataArray, pattern: str) -> bool:
    marks = [coordinate.name, *(coordinate.attrs.get(key) for key in ("axis", "standard_name", "units"))]
    return any(_matches(mark, pattern) for mark in marks)


def _matches(mark: object, pattern: str) -> bool:
    return re.fullmatch(pattern, str(mark).strip().lower()) is not None


def _may_be_on_the_map(array: DataArray, dim: Hashable) -> bool:
    is_numeric = dim not in array.coords or array.coords[dim].dtype.kind in "iuf"
    return is_numeric and not is_called(array, dim, _OFF_THE_MAP)


def _direction(array: DataArray, dim: Hashable) -> int:
    """1 if the coordinates rise, -1 if they fall, and 0 if there is no telling."""
    coordinate = coordinate_along(array, dim)
    if coordinate is None or coordinate.dtype.kind not in "iuf":
        return 0
    first, last = coordinate.values[[0, -1]]
    return int(last > first) - int(last < first)
