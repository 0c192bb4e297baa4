"""Where a variable's cells lie. Its coordinates count first, since slicing leaves a stored transform as it was."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...geo import crs as systems
from ...geo.grid import NO_TRANSFORM, Grid
from ..align import TOLERANCE
from ..source import Diagnostics
from .axes import (
    LATITUDE,
    LONGITUDE,
    USUAL_LEEWAY,
    Axes,
    centres_of,
    coordinate_along,
    counts_cells,
    is_in_degrees,
    lat_lon_planes,
    with_plain_lat_lon,
)
from .grid_mapping import (
    declared_crs,
    has_origin_in_other_unit,
    mapping_of,
    metres_per_step,
    named_mapping,
    radians_per_step,
    unusable_crs,
)
from .variable import Variable

_REGRID = "Put it on an even grid first, as with gdalwarp, CDO's remapcon or xarray's interp."
_OWN_PLACES = "has a latitude and longitude for each cell (two-dimensional coordinates)"
_SAME_UNIT = 1e-5  # Files do not tell the two kinds of feet apart.
_MOST_LEEWAY = 0.25  # The leeway for float32, which has too few digits for small cells far from the origin.
_MOST_PRINTING_ERROR = 0.1  # The leeway for centres that were rounded to two decimals or more.
_DIGITS = range(1, 13)


def grid_of(variable: Variable, axes: Axes, assigned_crs: str = "", gdals_crs: str = "") -> tuple[Grid, Diagnostics]:
    """That of the upright variable. The user's CRS overrules its own, and the one that GDAL finds stands in for it."""
    x, y = (coordinate_along(variable, dim) for dim in (axes.x, axes.y))
    mapping = mapping_of(variable, x)
    declared = _declared_transform(mapping)
    crs = assigned_crs or _own_crs(variable, mapping, x, y, gdals_crs)
    shape = axes.size(axes.y), axes.size(axes.x)
    if x is None and y is None:
        grid = Grid(*shape, declared, crs) if declared else Grid(*shape, NO_TRANSFORM, "")
        _check_places_of_cells(variable, axes, grid)
        return grid, Diagnostics()
    if x is None or y is None or not x.is_numeric or not y.is_numeric:
        lacking = axes.y if x and x.is_numeric else axes.x
        raise TerraburnError(
            f"'{variable.name}' has no numbers as coordinates along '{lacking}'. Give it coordinates along both "
            f"'{axes.y}' and '{axes.x}', or along neither."
        )
    factors = [_to_unit_of_crs(variable.name, one, mapping, crs) for one in (x, y)]
    transform = _transform_of(variable.name, (x, y), factors, declared)
    notes = [f"Coordinates in {x.text('units')} are multiplied by {factors[0]:.10g}."] if factors[0] != 1 else []
    unplaced = _why_unplaced(variable, mapping, x, y, crs, declared)
    return Grid(*shape, transform, crs), Diagnostics(notes=tuple(notes), unplaced=unplaced)


def with_true_coordinates(variable: Variable) -> Variable:
    """Without coordinates that only number the cells of a stored transform, and with a plain latitude and longitude."""
    declared = _declared_transform(mapping_of(variable, None))
    along = {name: one for name, one in variable.coordinates.items() if one.dims == (name,)}
    numbering = {name for name in variable.dims[-2:] if name in along and counts_cells(along[name])}
    if declared and abs(declared[1]) != 1 and len(numbering) == 2:
        kept = {name: one for name, one in variable.coordinates.items() if name not in numbering}
        return replace(variable, coordinates=kept)
    return with_plain_lat_lon(variable)


def _own_crs(
    variable: Variable, mapping: Mapping[str, Any], x: Variable | None, y: Variable | None, gdals_crs: str
) -> str:
    """Latitude and longitude need no grid mapping, and ERA5 has none. Regridding may leave a projected one behind."""
    crs = declared_crs(variable, mapping, x) or ("" if has_origin_in_other_unit(mapping, x) else gdals_crs)
    if not (x and y and is_in_degrees(x, LONGITUDE) and is_in_degrees(y, LATITUDE)):
        return crs
    if not (np.abs(y.values).max() <= 90.001 and np.abs(x.values).max() <= 720):
        return crs
    if not crs:
        return systems.as_text(systems.as_reference("EPSG:4326"))
    return (systems.lat_lon_of(crs) if x.text("units").startswith("deg") else "") or crs


