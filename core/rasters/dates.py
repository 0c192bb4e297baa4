"""Dates as people write them: in the names of a series' files, and in DATES. Also the gaps between dates.

A date is a `numpy.datetime64` here, whose unit tells if it stands for a year, a month, a day or a time of day.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..parsing import names

_YEAR = r"(?:1[89]|2[0-2])\d\d"
_CLOCK = r"(?P<clock>(?:[-_. ]?T|-S|[-_. ](?=\d\d[-_.:]?\d\d|\d\d[hz]))?\d\d(?:[-_.:]?\d\d){0,2}(?!\d))?"
_DAY_OR_MONTH = r"(?:0?[1-9]|[1-3]\d)"
_NO_UNIT = r"(?!\d) (?: (?![a-z]) | (?=[TV]\d|Z) )"  # "2020_10m" and "2019_250m" are years, with a size of cells.
# The finest forms come first.
_DATE = re.compile(
    rf"""(?<!\d) (?:
        (?: (?P<ymd> {_YEAR} (?: \d{{4}} | (?P<mark>[-_./\\]) \d\d? (?P=mark) \d\d? {_NO_UNIT} ) )
          | (?P<yd> {_YEAR} (?: \d{{3}} (?!\d) | [-_./\\] \d{{3}} {_NO_UNIT} ) )
          | (?P<dmy> \d{{4}} {_YEAR}
              | (?<![a-z]) {_DAY_OR_MONTH} (?P<other_mark>[-_.]) {_DAY_OR_MONTH} (?P=other_mark) {_YEAR} )
        ) {_CLOCK}
        | (?P<ym> {_YEAR} [-_./\\m]? (?:0[1-9]|1[0-2]) ) {_NO_UNIT}
        | (?P<y> {_YEAR} )
    ) (?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
# Landsat and Sentinel name the date of processing after that of the image, and MODIS marks the latter with an A.
_PRODUCT = re.compile(
    r"(?:L[COTEM]0\d_(?:L\w{3}|CU|AK|HI)_\d{6}_|S[12][A-D]_[A-Z0-9_]{6,12}?_|\.(?=A))"
    r"(?P<date>\d{8}(?:T\d{6})?|A\d{7}(?:\.\d{4})?)(?!\d)"
)
# Older Landsat scenes and AppEEARS run a day of the year into other digits.
_RUN_TOGETHER = re.compile(r"(?:L[COTEM]\d{7}|doy)(?P<day>\d{7})(?P<clock>\d{6})?(?!\d)")
_FORMS = "like 2010, 2010.05, 20100517, 2010-05-17, A2010137 or 20100517T1030"
_TYPED = re.compile(r"(\d{4})(?:[-./]?(\d\d)(?:[-./]?(\d\d)(?:[T ](\d\d(?::\d\d){0,2})(?:\.0+)?)?)?)?")
_FIRST_TIME, _LAST_TIME = np.datetime64("0001", "ms"), np.datetime64("10000", "ms")
_PENTADS = 6  # In a month.
# In usual steps, how far the first and the last time may lie from the ends of a span. Months differ by a tenth.
_LATEST_START, _EARLIEST_END = 0.9, 1.2


class Span(NamedTuple):
    """From a time to just before another."""

    start: np.datetime64
    end: np.datetime64

    @staticmethod
    def of(first: np.datetime64, last: np.datetime64) -> Span:
        """With all of the year, month or day that each stands for."""
        following = (last.astype(np.int64) + 1).astype(last.dtype)
        return Span(first.astype("M8[ms]"), following.astype("M8[ms]"))

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start) & (times < self.end)


ALL_TIME = Span(_FIRST_TIME, _LAST_TIME)


