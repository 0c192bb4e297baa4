from datetime import datetime

import cftime
import netCDF4
import numpy as np
import pytest
from cubes import HOURS, NEW_YEAR_2020, PLACE, axis, cube, days
from osgeo import gdal

from terraburn.core.rasters.cf.times import moment_of
from terraburn.core.rasters.opening import open_raster

from helpers import each_value_once, raster

CALENDARS = "standard gregorian proleptic_gregorian julian noleap 365_day all_leap 366_day 360_day"


@each_value_once
@pytest.mark.parametrize("calendar", CALENDARS.split())
@pytest.mark.parametrize("origin", ["1-1-1 00:00:0.0", "1582-10-04 12:00", "1582-10-15", "1900-02-28 06:30:15"])
def test_every_calendar_equals_cftime(calendar, origin):
    random = np.random.default_rng(0)
    for unit, most in {"days": 800_000, "hours": 20_000_000, "minutes": 10**8, "seconds": 10**10}.items():
        units = f"{unit} since {origin}"
        numbers = [*range(0 if origin.startswith("1-") else -70, 70), *random.integers(0, most, 100).tolist()]
        expected = cftime.num2date(numbers, units, calendar)
        assert [str(moment_of(number, units, calendar)) for number in numbers] == list(map(str, expected))


@pytest.mark.parametrize(
    ("number", "units", "expected"),
    [
        (17_067_072, "hours since 1-1-1 00:00:0.0", "1948-01-01 00:00"),
        (36, " Hours  Since 2000-1-1 ", "2000-01-02 12:00"),
        (1, "d after 2000-01-01T06:00:00Z", "2000-01-02 06:00"),
        (90, "mins since 2000-01-01 00:00:00 UTC", "2000-01-01 01:30"),
        (0, "s since 1992-10-8 15:15:42.5 -6:00", "1992-10-08 21:15:42.500"),
        (0, "hr since 2000-01-01T00:00:00+0530", "1999-12-31 18:30"),
        (0, "hours since 2000-01-01 00:00 +530", "1999-12-31 18:30"),
        (0, "hours since 2000-01-01 00:00:00 +10", "1999-12-31 14:00"),
        (0, "hours since 2000-01-01 00:00:00 UTC-3", "2000-01-01 03:00"),
        (0, "hours since 2000-01-01 00:00:00.0 0:00", "2000-01-01 00:00"),
        (0, "hours since 2000-01-01 12", "2000-01-01 12:00"),
        (0, "hours since 20000102T0630", "2000-01-02 06:30"),
        (0, "hours since 2000/1/2", "2000-01-02 00:00"),
        (1500, "ms since 2000-01-01", "2000-01-01 00:00:01.500"),
        (1_700_000_001e9, "nanoseconds since 1970-01-01", "2023-11-14 22:13:21"),
        (float(np.float32(10 + 1 / 24)), "days since 2000-01", "2000-01-11 01:00"),
        (2, "weeks since 2000", "2000-01-15 00:00"),
        (13, "months since 2000-01-15", "2001-02-15 00:00"),
        (1, "months since 2000-01-31", "2000-02-29 00:00"),
        (-8.5, "months since 2000-01-01", "1999-04-16 00:00"),
        (21, "years since 2000-07-01", "2021-07-01 00:00"),
        (1, "common_years since 2000-01-01", "2000-12-31 00:00"),
        (20200229.75, "day as %Y%m%d.%f", "2020-02-29 18:00"),
    ],
)
def test_spellings(number, units, expected):
    assert moment_of(number, units).as_datetime() == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("number", "units", "calendar"),
    [
        (1, "hPa", ""),
        (1, "hours", ""),
        (1, "metres since 2000-01-01", ""),
        (1, "days since 2000-13-01", ""),
        (1, "days since 2001-02-29", ""),
        (1, "days since 1582-10-10", ""),
        (1, "days since 0000-01-01", ""),
        (1, "days since 01-01-2000", ""),
        (1, "days since 2000-01-01 00:00 EST", ""),
        (1, "days since 2000-01-01", "none"),
        (np.nan, "days since 2000-01-01", ""),
        (9.97e36, "days since 2000-01-01", ""),
    ],
)
def test_nothing_is_guessed(number, units, calendar):
    assert moment_of(number, units, calendar) is None


def test_a_date_that_python_lacks_has_only_text():
    moment = moment_of(59.5, "days since 2001-01-01", "360_day")
    assert (str(moment), moment.as_datetime()) == ("2001-02-30 12:00:00", None)
    assert moment_of(1e20, "days since 2001-01-01").as_datetime() is None
    assert moment_of(365, "days since 0000-01-01", "NOLEAP").as_datetime() == datetime(1, 1, 1)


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
