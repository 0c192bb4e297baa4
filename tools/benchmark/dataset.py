"""The seven zonal rasters as one xarray Dataset in memory, without coordinates."""

from __future__ import annotations

from typing import Any

from osgeo import gdal

from .inputs import GROUPERS


def read_dataset(dtype: str | None) -> Any:
    """From the current folder. Without a `dtype`, each variable has that of its file."""
    import xarray

    rasters = {name: gdal.Open(f"{name}.tif").ReadAsArray() for name in ("areas", *GROUPERS)}
    return xarray.Dataset({name: (("y", "x"), cells.astype(dtype or cells.dtype)) for name, cells in rasters.items()})