def dates_in_names(file_names: Sequence[str], with_time_of_day: bool = False) -> list[np.datetime64]:
    """The date of each. Raises unless they are all written alike, and can be read in only one way.

    A date that all names have, such as that of a release, counts only if they have no other.
    """
    all_matches = [_matches_in(name) for name in file_names]
    common = set.intersection(*({match[0] for match in matches} for matches in all_matches))
    readings = []
    for name, matches in zip(file_names, all_matches):
        own = [match for match in matches if match[0] not in common] or matches
        readings.append(_finest_reading(name, [_readings(match, with_time_of_day) for match in own]))
    forms = set(readings[0])
    for name, own_readings in zip(file_names, readings):
        forms &= own_readings.keys()
        if not forms:
            raise TerraburnError(
                f"'{name}' does not write its date as '{file_names[0]}' does. Narrow the pattern, or rename the file."
            )
    for name, own_readings in zip(file_names, readings):
        first, *others = sorted({own_readings[form] for form in forms})
        if others:
            raise _ambiguous(name, first, others[0])
    form = min(forms)
    return [own_readings[form] for own_readings in readings]


def _matches_in(name: str) -> list[re.Match[str]]:
    name = _RUN_TOGETHER.sub(r"_A\g<day>T\g<clock>", name)
    product = _PRODUCT.search(name)
    return list(_DATE.finditer(product["date"] if product else name))


def _readings(match: re.Match[str], with_time_of_day: bool) -> dict[str, np.datetime64]:
    """By their form, the dates that some digits may stand for."""
    text = next(match[group] for group in ("ymd", "yd", "dmy", "ym", "y") if match[group])
    digits, parts = re.sub(r"\D", "", text), re.findall(r"\d+", text)
    year, rest = digits[:4], digits[4:]
    forms: dict[str, Callable[[], np.datetime64]]
    if match["ymd"]:
        month, day = parts[1:] or (rest[:2], rest[2:])
        forms = {"year, month, day": lambda: _day(year, month, day)}
        if len(month) == 2 and len(day) == 1:
            forms["pentad"] = lambda: _pentad(year, month, day)
    elif match["yd"]:
        forms = {"day of the year": lambda: _day_of_year(year, rest)}
        is_marked = match.string[: match.start()].endswith("A") or match["clock"] or parts[1:]
        if not is_marked:
            forms["pentad"] = lambda: _pentad(year, rest[:2], rest[2])
    elif match["dmy"]:
        first, second, year = parts if parts[1:] else (digits[:2], digits[2:4], digits[4:])
        forms = {"day first": lambda: _day(year, second, first), "month first": lambda: _day(year, first, second)}
    else:
        forms = {"month": lambda: np.datetime64(f"{year}-{rest}")} if rest else {"year": lambda: np.datetime64(year)}
    clock = ":".join(re.findall(r"\d\d", match["clock"] or "")) if with_time_of_day else ""
    readings = {}
    for form, read in forms.items():
        with suppress(ValueError):
            readings[form] = np.datetime64(f"{read()}T{clock}", "s") if clock else read()
    return readings


def _day(year: str, month: str, day: str) -> np.datetime64:
    return np.datetime64(date(int(year), int(month), int(day)))


def _pentad(year: str, month: str, number: str) -> np.datetime64:
    """Rainfall comes by the fifths or the thirds of a month, whose numbers look like days."""
    if not 1 <= int(number) <= _PENTADS:
        raise ValueError(number)
    return _day(year, month, str(5 * int(number) - 4))


def _day_of_year(year: str, number: str) -> np.datetime64:
    day = np.datetime64(year, "D") + np.timedelta64(int(number) - 1, "D")
    if day.astype("M8[Y]") != np.datetime64(year):
        raise ValueError(number)
    return day


