"""The times of bands, in any of CF's calendars, and their places along other axes such as depth."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np
from osgeo import gdal

from .variable import Variable, as_text

_FORECAST_START, _FORECAST_STEP = "forecast_reference_time", "forecast_period"
_DIMENSION = "NETCDF_DIM_"  # GDAL's tag of a band's coordinate, which other formats keep when they are translated.
_FLOAT32_DEFINITION = ",5}"  # How GDAL's description of a float32 dimension ends.

_DAY = 86_400  # Seconds.
_LARGEST_NUMBER = 1e25  # Beyond this lie only fill values.
_SECONDS_PER_UNIT = {
    name: seconds
    for names, seconds in {
        "nanosecond nanosec nsec ns": 1e-9,
        "microsecond microsec usec us": 1e-6,
        "millisecond millisec msec ms": 1e-3,
        "second sec s": 1,
        "minute min": 60,
        "hour hr h": 3600,
        "day d": _DAY,
        "week": 7 * _DAY,
        "common_year": 365 * _DAY,
    }.items()
    for name in names.split()
}
_MONTHS_PER_UNIT = {"month": 1, "mon": 1, "year": 12, "yr": 12}
_DATE_AS_DIGITS = "day as %y%m%d.%f"  # The absolute time axis of CDO.
_UNITS = re.compile(
    r"""(?P<unit>[a-z_]+) \ (?:since|after|from|ref|@) \ (?P<year>\d{1,4})
    (?: (?P<mark>[-/]?) (?P<month>\d\d?) (?: (?P=mark) (?P<day>\d\d?) )? )?
    (?: [ t_] (?P<hour>\d\d?) (?: :? (?P<minute>\d\d?) (?: :? (?P<second>\d\d?(?:\.\d*)?) )? )? )?
    (?: \ ? (?:z|utc|gmt) )?
    (?(hour) (?: (?P<sign>\ ?[-+]|\ ) (?P<zone_hours>\d\d??) (?: :? (?P<zone_minutes>\d\d) )? )? )""",
    re.VERBOSE,
)

_COMMON_MONTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LEAP_MONTHS = (31, 29, *_COMMON_MONTHS[2:])
_MONTHS_BY_YEAR_LENGTH = {360: (30,) * 12, 365: _COMMON_MONTHS, 366: _LEAP_MONTHS}


class Position(NamedTuple):
    """Where a band lies in time, and along other axes."""

    time: datetime | None
    text: str  # What `time` does not tell, like "level=850". It may be empty.


class _Label(NamedTuple):
    """Where one band lies along one coordinate."""

    moment: Moment | None
    text: str  # Empty unless the coordinate is a dimension.
    standard_name: str
    is_zero: bool


def positions_of(variable: Variable, dims: Sequence[str]) -> list[Position]:
    """Of each band, counted through these dimensions."""
    sizes = [variable.size(dim) for dim in dims]
    count = math.prod(sizes)
    index_by_band = dict(zip(dims, np.indices(sizes).reshape(len(dims), count)))
    labels_by_name = {}
    for name, coordinate in variable.coordinates.items():
        if set(coordinate.dims) <= set(dims):  # If not, it varies within a band.
            labels = _labels_of(coordinate, is_dimension=name in dims)
            own_places = np.arange(len(labels)).reshape(coordinate.shape)
            places = own_places[tuple(index_by_band[dim] for dim in coordinate.dims)]
            labels_by_name[name] = [labels[place] for place in np.broadcast_to(places, count).tolist()]
    return [_position_of({name: labels[band] for name, labels in labels_by_name.items()}) for band in range(count)]


def _labels_of(coordinate: Variable, is_dimension: bool) -> list[_Label]:
    """Of each of its values, which xarray may have turned into times."""
    units, calendar, standard_name = map(coordinate.text, ("units", "calendar", "standard_name"))
    if not is_dimension and standard_name != _FORECAST_STEP and coordinate.dtype.kind not in "MO" and not units:
        return [_Label(None, "", "", False)] * math.prod(coordinate.shape)
    values = np.ravel(coordinate.values)
    labels = []
    for value in values.astype("M8[us]").tolist() if values.dtype.kind == "M" else values:
        if coordinate.is_numeric:
            moment = moment_of(float(value), units, calendar)
            text = f"{coordinate.name}={str(value).removesuffix('.0')}"
        elif values.dtype.kind == "m":
            moment, text = None, f"{coordinate.name}={value / np.timedelta64(1, 'h'):g}"
        else:
            moment, text = _moment_at(value), as_text(value, coordinate) if is_dimension else ""
        labels.append(_Label(moment, text if is_dimension else "", standard_name, not value))
    return labels


def _moment_at(time: Any) -> Moment | None:
    """From a datetime of Python, pandas or cftime; None from anything else."""
    if not hasattr(time, "microsecond") or time != time:  # Only pandas' missing time differs from itself.
        return None
    if time.tzinfo:
        time = time.astimezone(timezone.utc)
    of_day = timedelta(hours=time.hour, minutes=time.minute, seconds=time.second, microseconds=time.microsecond)
    return Moment(Day(time.year, time.month, time.day), of_day)


def tagged_position(dataset: gdal.Dataset, number: int) -> Position:
    """Of a band of a GDAL dataset, by the tags that GDAL gives those of netCDF and GRIB."""
    tags = dataset.GetRasterBand(number).GetMetadata() or {}
    if grib_time := tags.get("GRIB_VALID_TIME"):
        seconds = _number(grib_time.removesuffix("sec UTC"))
        moment = moment_of(seconds, "seconds since 1970-01-01")
        return Position(moment.as_datetime() if moment else None, "")
    dimensions = {key.removeprefix(_DIMENSION): text for key, text in tags.items() if key.startswith(_DIMENSION)}
    return _position_of({name: _tagged_label(dataset, name, text) for name, text in dimensions.items()})


def _tagged_label(dataset: gdal.Dataset, name: str, text: str) -> _Label:
    def attribute(key: str) -> str:
        return dataset.GetMetadataItem(f"{name}#{key}") or ""

    stored = _number(text)
    if (dataset.GetMetadataItem(f"{_DIMENSION}{name}_DEF") or "").endswith(_FLOAT32_DEFINITION):
        stored = float(np.float32(stored))  # GDAL prints only enough digits to tell it from its neighbours.
    value = stored * _number(attribute("scale_factor") or "1") + _number(attribute("add_offset") or "0")
    moment = moment_of(value, attribute("units"), attribute("calendar"))
    return _Label(moment, f"{name}={text}", attribute("standard_name"), not value)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _position_of(labels: dict[str, _Label]) -> Position:
    """The time is that for which the values hold. A forecast also says when it was made."""

    def unlikeliness(name: str) -> tuple[bool, ...]:
        label = labels[name]
        return label.standard_name == _FORECAST_START, name != "valid_time", not label.text, name != "time"

    has_steps = any(one.standard_name == _FORECAST_STEP and not one.is_zero for one in labels.values())
    times = [name for name, one in labels.items() if one.moment]
    valid_times = [name for name in times if not (has_steps and labels[name].standard_name == _FORECAST_START)]
    time_name = min(valid_times, key=unlikeliness, default="")
    moment = labels[time_name].moment if time_name else None
    time = moment.as_datetime() if moment else None
    texts = [str(moment)] if moment and not time else []
    texts += [labels[name].text for name in sorted(labels) if name != time_name and labels[name].text]
    return Position(time, ", ".join(texts))


class Day(NamedTuple):
    """Unlike Python's date, it may be the 30th of February."""

    year: int
    month: int
    day: int


