"""Burning surfaces into arrays. Places are in cells here: x counts columns, and y counts rows downwards."""

from pathlib import Path

import numpy as np
import shapely

from terraburn.core import burn_surface

from helpers import UNIT, UTM, raster, read, vector


def flipped(geometry):
    """From cells to the map of `helpers.UNIT`."""
    return shapely.affinity.scale(geometry, 1, -1, 1, origin=(0, 0, 0))


def layer(name, geometries, crs=UTM, /, **fields):
    Path(f"{name}.gpkg").unlink(missing_ok=True)
    return vector(f"{name}.gpkg", [one and flipped(one) for one in geometries], crs, **fields)


def centres(shape):
    rows, columns = np.indices(shape) + 0.5
    return columns, rows


def surfaced(dem, fields=None, dtype="f8", transform=UNIT, **keywords):
    """Layers are lists of geometries, and `surface` may be an array. Returns the heights, and the summary."""
    for name in keywords.keys() & {"survey", "area", "centerline"}:
        if not isinstance(keywords[name], str):
            keywords[name] = layer(name, list(keywords[name]), **(fields or {}) if name == "survey" else {})
    if isinstance(keywords.get("surface"), np.ndarray):
        keywords["surface"] = raster("surface.tif", keywords["surface"], "f8", -9999)
    summary = burn_surface(raster("dem.tif", dem, dtype, -9999, transform), "out.tif", **keywords)
    return read("out.tif"), summary