def _finest_reading(name: str, found: list[dict[str, np.datetime64]]) -> Mapping[str, np.datetime64]:
    """Of the dates in one name. A folder may repeat the year or the month."""
    found = [readings for readings in found if readings]
    if not found:
        raise TerraburnError(
            f"'{name}' has no date, in its metadata or in its name. Narrow the pattern, or give each name a date "
            f"{_FORMS}."
        )
    spans = [Span.of(first, first) for first in (min(readings.values()) for readings in found)]
    finest = found[min(range(len(found)), key=lambda place: spans[place].end - spans[place].start)]
    for readings in found:
        coarse, fine = min(readings.values()), min(finest.values())
        if fine.astype(coarse.dtype) != coarse:
            raise _ambiguous(name, coarse, fine)
    return finest


def _ambiguous(name: str, one: np.datetime64, other: np.datetime64) -> TerraburnError:
    return TerraburnError(
        f"The date of '{name}' is ambiguous: it may be {one} or {other}. Rename the files, so that each has one date "
        f"{_FORMS}."
    )


def spans_of(name: str, value: object) -> list[Span]:
    """From a parameter like `2010-01..2015-12,2020`, or from a list of such texts and of dates. Both ends count."""
    spans = []
    for item in names(value):
        first, dots, last = (part.strip() for part in item.partition(".."))
        last = last if dots else first
        start = _typed_span(name, first).start if first else _FIRST_TIME
        span = Span(start, _typed_span(name, last).end if last else _LAST_TIME)
        if span.end <= span.start:
            raise TerraburnError(f"{name}: the range '{item}' runs backwards. Write {last}..{first}.")
        spans.append(span)
    return spans


def _typed_span(name: str, text: str) -> Span:
    if match := _TYPED.fullmatch(text):
        day = "-".join(filter(None, match.groups()[:3]))
        with suppress(ValueError):
            time = np.datetime64(f"{day}T{match[4]}" if match[4] else day)
            return Span.of(time, time)
    raise TerraburnError(f"{name}: '{text}' is no date. Write it like 2010-05-17, and a range like 2010-01..2015-12.")


def written(times: Iterable[datetime]) -> list[str]:
    """Each as briefly as tells all of them apart, but at least to the day."""
    exact = np.array(list(times), "M8[ms]")
    count = len(np.unique(exact))
    unit = next(unit for unit in ("D", "m", "s", "ms") if len(np.unique(exact.astype(f"M8[{unit}]"))) == count)
    return list(np.datetime_as_string(exact, unit).tolist())  # type: ignore[call-overload]


def gaps_in(times: np.ndarray, span: Span) -> list[str]:
    """In words, where some rising times leave out a step in a span. An end of `ALL_TIME` is no end to reach."""
    if len(times) < 2:
        return []
    step = _usual_step(times)
    inside = times[span.holds(times)]
    texts = written(inside.tolist())
    if not len(inside):
        return [f"from {np.datetime_as_string(span.start, 'D')} on"]
    gaps = [f"between {texts[one]} and {texts[one + 1]}" for one in np.flatnonzero(np.diff(inside) > 1.5 * step)]
    if span.start != _FIRST_TIME and inside[0] - span.start > _LATEST_START * step:
        gaps.insert(0, f"before {texts[0]}")
    if span.end != _LAST_TIME and span.end - inside[-1] > _EARLIEST_END * step:
        gaps.append(f"after {texts[-1]}")
    return gaps


def partial_periods(times: np.ndarray, all_times: np.ndarray, unit: str) -> np.ndarray:
    """The days, months or years whose start or end some rising times do not reach, with the step of `all_times`."""
    periods, firsts, counts = np.unique(times.astype(unit), return_index=True, return_counts=True)
    if len(all_times) < 2:
        return periods
    step, whole = _usual_step(all_times), Span.of(periods, periods)  # type: ignore[arg-type]
    starts_late = times[firsts] - whole.start > _LATEST_START * step
    ends_early = whole.end - times[firsts + counts - 1] > _EARLIEST_END * step
    return periods[starts_late | ends_early]


def _usual_step(times: np.ndarray) -> np.timedelta64:
    """The lower median."""
    return np.sort(np.diff(times))[(len(times) - 2) // 2]
