"""Times as the CF conventions store them: a number, with units like "hours since 1900-01-01" and a calendar."""

from __future__ import annotations

import math
import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from .calendars import CALENDARS, Calendar, Day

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
    """None if these are no units of time, the calendar is unknown, or the number is missing."""
    calendar = CALENDARS.get(calendar_name.strip().lower())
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


def _exists(day: Day, calendar: Calendar) -> bool:
    """Programs disagree on what a year 0 of the standard calendar means, so it is not guessed at."""
    if not 1 <= day.month <= 12 or (day.year < 1 and not calendar.has_year_zero):
        return False
    return calendar.day_of(calendar.number_of(day)) == day


def _days_in_months(months: float, origin: Day, calendar: Calendar) -> float:
    """Months are those of the calendar, as the makers of such files mean them, and not twelfths of a mean year."""

    def first_of_month(later: int) -> int:
        years, month = divmod(origin.month - 1 + later, 12)
        return calendar.number_of(Day(origin.year + years, month + 1, 1))

    whole = math.floor(months)
    length = first_of_month(whole + 1) - first_of_month(whole)
    same_day = first_of_month(whole) + min(origin.day, length) - 1
    return same_day - calendar.number_of(origin) + (months - whole) * length
