"""The calendars of the CF conventions, each as a numbering of its days."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Protocol

_COMMON_MONTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LEAP_MONTHS = (31, 29, *_COMMON_MONTHS[2:])
_MONTHS_BY_YEAR_LENGTH = {360: (30,) * 12, 365: _COMMON_MONTHS, 366: _LEAP_MONTHS}


class Day(NamedTuple):
    """Unlike Python's date, it may be the 30th of February."""

    year: int
    month: int
    day: int


class Calendar(Protocol):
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


CALENDARS: dict[str, Calendar] = {
    **dict.fromkeys(["", "standard", "gregorian"], _Standard()),
    # Leap seconds are not counted, so a time in the calendar utc may be some seconds late.
    **dict.fromkeys(["proleptic_gregorian", "tai", "utc"], _GREGORIAN),
    "julian": _JULIAN,
    **dict.fromkeys(["noleap", "no_leap", "365_day", "365"], _Regular(lambda years: 365 * years)),
    **dict.fromkeys(["all_leap", "366_day", "366"], _Regular(lambda years: 366 * years)),
    **dict.fromkeys(["360_day", "360"], _Regular(lambda years: 360 * years)),
}