def _why_unplaced(
    variable: Variable,
    mapping: Mapping[str, Any],
    x: Variable,
    y: Variable,
    crs: str,
    declared: tuple[float, ...] | None,
) -> str:
    """Empty if its coordinates are those of its CRS, or may well be those of another input's."""
    if declared == NO_TRANSFORM or (not crs and counts_cells(x) and counts_cells(y) and not lat_lon_planes(variable)):
        return "its coordinates only number its columns and rows. Give it true coordinates"
    if crs:
        return ""
    if stated := unusable_crs(variable, mapping):
        return f"GDAL does not know its grid mapping, {stated}. Assign it a CRS, in QGIS or as the attribute crs_wkt"
    if (name := named_mapping(variable, x)) and name not in variable.coordinates:
        return (
            f"its grid mapping '{name}' is not there. If it is a DataArray, open its file with decode_coords='all'. "
            "Or else assign it its CRS"
        )
    if lat_lon_planes(variable):
        return f"it {_OWN_PLACES}, and no CRS. Assign it the CRS of its axes, or else regrid it, as with gdalwarp"
    if x.text("standard_name") == "grid_longitude" or (metres_per_step(x, mapping) or 0) >= 1000:
        return f"its axes are in {x.text('units')}, of an unknown projection. Assign it its CRS"
    return ""


def _declared_transform(mapping: Mapping[str, Any]) -> tuple[float, ...] | None:
    """None if there is none, or it is no use. The makers of some files put other things under this name."""
    try:
        given = mapping["GeoTransform"]
        left, a, b, top, c, d = map(float, given.split() if isinstance(given, str) else given)
    except (KeyError, TypeError, ValueError):
        return None
    return (left, a, b, top, c, d) if abs(a * d - b * c) > 0 else None


def _to_unit_of_crs(name: str, coordinate: Variable, mapping: Mapping[str, Any], crs: str) -> float:
    """What to multiply a coordinate by."""
    metres = metres_per_step(coordinate, mapping)
    if radians_per_step(coordinate) and not (metres and crs):
        raise TerraburnError(f"The coordinates of '{name}' are in radians. Convert them to the unit of its CRS.")
    if not metres or not crs or systems.full_turn(crs):
        return 1.0
    factor = metres / systems.metres_per_unit(crs)
    is_labelled_by_habit = metres == 1 and factor > 1  # R and early GDALs write metres also for a CRS in feet.
    return 1.0 if abs(factor - 1) < _SAME_UNIT or is_labelled_by_habit else factor


def _check_places_of_cells(variable: Variable, axes: Axes, grid: Grid) -> None:
    """Two-dimensional coordinates must agree with the grid, as those that rioxarray gives a rotated raster do."""
    if grid.transform == NO_TRANSFORM:
        if lat_lon_planes(variable):
            raise TerraburnError(f"'{variable.name}' {_OWN_PLACES}, and they form no even grid. {_REGRID}")
        return
    planes = [variable.coordinates.get(name) for name in ("xc", "yc")]
    corners = [_corners(plane, axes) for plane in planes if plane and set(plane.dims) == {axes.x, axes.y}]
    expected = np.meshgrid([0.5, grid.width - 0.5], [0.5, grid.height - 0.5])
    if len(corners) == 2 and np.abs(np.subtract(grid.to_cells(*corners), expected)).max() > TOLERANCE:
        raise TerraburnError(
            f"The GeoTransform of '{variable.name}' does not fit its coordinates, as after slicing a rotated raster. "
            "Correct it with rio.write_transform."
        )


def _corners(plane: Variable, axes: Axes) -> np.ndarray:
    ends = plane.values_at(tuple(slice(None, None, max(size - 1, 1)) for size in plane.shape))
    corners = ends[np.ix_([0, -1], [0, -1])]
    return corners if plane.dims[0] == axes.y else corners.T


def _transform_of(
    name: str, coordinates: tuple[Variable, Variable], factors: list[float], declared: tuple[float, ...] | None
) -> tuple[float, ...]:
    stated = [_Spacing(*declared[:2]), _Spacing(declared[3], declared[5])] if declared else [None, None]
    across, down = map(_spacing_of, (name, name), coordinates, factors, stated)
    known = across or down
    if known is None:
        raise TerraburnError(f"'{name}' has one cell, and nothing tells its size. Take a larger part of it.")
    # Where nothing tells how wide a single row or column is, its cells are square.
    x, y = coordinates
    across = across or _around(x.values[0], factors[0], known.step)
    down = down or _around(y.values[0], factors[1], known.step)
    upright = across.edge, across.step, 0.0, down.edge + down.step * y.shape[0], 0.0, -down.step
    if declared is None or declared[2] == declared[4] == 0:
        return upright
    # GDAL gives a rotated raster the coordinates that it would have without its rotation.
    unrotated = (*declared[:2], 0.0, declared[3], 0.0, declared[5])
    return declared if np.allclose(upright, unrotated, rtol=0, atol=TOLERANCE * across.step) else upright


