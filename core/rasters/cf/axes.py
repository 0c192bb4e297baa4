"""Which dimensions of a variable are its rows, its columns and its bands (CF, chapters 4 and 5), and those bands."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import TerraburnError
from ...geo.grid import Window
from ..band import Band
from ..source import Category
from .times import Position, positions_of
from .variable import Index, Variable, as_text, dtype_of, packing_in, true_scale, with_missing_values

# What a dimension, or a coordinate, is called in its name or its attributes.
LONGITUDE = "(x|nav_)?(lons?|long)|longitudes?|degrees?_?e(ast)?"
LATITUDE = "(x|nav_)?lats?|latitudes?|degrees?_?n(orth)?"
ACROSS = f"{LONGITUDE}|x|nlon|rlon|geox|grid_longitude|projection_x_(angular_)?coordinate|easting|west_east|col(umn)?s?"
DOWN = f"{LATITUDE}|y|nlat|rlat|geoy|grid_latitude|projection_y_(angular_)?coordinate|northing|south_north|rows?"
_OFF_THE_MAP = "t|z|time|bands?|.+ since .+"
_MARKS = ("axis", "standard_name", "units", "_CoordinateAxisType")

USUAL_LEEWAY = 0.02  # In cells: how far from its place a centre may lie. The latitudes of a Gaussian grid need that.
_SAMPLED_LINES = 5  # Of two-dimensional coordinates, which may be as large as the raster.


@dataclass(frozen=True)
class Axes:
    """How a variable is stored. It is *upright* as (bands, rows, columns), with north at the top and west at the left.

    Its bands count through all other dimensions, the last of them fastest. A *layer* is a band, counted from 0.
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    y: str
    x: str
    flipped: frozenset[str]  # The dimensions that are stored backwards.

    @property
    def others(self) -> list[str]:
        return [dim for dim in self.dims if dim not in (self.y, self.x)]

    @property
    def band_count(self) -> int:
        return math.prod(map(self.size, self.others))

    def size(self, dim: str) -> int:
        return self.shape[self.dims.index(dim)]

    def step(self, dim: str) -> int:
        """How many bands lie between two neighbours along one of the other dimensions."""
        return math.prod(map(self.size, self.others[self.others.index(dim) + 1 :]))

    def bands_per_chunk(self, chunk: Sequence[int]) -> int:
        """How many consecutive bands share the chunks of this shape."""
        sides = dict(zip(self.dims, chunk))
        shared = (min(sides[dim], self.size(dim)) * self.step(dim) for dim in self.others if sides[dim] > 1)
        return max(shared, default=1)

    def slabs(self, layers: Sequence[int]) -> Iterator[range]:
        """Rising layers as few ranges, each of which is one rectangular piece of the variable."""
        wanted = np.asarray(layers)
        for neighbours in np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1):
            start, stop = int(neighbours[0]), int(neighbours[-1]) + 1
            while start < stop:
                length = max((self._slab_along(dim, start, stop) for dim in self.others), default=1)
                yield range(start, start + length)
                start += length

    def stored(self, window: Window) -> Window:
        """Where an upright window lies when the rows and columns are counted as they are stored, or the reverse."""
        top = self.size(self.y) - window.bottom if self.y in self.flipped else window.top
        left = self.size(self.x) - window.right if self.x in self.flipped else window.left
        return window._replace(top=top, left=left)

    def index(self, slab: range, window: Window) -> Index:
        """Where an upright window of a slab lies in the variable."""
        stored = self.stored(window)
        slices = {self.y: slice(stored.top, stored.bottom), self.x: slice(stored.left, stored.right)}
        for dim in self.others:
            first, last = (layer // self.step(dim) % self.size(dim) for layer in (slab[0], slab[-1]))
            slices[dim] = slice(first, last + 1)
        return tuple(slices[dim] for dim in self.dims)

    def upright(self, piece: np.ndarray) -> np.ndarray:
        """A piece of the variable, which is not copied if that can be helped."""
        piece = piece[tuple(slice(None, None, -1 if dim in self.flipped else 1) for dim in self.dims)]
        piece = np.moveaxis(piece, [self.dims.index(self.y), self.dims.index(self.x)], [-2, -1])
        return piece.reshape(-1, *piece.shape[-2:])

    def _slab_along(self, dim: str, start: int, stop: int) -> int:
        """How many layers from `start` on make whole steps along a dimension."""
        step, size = self.step(dim), self.size(dim)
        return 0 if start % step else step * min((stop - start) // step, size - start // step % size)


def axes_of(variable: Variable) -> Axes:
    """Dimensions that nothing marks as x or y are taken in numpy's order, with the rows and columns last."""
    if not all(variable.shape):
        sizes = dict(zip(variable.dims, variable.shape))
        raise TerraburnError(f"'{variable.name}' has no cells: its sizes are {sizes}. Check how it was sliced.")
    x = _dim_called(variable, ACROSS, variable.dims)
    y = _dim_called(variable, DOWN, [dim for dim in variable.dims if dim != x])
    unmarked = [dim for dim in variable.dims if dim not in (x, y) and _may_be_on_the_map(variable, dim)]
    scalars = [one for one in variable.coordinates.values() if not one.dims]
    lacking = [pattern for dim, pattern in ((x, ACROSS), (y, DOWN)) if dim is None]
    is_one_line = any(matches(one.name, pattern) for one in scalars for pattern in lacking)
    if len(unmarked) < len(lacking) or is_one_line or len(set(variable.dims)) < len(variable.dims):
        raise TerraburnError(
            f"'{variable.name}' has the dimensions {variable.dims}, among which are no rows and columns. Name them y "
            "and x. To keep a single row or column of a DataArray, select it with a list, as in isel(y=[0])."
        )
    x = unmarked.pop() if x is None else x
    y = unmarked.pop() if y is None else y
    flipped = {dim for dim, wanted_sign in ((x, 1), (y, -1)) if _direction(variable, dim) == -wanted_sign}
    if variable.is_bottom_up and coordinate_along(variable, y) is None:
        flipped.add(y)
    return Axes(variable.dims, variable.shape, y, x, frozenset(flipped))


def _dim_called(variable: Variable, pattern: str, dims: Sequence[str]) -> str | None:
    """By attributes, or else by names. A mark that two dimensions have tells nothing."""
    coordinates = {dim: one for dim in dims if (one := coordinate_along(variable, dim))}
    by_attributes = [dim for dim, one in coordinates.items() if _has_attribute(one, pattern)]
    by_coordinate = [dim for dim, one in coordinates.items() if matches(one.name, pattern)]
    by_long_name = [dim for dim, one in coordinates.items() if matches(one.text("long_name"), pattern)]
    by_name = [dim for dim in dims if matches(dim, pattern)]
    return next((found[0] for found in (by_attributes, by_coordinate, by_long_name, by_name) if len(found) == 1), None)


def _may_be_on_the_map(variable: Variable, dim: str) -> bool:
    coordinate = variable.coordinates.get(dim)
    if coordinate is None:
        return not matches(dim, _OFF_THE_MAP)
    return (
        coordinate.is_numeric and not _is_marked(coordinate, _OFF_THE_MAP) and "positive" not in coordinate.attributes
    )


def _direction(variable: Variable, dim: str) -> int:
    """1 if the coordinates rise, -1 if they fall, and 0 if there is no telling."""
    coordinate = coordinate_along(variable, dim)
    if coordinate is None or not coordinate.is_numeric:
        return 0
    first, last = centres_of(coordinate)[[0, -1]]
    return int(last > first) - int(last < first)


def coordinate_along(variable: Variable, dim: str) -> Variable | None:
    """One that is marked as x or y, or else the one that has the dimension's name."""
    along = [one for one in variable.coordinates.values() if one.dims == (dim,)]
    along.sort(key=lambda one: one.name != dim)
    marked = (one for one in along if _is_marked(one, f"{ACROSS}|{DOWN}") and not counts_cells(one))
    return next(marked, None) or next((one for one in along if one.name == dim), None)


def centres_of(coordinate: Variable) -> np.ndarray:
    """Its values towards the east or the north. Longitudes that jump, as from 359 to 0, go on instead."""
    values = coordinate.values
    if matches(coordinate.text("units"), "degrees?(_?w(est)?|_s|_?south)") and values.min() >= 0:
        values = -values.astype(np.result_type(values, np.float32))
    steps = np.diff(values.astype(np.float64))
    if (steps > 0).all() or (steps < 0).all() or not is_in_degrees(coordinate, LONGITUDE):
        return values
    continued = np.unwrap(values.astype(np.float64), period=360)
    continued -= 360 * (continued.max() > 360)
    return continued.astype(values.dtype) if values.dtype.kind == "f" else continued


def counts_cells(coordinate: Variable) -> bool:
    """Whether it only numbers the columns or the rows."""
    if not coordinate.is_numeric or coordinate.text("units") not in ("", "1") or _is_lat_lon(coordinate):
        return False
    values = coordinate.values
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_in_degrees(coordinate: Variable, pattern: str) -> bool:
    """Whether it is a true longitude or latitude. Its attributes overrule its name, as on a rotated pole."""
    units, standard_name = coordinate.text("units"), coordinate.text("standard_name")
    if standard_name.startswith(("grid_", "projection_")) or not re.match("deg|$|1$|.*°", units):
        return False
    return coordinate.is_numeric and _is_marked(coordinate, pattern)


def _is_lat_lon(coordinate: Variable) -> bool:
    return is_in_degrees(coordinate, f"{LONGITUDE}|{LATITUDE}")


def _is_marked(coordinate: Variable, pattern: str) -> bool:
    return _has_attribute(coordinate, pattern) or matches(coordinate.name, pattern)


def _has_attribute(coordinate: Variable, pattern: str) -> bool:
    return any(matches(coordinate.text(key), pattern) for key in _MARKS)


def matches(mark: str, pattern: str) -> bool:
    return re.fullmatch(pattern, mark.strip().lower()) is not None


def lat_lon_planes(variable: Variable) -> list[Variable]:
    """The coordinates that give each cell a longitude and a latitude of its own, in this order; or else none."""
    planes = [one for one in variable.coordinates.values() if len(one.dims) > 1]
    found = [next((one for one in planes if is_in_degrees(one, mark)), None) for mark in (LONGITUDE, LATITUDE)]
    return [one for one in found if one] if all(found) else []


def with_plain_lat_lon(variable: Variable) -> Variable:
    """Two-dimensional longitudes and latitudes that only repeat one row and one column become that row and column."""
    planes = lat_lon_planes(variable)
    has_projection = "grid_mapping" in {**variable.attributes, **variable.applied}
    if not planes or (has_projection and all(coordinate_along(variable, dim) for dim in planes[0].dims[-2:])):
        return variable
    longitude, latitude = map(_repeated_line, planes)
    if longitude is None or latitude is None or longitude.dims == latitude.dims:
        return variable
    on_the_map = {*longitude.dims, *latitude.dims}
    kept = {name: one for name, one in variable.coordinates.items() if not on_the_map & set(one.dims)}
    return replace(variable, coordinates={**kept, longitude.name: longitude, latitude.name: latitude})


def _repeated_line(plane: Variable) -> Variable | None:
    for along, across in (plane.dims[-2:], plane.dims[:-3:-1]):
        positions = np.unique(np.linspace(0, plane.size(across) - 1, _SAMPLED_LINES).astype(int)).tolist()
        lines = np.array([_line(plane, along, across, position) for position in positions])
        step = np.ptp(lines[0]) / max(plane.size(along) - 1, 1)
        if step and np.ptp(lines, axis=0).max() <= USUAL_LEEWAY * step:
            marks = {key: plane.attributes[key] for key in ("standard_name", "units") if key in plane.attributes}
            return Variable(plane.name, (along,), lines[0].shape, lines.dtype, marks, lines[0].__getitem__)
    return None


def _line(plane: Variable, along: str, across: str, position: int) -> np.ndarray:
    slices = {along: slice(None), across: slice(position, position + 1)}
    return plane.values_at(tuple(slices.get(dim, slice(0, 1)) for dim in plane.dims)).ravel()


def bands_of(
    variable: Variable, axes: Axes, numbers: Sequence[int], nodata: float | None, fills_are_missing: bool
) -> list[Band]:
    """The bands with these numbers, counted from 1. `nodata` is one more missing value."""
    count = axes.band_count
    dtype = dtype_of(variable)
    scales = _numbers_by_band(variable, count, "scale_factor", "scales") or [_correction(variable)] * count
    offsets = _numbers_by_band(variable, count, "add_offset", "offsets") or [0.0] * count
    units = _by_band(variable, count, "units") or [""] * count
    positions = _named_by_rioxarray(variable, axes) or positions_of(variable, axes.others)
    also_missing = () if nodata is None else ((nodata, nodata),)

    @cache
    def packed_as(scale: float, offset: float) -> Band:
        scale = true_scale(scale, offset, variable.attributes)
        band = Band(1, dtype, scale, offset, also_missing=also_missing, fills_are_missing=fills_are_missing)
        return with_missing_values(band, variable)

    def band(number: int) -> Band:
        packed = packed_as(scales[number - 1] or 1.0, offsets[number - 1])
        time, text = positions[number - 1]
        return replace(packed, number=number, unit=str(units[number - 1] or ""), description=text, time=time)

    return [band(number) for number in numbers]


def _correction(variable: Variable) -> float:
    """The scale that is left to apply if xarray has multiplied by a number to divide by."""
    scale, offset = packing_in(variable.applied)
    return true_scale(scale, offset, variable.attributes) / scale


def _numbers_by_band(variable: Variable, count: int, key_for_all: str, key_for_each: str) -> list[float]:
    """Empty if the variable has neither attribute."""
    key = key_for_each if key_for_each in variable.attributes else key_for_all
    numbers = variable.numbers(key)
    if variable.attributes.get(key) is None or variable.dtype.kind == "b":
        return []
    picked = _picked(variable, count, numbers)
    if not picked:
        raise TerraburnError(
            f"The attribute {key} of '{variable.name}' has {len(numbers)} numbers, and not one a band. Correct it."
        )
    return [float(number) for number in picked]


def _by_band(variable: Variable, count: int, key: str) -> list[Any]:
    items = np.ravel(variable.attributes.get(key, [])).tolist()
    # These only describe, so a byte that is not UTF-8, as in the degree sign of an old file, is shown by its number.
    texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in items]
    return _picked(variable, count, texts)


def _picked(variable: Variable, count: int, items: list[Any]) -> list[Any]:
    """An attribute's item for each band; empty if that is unknown.

    rioxarray lists an item for every band of the file, and after a selection only `band` tells which are left.
    """
    if len(items) == 1:
        return items * count
    numbers = _band_numbers(variable)
    if len(numbers) == count and all(1 <= number <= len(items) for number in numbers):
        return [items[number - 1] for number in numbers]
    return items if len(items) == count else []


def _band_numbers(variable: Variable) -> list[int]:
    coordinate = variable.coordinates.get("band")
    return np.ravel(coordinate.values).tolist() if coordinate and coordinate.dtype.kind in "iu" else []


def _named_by_rioxarray(variable: Variable, axes: Axes) -> list[Position]:
    """It only numbers the bands, and keeps their descriptions in an attribute. Empty for any other variable."""
    numbers = _band_numbers(variable)
    if axes.others != ["band"] or not numbers:
        return []
    if not isinstance(variable.attributes.get("long_name"), str) and (
        names := _by_band(variable, len(numbers), "long_name")
    ):
        texts = [str(name or "") for name in names]
    else:
        texts = [""] * len(numbers) if numbers == list(range(1, len(numbers) + 1)) else list(map(str, numbers))
    return [Position(position.time, text) for position, text in zip(positions_of(variable, ["band"]), texts)]


def categories_of(variable: Variable) -> list[Category]:
    """From CF's flags (section 3.5). With `flag_masks` they are bits, which name no single value."""
    meanings = variable.attributes.get("flag_meanings", [])
    names = [as_text(one, variable) for one in np.ravel(meanings).tolist()]
    names = names[0].split() if len(names) == 1 else names
    if not names or "flag_masks" in variable.attributes:
        return []
    values = variable.numbers("flag_values")
    if len(values) != len(names):  # Then there is no telling which name belongs to which value.
        return []
    if dtype_of(variable).kind == "u":
        values = [value % 2 ** (8 * variable.dtype.itemsize) for value in values]
    return sorted(Category(value, value, text) for value, text in zip(values, names))