class Moment(NamedTuple):
    """A date as its own calendar writes it, and a time of day in UTC."""

    day: Day
    time: timedelta

    def as_datetime(self) -> datetime | None:
        """None if the usual calendar has no such date, or its year is not from 1 to 9999."""
        try:
            return datetime(*self.day) + self.time
        except (ValueError, OverflowError):
            return None

    def __str__(self) -> str:
        year, month, day = self.day
        return f"{year:04}-{month:02}-{day:02} {(datetime.min + self.time).time()}"


class _Axis(NamedTuple):
    unit: str
    origin: Day
    seconds: float  # From the start of that day in UTC to the origin.


def moment_of(number: float, units: str, calendar_name: str = "") -> Moment | None:
    """The time that a number stands for, with units like "hours since 1900-01-01".

    None if these are no units of time, the calendar is unknown, or the number is missing.
    """
    calendar = _CALENDARS.get(calendar_name.strip().lower())
    if calendar is None or not abs(number) < _LARGEST_NUMBER:
        return None
    spelling = " ".join(units.lower().split())
    if spelling == _DATE_AS_DIGITS:
        digits = math.floor(number)
        axis: _Axis | None = _Axis("day", Day(digits // 10_000, digits // 100 % 100, digits % 100), 0)
        number -= digits
    else:
        axis = _axis(spelling)
    if axis is None or not _exists(axis.origin, calendar):
        return None

    if axis.unit in _MONTHS_PER_UNIT:
        seconds = _DAY * _days_in_months(number * _MONTHS_PER_UNIT[axis.unit], axis.origin, calendar)
    else:
        seconds = number * _SECONDS_PER_UNIT[axis.unit]
    if _SECONDS_PER_UNIT.get(axis.unit, math.inf) > 1:  # An hour is no exact fraction of a day, for example.
        seconds = round(seconds)
    days, milliseconds = divmod(round(1000 * (axis.seconds + seconds)), 1000 * _DAY)
    return Moment(calendar.day_of(calendar.number_of(axis.origin) + days), timedelta(milliseconds=milliseconds))


@lru_cache(maxsize=64)
def _axis(spelling: str) -> _Axis | None:
    match = _UNITS.fullmatch(spelling)
    if not match:
        return None
    unit = match["unit"] if match["unit"] in _SECONDS_PER_UNIT else match["unit"].removesuffix("s")
    if unit not in _SECONDS_PER_UNIT and unit not in _MONTHS_PER_UNIT:
        return None
    origin = Day(int(match["year"]), int(match["month"] or 1), int(match["day"] or 1))
    clock = _seconds(match["hour"], match["minute"], match["second"])
    zone = _seconds(match["zone_hours"], match["zone_minutes"], None)
    is_west = "-" in (match["sign"] or "")
    return _Axis(unit, origin, clock + zone if is_west else clock - zone)


def _seconds(hours: str | None, minutes: str | None, seconds: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds or 0)


def _exists(day: Day, calendar: _Calendar) -> bool:
    """Programs disagree on what a year 0 of the standard calendar means, so it is not guessed at."""
    if not 1 <= day.month <= 12 or (day.year < 1 and not calendar.has_year_zero):
        return False
    return calendar.day_of(calendar.number_of(day)) == day


def _days_in_months(months: float, origin: Day, calendar: _Calendar) -> float:
    """Months are those of the calendar, as the makers of such files mean them, and not twelfths of a mean year."""

    def first_of_month(later: int) -> int:
        years, month = divmod(origin.month - 1 + later, 12)
        return calendar.number_of(Day(origin.year + years, month + 1, 1))

    whole = math.floor(months)
    length = first_of_month(whole + 1) - first_of_month(whole)
    same_day = first_of_month(whole) + min(origin.day, length) - 1
    return same_day - calendar.number_of(origin) + (months - whole) * length


class _Calendar(Protocol):
    """A numbering of the days."""

    @property
    def has_year_zero(self) -> bool: ...

    def number_of(self, day: Day) -> int:
        """Consecutive days have consecutive numbers. The month must be from 1 to 12."""

    def day_of(self, number: int) -> Day: ...


@dataclass(frozen=True)
class _Regular:
    """A calendar that has had one rule for leap years at all times."""

    days_in_years: Callable[[int], int]  # The number of the first day after so many whole years.
    has_year_zero: bool = True

    def number_of(self, day: Day) -> int:
        return self._month_starts(day.year)[day.month - 1] + day.day - 1

    def day_of(self, number: int) -> Day:
        days_in_400_years = self.days_in_years(400) - self.days_in_years(0)
        year = number * 400 // days_in_400_years + 2  # This is never too early.
        while self.days_in_years(year - 1) > number:
            year -= 1
        starts = self._month_starts(year)
        month = bisect_right(starts, number)
        return Day(year, month, number - starts[month - 1] + 1)

    def _month_starts(self, year: int) -> list[int]:
        first = self.days_in_years(year - 1)
        lengths = _MONTHS_BY_YEAR_LENGTH[self.days_in_years(year) - first]
        return list(accumulate(lengths, initial=first))


_GREGORIAN = _Regular(lambda years: 365 * years + years // 4 - years // 100 + years // 400)
# Its year 1 began two days before the Gregorian one, so the two calendars give a day the same number.
_JULIAN = _Regular(lambda years: 365 * years + years // 4 - 2, has_year_zero=False)
_FIRST_GREGORIAN_DAY = Day(1582, 10, 15)


class _Standard:
    """Julian until the reform of 1582, and Gregorian since."""

    has_year_zero = False

    def number_of(self, day: Day) -> int:
        return (_JULIAN if day < _FIRST_GREGORIAN_DAY else _GREGORIAN).number_of(day)

    def day_of(self, number: int) -> Day:
        day = _GREGORIAN.day_of(number)
        return _JULIAN.day_of(number) if day < _FIRST_GREGORIAN_DAY else day


_CALENDARS: dict[str, _Calendar] = {
    **dict.fromkeys(["", "standard", "gregorian"], _Standard()),
    # Leap seconds are not counted, so a time in the calendar utc may be some seconds late.
    **dict.fromkeys(["proleptic_gregorian", "tai", "utc"], _GREGORIAN),
    "julian": _JULIAN,
    **dict.fromkeys(["noleap", "no_leap", "365_day", "365"], _Regular(lambda years: 365 * years)),
    **dict.fromkeys(["all_leap", "366_day", "366"], _Regular(lambda years: 366 * years)),
    **dict.fromkeys(["360_day", "360"], _Regular(lambda years: 360 * years)),
}
