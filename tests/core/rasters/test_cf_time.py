from datetime import datetime

import cftime
import numpy as np
import pytest

from terraburn.core.rasters.cf.times import moment_of

CALENDARS = "standard gregorian proleptic_gregorian julian noleap 365_day all_leap 366_day 360_day"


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
