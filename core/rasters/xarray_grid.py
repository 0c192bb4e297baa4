"""Where a DataArray lies. The conventions of CF and rioxarray are read from its attributes, without rioxarray."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from osgeo import osr

from ..earth.crs import as_reference, as_text, metres_per_unit
from ..earth.grid import NO_TRANSFORM, Grid
from ..errors import TerraburnError
from ..guard import guarded
from .placement import TOLERANCE
from .spacing import Spacing, spacing_of
from .xarray_axes import LATITUDE, LONGITUDE, Axes, coordinate_along, is_called, is_marked

if TYPE_CHECKING:
    from xarray import DataArray

_KILOMETRES = "km|kilomet(er|re)s?"
_RADIANS = "rad|radians?"
_REGRID = "Put it on an even grid first, as with interp or rio.reproject."


def grid_of(array: DataArray, axes: Axes, name: str) -> Grid:
    """The grid of the upright array."""
    height, width = axes.size(axes.y), axes.size(axes.x)
    mapping = _grid_mapping(array)
    declared = _declared_transform(mapping, name)
    crs = _declared_crs(array, mapping, name)
    if any(coordinate_along(array, dim) is not None for dim in (axes.x, axes.y)):
        if not crs and is_called(array, axes.x, LONGITUDE) and is_called(array, axes.y, LATITUDE):
            crs = as_text(as_reference("EPSG:4326"))
        x, y = (_rising_centres(array, axes, dim, crs, name) for dim in (axes.x, axes.y))
        return Grid(height, width, _transform_of(x, y, declared, name), crs)
    grid = Grid(height, width, declared, crs) if declared else Grid(height, width, NO_TRANSFORM, "")
    _check_places_of_cells(array, axes, grid, name)
    return grid


def _grid_mapping(array: DataArray) -> Mapping[str, Any]:
    """The attributes of the coordinate that describes the CRS. Arithmetic keeps it, but may drop its mention."""
    named = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping")
    if named in array.coords:
        return array.coords[named].attrs
    all_attributes = (coordinate.attrs for coordinate in array.coords.values())
    marks = {"crs_wkt", "spatial_ref", "grid_mapping_name", "GeoTransform"}
    return next((attributes for attributes in all_attributes if marks & set(attributes)), {})


def _declared_crs(array: DataArray, mapping: Mapping[str, Any], name: str) -> str:
    definition = mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("crs")
    with guarded(f"read the CRS of '{name}'", "Give it one with rio.write_crs."):
        if definition:
            is_code = isinstance(definition, (int, np.integer))
            return as_text(as_reference(f"EPSG:{definition}" if is_code else str(definition)))
        if "grid_mapping_name" not in mapping:
            return ""
        reference = osr.SpatialReference()
        reference.ImportFromCF1({key: ",".join(map(str, np.ravel(value))) for key, value in mapping.items()})
        return as_text(reference)


def _declared_transform(mapping: Mapping[str, Any], name: str) -> tuple[float, ...] | None:
    if "GeoTransform" not in mapping:
        return None
    given = mapping["GeoTransform"]
    try:
        left, a, b, top, c, d = map(float, given.split() if isinstance(given, str) else given)
    except (TypeError, ValueError) as error:
        raise TerraburnError(f"The GeoTransform of '{name}' is not six numbers. Correct or remove it.") from error
    return (left, a, b, top, c, d) if abs(a * d - b * c) > 0 else None


def _rising_centres(array: DataArray, axes: Axes, dim: Hashable, crs: str, name: str) -> np.ndarray:
    """In the unit of the CRS."""
    coordinate = coordinate_along(array, dim)
    if coordinate is None or coordinate.dtype.kind not in "iuf":
        raise TerraburnError(
            f"'{name}' has no numbers as coordinates along '{dim}'. Give it coordinates along both '{axes.y}' and "
            f"'{axes.x}', or along neither."
        )
    if is_marked(coordinate, _RADIANS):
        raise TerraburnError(f"The coordinates of '{name}' are in radians. Convert them to the unit of its CRS.")
    centres = coordinate.values
    if crs and is_marked(coordinate, _KILOMETRES):
        centres = centres * (1000 / metres_per_unit(crs))
    return centres[::-1] if centres[0] > centres[-1] else centres


def _transform_of(x: np.ndarray, y: np.ndarray, declared: tuple[float, ...] | None, name: str) -> tuple[float, ...]:
    across = down = None
    if declared and declared[2] == declared[4] == 0:
        across, down = Spacing(declared[0], declared[1]), Spacing(declared[3], declared[5])
    across = _even_spacing(x, across, name)
    down = _even_spacing(y, down, name)
    known = across or down
    if known is None:
        raise TerraburnError(f"'{name}' has one cell, and nothing tells its size. Give it with rio.write_transform.")
    # Where nothing tells how wide a single row or column is, its cells are square.
    across = across or _around(x, known.step)
    down = down or _around(y, known.step)
    return across.edge, across.step, 0.0, down.edge + down.step * len(y), 0.0, -down.step


def _even_spacing(centres: np.ndarray, declared: Spacing | None, name: str) -> Spacing | None:
    """None if there is only one centre, and no declared size."""
    if len(centres) == 1:
        return _around(centres, abs(declared.step)) if declared else None
    spacing = spacing_of(centres, declared)
    if spacing is None:
        steps = np.diff(centres.astype(np.float64))
        raise TerraburnError(
            f"The coordinates of '{name}' are not evenly spaced: their steps range from {steps.min():.6g} to "
            f"{steps.max():.6g}. If they are only out of order, use sortby. {_REGRID}"
        )
    return spacing


def _around(centres: np.ndarray, step: float) -> Spacing:
    """Of a single cell. Its centre is taken as it is printed, which frees a float32 of its rounding."""
    return Spacing(float(str(centres[0])) - step / 2, step)


def _check_places_of_cells(array: DataArray, axes: Axes, grid: Grid, name: str) -> None:
    """Two-dimensional coordinates must agree with the grid, as those that rioxarray gives a rotated raster do."""
    planes = {key: plane for key, plane in array.coords.items() if set(plane.dims) == {axes.x, axes.y}}
    if grid.transform == NO_TRANSFORM:
        if any(is_marked(plane, f"{LONGITUDE}|{LATITUDE}") for plane in planes.values()):
            raise TerraburnError(f"'{name}' has a latitude and longitude for each cell, and no grid. {_REGRID}")
    elif "xc" in planes and "yc" in planes:
        corners = {axes.x: [0, -1], axes.y: [0, -1]}
        x, y = (planes[key].isel(corners).transpose(axes.y, axes.x).values for key in ("xc", "yc"))
        expected = np.meshgrid([0.5, grid.width - 0.5], [0.5, grid.height - 0.5])
        if np.abs(np.subtract(grid.to_cells(x, y), expected)).max() > TOLERANCE:
            raise TerraburnError(
                f"The GeoTransform of '{name}' does not fit its coordinates, as after slicing a rotated raster. "
                "Correct it with rio.write_transform."
            )
