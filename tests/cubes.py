"""netCDF files as other programs write them, with cells of one degree from 0° E and 0° N towards the south-east."""

import netCDF4
import numpy as np

PLACE = {"transform": (0, 1, 0, 0, 0, -1), "crs": "EPSG:4326"}
HOURS = "hours since 1900-01-01"
NEW_YEAR_2020 = 1_051_896  # In those hours.


def axis(values, units="", dtype="f8", dims=None, **attributes):
    """With `dims`, it is no dimension but a coordinate along those."""
    return np.array(values, dtype), dims, {"units": units, **attributes}


def days(*offsets):
    return axis(NEW_YEAR_2020 + 24 * np.array(offsets), HOURS, "i4")


def cube(path, cells=None, **axes):
    """Without `cells`, each band has 2 x 2 cells of its own number."""
    dims = [name for name, (_, along, _) in axes.items() if along is None]
    shape = [len(axes[name][0]) for name in dims]
    if cells is None:
        cells = np.arange(1, np.prod(shape) + 1).repeat(4).reshape(*shape, 2, 2)
    height, width = np.shape(cells)[-2:]
    listed = [name for name in axes if name not in dims]
    axes |= {
        "lat": axis(-0.5 - np.arange(height), "degrees_north"),
        "lon": axis(0.5 + np.arange(width), "degrees_east"),
    }
    with netCDF4.Dataset(path, "w") as file:
        for name in [*dims, "lat", "lon"]:
            file.createDimension(name, len(axes[name][0]))
        for name, (values, along, attributes) in axes.items():
            variable = file.createVariable(name, values.dtype, [name] if along is None else along)
            variable[...] = values
            variable.setncatts(attributes)
        variable = file.createVariable("v", "f4", [*dims, "lat", "lon"])
        variable[...] = cells
        if listed:
            variable.coordinates = " ".join(listed)
    return str(path)
