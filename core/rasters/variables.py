"""The rasters in an `xarray.Dataset`."""

from __future__ import annotations

import sys
from typing import Any

from ..errors import TerraburnError


def is_dataset(given: object) -> bool:
    xarray = sys.modules.get("xarray")  # Whoever has a Dataset has imported it.
    return xarray is not None and isinstance(given, xarray.Dataset)


def maps_in(dataset: Any) -> list[object]:
    """Its data variables, less those that describe the others, such as a CRS or the bounds of the time steps."""
    bounds = {
        notes.get(key)
        for variable in dataset.variables.values()
        for notes in (variable.attrs, variable.encoding)
        for key in ("bounds", "climatology")
        if isinstance(notes.get(key), str)
    }
    maps = [array for name, array in dataset.data_vars.items() if array.ndim >= 2 and name not in bounds]
    if not maps:
        raise TerraburnError("The Dataset has no data variable with rows and columns. Give one that holds a raster.")
    return maps
