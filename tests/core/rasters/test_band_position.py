from datetime import datetime

import netCDF4
import pytest
from cubes import HOURS, NEW_YEAR_2020, PLACE, axis, cube, days
from osgeo import gdal

from terraburn.core.rasters.opening import open_raster

from helpers import raster

START = {"standard_name": "forecast_reference_time"}


def positions(path):
    return [(band.time and band.time.isoformat(" ", "minutes"), band.description) for band in open_raster(path).bands]


def translated(path, name, **options):
    with gdal.ExceptionMgr():
        gdal.Translate(name, path, **options).Close()
    return name


@pytest.fixture(params=["as it is", "v.tif", "v.vrt"])
def saved(request):
    return lambda path: path if request.param == "as it is" else translated(path, request.param)


@pytest.mark.parametrize(
    "axes",
    [
        {"time": axis([NEW_YEAR_2020, NEW_YEAR_2020 + 25], HOURS, "i4", calendar="gregorian")},
        {"valid_time": axis([1_577_836_800, 1_577_926_800], "seconds since 1970-01-01", "i8")},
        {"day": axis([43_829, 43_830 + 1 / 24], "days since 1900-01-01 00:00:00")},
        {"t": axis([0, 50], "hours since 2019-12-31", "i2", scale_factor=0.5, add_offset=24.0)},
        {"time": axis([0, 25], "hours since 2020-01-01", **START)},
    ],
)
def test_a_time_axis(axes, saved):
    assert positions(saved(cube("v.nc", **axes))) == [("2020-01-01 00:00", ""), ("2020-01-02 01:00", "")]


def test_float32_times_lose_nothing_to_printing(saved):
    path = saved(cube("v.nc", time=axis([NEW_YEAR_2020 + 0.125], HOURS, "f4")))
    assert open_raster(path).bands[0].time == datetime(2020, 1, 1, 0, 7, 30)


def test_other_axes_are_the_description(saved):
    assert positions(saved(cube("v.nc", time=days(0, 1), level=axis([850, 500], "hPa")))) == [
        (f"2020-01-0{day} 00:00", f"level={level}") for day in (1, 2) for level in (850, 500)
    ]


def test_a_date_that_does_not_exist_is_the_description(saved):
    path = saved(cube("v.nc", time=axis([57, 59, 60], "days since 2001-01-01", calendar="360_day")))
    assert positions(path) == [("2001-02-28 00:00", ""), (None, "2001-02-30 00:00:00"), ("2001-03-01 00:00", "")]


def test_a_band_keeps_its_time_when_it_is_taken_out():
    path = cube("v.nc", time=days(0, 1, 2))
    assert positions(translated(path, "v.tif", bandList=[3, 1])) == [("2020-01-03 00:00", ""), ("2020-01-01 00:00", "")]
    assert open_raster(path, 2).bands[0].time == datetime(2020, 1, 2)


def test_a_scalar_time():
    assert positions(cube("v.nc", day=axis(43_829, "days since 1900-01-01", dims=[]))) == [("2020-01-01 00:00", "")]


def test_a_forecast_has_the_time_for_which_it_holds():
    path = cube(
        "v.nc",
        time=axis([0, 24], "hours since 2020-01-01", **START),
        step=axis([6, 12], "hours", standard_name="forecast_period"),
        valid_time=axis([[6, 12], [30, 36]], "hours since 2020-01-01", dims=["time", "step"]),
    )
    times, _ = zip(*positions(f'NETCDF:"{path}":v'))
    assert times == ("2020-01-01 06:00", "2020-01-01 12:00", "2020-01-02 06:00", "2020-01-02 12:00")
    # A GeoTIFF keeps only the start and the step.
    assert positions(translated(f'NETCDF:"{path}":v', "v.tif"))[3] == (None, "step=12, time=24")


def test_variables_of_one_name_in_two_groups():
    with netCDF4.Dataset("v.nc", "w") as file:
        for year in (2001, 2002):
            group = file.createGroup(f"g{year}")
            for name in ("time", "y", "x"):
                group.createDimension(name, 2)
                group.createVariable(name, "f8", [name])[:] = [0, 1]
            group["time"].units = f"days since {year}-01-01"
            group.createVariable("v", "f4", ["time", "y", "x"])
    for year in (2001, 2002):
        assert open_raster(f'NETCDF:"v.nc":/g{year}/v').bands[1].time == datetime(year, 1, 2)


def test_grib():
    options = ["IDS=REF_TIME=2020-03-04T06:00:00Z"]
    path = translated(raster("v.tif", [[1, 2], [3, 4]], "f4", **PLACE), "v.grb2", creationOptions=options)
    assert open_raster(path).bands[0].time == datetime(2020, 3, 4, 6)