def _spacing_of(name: str, coordinate: Variable, factor: float, declared: _Spacing | None) -> _Spacing | None:
    """In the unit of the CRS. None if there is only one centre, and nothing tells the size of its cell."""
    centres = centres_of(coordinate)
    bounds = coordinate.coordinates.get(str(coordinate.attributes.get("bounds")))
    if bounds and bounds.shape == (len(centres), 2):
        sizes = np.ptp(bounds.values, axis=1)
        # A coordinate may lie anywhere within its bounds. Those of the cells at the poles are cut short.
        shift = np.median(bounds.values.mean(axis=1) - coordinate.values)
        centres = centres + shift if USUAL_LEEWAY < abs(shift) / np.median(sizes) < 1 else centres
        declared = _Spacing(0, float(sizes[0]) * factor) if len(centres) == 1 and sizes[0] else declared
    if len(centres) == 1:
        return _around(centres[0], factor, abs(declared.step)) if declared else None
    rising = centres[::-1] if centres[0] > centres[-1] else centres
    spacing = _even_spacing(rising, declared and _Spacing(declared.edge / factor, declared.step / factor))
    if spacing is None:
        steps = np.diff(rising.astype(np.float64))
        raise TerraburnError(
            f"The coordinates of '{name}' along '{coordinate.dims[0]}' are not evenly spaced: their steps range from "
            f"{steps.min():.6g} to {steps.max():.6g}. If they are only out of order, sort them. {_REGRID}"
        )
    return _Spacing(spacing.edge * factor, spacing.step * factor)


def _around(centre: np.generic, factor: float, step: float) -> _Spacing:
    """Of a single cell. Its centre is taken as it is printed, which frees a float32 of its rounding."""
    return _Spacing(float(str(centre)) * factor - step / 2, step)


class _Spacing(NamedTuple):
    """The cells along one axis."""

    edge: float  # Where the first cell begins.
    step: float

    def centres(self, count: int) -> np.ndarray:
        return self.edge + (np.arange(count) + 0.5) * self.step


def _even_spacing(centres: np.ndarray, declared: _Spacing | None) -> _Spacing | None:
    """The simplest spacing that gives two or more rising centres back despite their rounding; None if uneven.

    `declared` is what the metadata says. Slicing leaves that as it was, so it counts only as far as it fits.
    """
    exact = centres.astype(np.float64)
    if not (np.isfinite(exact).all() and (np.diff(exact) > 0).all()):
        return None
    from_middle = np.arange(len(exact)) - (len(exact) - 1) / 2
    middle = float(exact.mean())
    step = float(((exact - middle) * from_middle).sum() / (from_middle**2).sum())
    fitted = _Spacing(middle - step * len(exact) / 2, step)

    def misfit(spacing: _Spacing) -> float:
        return float(np.abs(spacing.centres(len(exact)) - exact).max())

    largest = np.abs(exact).max()
    float32_error = float(np.spacing(np.float32(largest))) if (exact.astype(np.float32) == exact).all() else 0.0
    printed_alike = (digits for digits in _DIGITS[1:] if np.abs(exact.round(digits) - exact).max() <= float32_error)
    printing_error = min(10.0 ** -next(printed_alike, math.inf), _MOST_PRINTING_ERROR * step)
    if misfit(fitted) > max(USUAL_LEEWAY * step, min(2 * float32_error, _MOST_LEEWAY * step), printing_error):
        return None
    own_error = float32_error / 2 if centres.dtype.itemsize <= 4 and centres.dtype.kind == "f" else 0.0
    noise = max(2 * misfit(fitted), own_error, 4 * float(np.spacing(largest)))
    candidates = _simple_spacings(middle, step, len(exact), noise, declared)
    return next((spacing for spacing in candidates if misfit(spacing) <= noise), fitted)


def _simple_spacings(
    middle: float, step: float, count: int, noise: float, declared: _Spacing | None
) -> Iterator[_Spacing]:
    """Spacings near a fitted one that a person would have chosen, the likeliest first."""
    if declared:
        size = abs(declared.step)
        cells_cut_off = round((middle - size * count / 2 - declared.edge) / size)
        yield _Spacing(declared.edge + cells_cut_off * size, size)
    # A step is a short decimal, like 0.25, or one over a short decimal, like 1/3600.
    sizes = (size for digits in _DIGITS for size in (_rounded(step, digits), 1 / _rounded(1 / step, digits)))
    for size in sizes:
        if abs(size - step) * (count - 1) / 2 <= noise:
            edge = middle - size * count / 2
            yield _Spacing(round(2 * edge / size) * size / 2, size)  # An edge or a centre lies on 0.
            yield from (_Spacing(round(edge, decimals), size) for decimals in (0, *_DIGITS))


def _rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return round(value, digits - 1 - math.floor(math.log10(value)))
