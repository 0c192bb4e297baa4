"""One field of values, written in a random one of the many ways that the CF conventions allow."""

import warnings
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyproj
import xarray as xr
from osgeo import gdal

from helpers import raster

DAYS, HEIGHT, WIDTH = 3, 5, 6
TIMES = [datetime(2021, 3, 1, 6) + timedelta(days=day) for day in range(DAYS)]
LAMBERT = pyproj.CRS("+proj=lcc +lat_1=45 +lat_2=55 +lat_0=50 +lon_0=10 +x_0=400000 +y_0=300000 +ellps=WGS84")
PLACES = {
    "lat/lon": ((-1.5, 0.5, 0, 52, 0, -0.25), "EPSG:4326"),
    "projected": ((410_000, 2000, 0, 350_000, 0, -1000), LAMBERT.to_wkt()),
}
# Earlier releases cannot read what zarr-python writes as version 3.
FORMATS = ["NETCDF4", "NETCDF3_CLASSIC", "zarr 2", *["zarr 3"] * (int(gdal.VersionInfo()) >= 3_110_000)]


class Field(NamedTuple):
    name: str  # For GDAL.
    file: str
    groupers: str
    expected: dict  # The columns of its table with a row for each group and band.

    def opened(self, **keywords):
        return xr.open_dataset(self.file, **keywords)


def check(rows, field):
    """`rows` has the table's columns by name."""
    assert list(rows["time"]) == field.expected["time"]
    assert list(rows["v_count"]) == field.expected["count"]
    np.testing.assert_allclose(np.array(rows["v_sum"], float), field.expected["sum"], rtol=1e-6)


def written(seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    values = random.integers(0, 200, (DAYS, HEIGHT, WIDTH)) / 4
    values[:, 0, 0] = 0
    is_missing = random.random(values.shape) < 0.25
    is_missing[:, :, 0] = False
    labels = np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH) % 7
    labels[:, 0] = np.arange(HEIGHT)
    labels %= HEIGHT
    place, form = one_of(*PLACES), one_of(*FORMATS)
    transform, crs = PLACES[place]

    stored, attributes = _packed(values, is_missing, random, one_of, form)
    dims, coordinates, mapping = _axes(place, one_of)
    if mapping:
        attributes["grid_mapping"] = one_of("mapping", f"mapping: {' '.join(list(coordinates)[:0:-1])}")
    dataset = xr.Dataset({"v": (dims, stored, attributes)}, coordinates)
    dataset = dataset.assign(mapping=((), np.int32(0), mapping)) if mapping else dataset
    dataset = dataset.isel({dim: slice(None, None, one_of(1, -1)) for dim in dims[1:]})
    dataset = dataset.transpose(*random.permutation(dims).tolist())
    chunks = tuple(int(random.integers(1, size + 1)) for size in dataset.v.shape)
    file = "v.zarr" if form.startswith("zarr") else "v.nc"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if form.startswith("zarr"):
            dataset.to_zarr(file, zarr_format=int(form[-1]), encoding={"v": {"chunks": chunks}})
        else:
            encoding = one_of({}, {"chunksizes": chunks, "zlib": True}) if form == "NETCDF4" else {}
            dataset.to_netcdf(file, format=form, encoding={"v": encoding})
    name = f'ZARR:"{file}":/v' if form.startswith("zarr") else one_of(file, f'NETCDF:"{file}":v')

    groups = [(label, day) for label in range(HEIGHT) for day in range(DAYS)]
    cells = [values[day][(labels == label) & ~is_missing[day]] for label, day in groups]
    expected = {"time": [TIMES[day] for _, day in groups], "count": list(map(len, cells)), "sum": list(map(sum, cells))}
    return Field(name, file, raster("g.tif", labels, "u1", transform=transform, crs=crs), expected)


def _packed(values, is_missing, random, one_of, form):
    """The stored values and their attributes. The missing cells are marked in one way or in several."""
    dtype = one_of("f4", "f8", "i2", "i4", "unsigned i1" if form.startswith("NETCDF") else "u1")
    is_unsigned = dtype.startswith("unsigned")
    held = np.dtype("u1" if is_unsigned else dtype)
    attributes = {"units": "mm"}
    stored = values
    if held.kind != "f" or one_of(False, True):
        number = one_of(np.float32, np.float64)
        attributes |= {"scale_factor": number(0.25), "add_offset": number(-2)}
        stored = (values + 2) * 4
    stored = stored.astype(held)
    marks = {
        "_FillValue": {"_FillValue": 255},
        "missing_value": {"missing_value": [251, 252]},
        "too high": one_of({"valid_range": [0, 210]}, {"valid_max": 210}),
    }
    ways = [way for way in marks if one_of(False, True)] or ["_FillValue"]
    codes = {"_FillValue": [255], "missing_value": [251, 252], "too high": [211, 240]}
    stored[is_missing] = random.choice([code for way in ways for code in codes[way]], is_missing.sum())
    view = "i1" if is_unsigned else held
    attributes |= {key: np.array(value, held).view(view)[()] for way in ways for key, value in marks[way].items()}
    return stored.view(view), attributes | ({"_Unsigned": "true"} if is_unsigned else {})


def _axes(place, one_of):
    """The dimensions, their coordinates and the attributes of the grid mapping."""
    (left, across, _, top, _, down), _ = PLACES[place]
    x, y = left + across * (np.arange(WIDTH) + 0.5), top + down * (np.arange(HEIGHT) + 0.5)
    stale = one_of({}, {"GeoTransform": f"{left - 3 * across} {across} 0 {top - 2 * down} 0 {down}"})
    if place == "lat/lon":
        x = one_of(x, x % 360, x + 360)
        marks = one_of(
            ({"units": "degrees_north"}, {"units": "degrees_east"}),
            ({"standard_name": "latitude"}, {"standard_name": "longitude"}),
        )
        names = one_of(("lat", "lon"), ("Latitude", "Longitude"), ("b", "a"), ("y", "x"))
        mapping = one_of({}, {"crs_wkt": pyproj.CRS(4326).to_wkt(), **stale})
    else:
        units, metres = one_of(("m", 1), ("km", 1000))
        x, y = x / metres, y / metres
        marks = [
            {"units": units, **mark}
            for mark in one_of(
                ({"axis": "Y"}, {"axis": "X"}),
                ({"standard_name": "projection_y_coordinate"}, {"standard_name": "projection_x_coordinate"}),
            )
        ]
        names = one_of(("y", "x"), ("b", "a"))
        parameters = {key: value for key, value in LAMBERT.to_cf().items() if key != "crs_wkt"}
        parameters |= {key: parameters[key] / metres for key in ("false_easting", "false_northing")}
        mapping = one_of(parameters, {"crs_wkt": LAMBERT.to_wkt()}) | stale
    origin, units, per_day = one_of(
        ("2021-03-01 06:00", "days", 1),
        ("2021-03-01T08:00:00+02:00", "hours", 24),
        ("2021-3-1 6:0:0", "seconds", 86400),
    )
    time = one_of("time", "day")
    calendar = one_of({}, {"calendar": "standard"}, {"calendar": "noleap"})
    coordinates = {
        time: (time, np.arange(DAYS, dtype="i4") * per_day, {"units": f"{units} since {origin}", **calendar}),
        names[0]: (names[0], y.astype(one_of("f4", "f8")), marks[0]),
        names[1]: (names[1], x.astype(one_of("f4", "f8")), marks[1]),
    }
    return (time, *names), coordinates, mapping
