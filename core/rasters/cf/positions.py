"""Where the bands of a variable lie in time, and along other axes such as depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import numpy as np

from ...errors import TerraburnError
from .calendars import Day
from .times import Moment, moment_of
from .variable import Variable

_FORECAST_START, _FORECAST_STEP = "forecast_reference_time", "forecast_period"


class Position(NamedTuple):
    time: datetime | None
    text: str  # What `time` does not tell, like "level=850". It may be empty.


class Label(NamedTuple):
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
    return [position_of({name: labels[band] for name, labels in labels_by_name.items()}) for band in range(count)]


def position_of(labels: dict[str, Label]) -> Position:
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


def as_text(value: object, variable: Variable) -> str:
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError as error:
        raise TerraburnError(
            f"'{variable.name}' has the text {value!r}, which is not UTF-8 as its format demands. "
            "Save the text anew, as with ncatted, or decode it in xarray with str.decode and its encoding."
        ) from error


def _labels_of(coordinate: Variable, is_dimension: bool) -> list[Label]:
    """Of each of its values, which xarray may have turned into times."""
    units, calendar, standard_name = map(coordinate.text, ("units", "calendar", "standard_name"))
    if not is_dimension and standard_name != _FORECAST_STEP and coordinate.dtype.kind not in "MO" and not units:
        return [Label(None, "", "", False)] * math.prod(coordinate.shape)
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
        labels.append(Label(moment, text if is_dimension else "", standard_name, not value))
    return labels


def _moment_at(time: Any) -> Moment | None:
    """From a datetime of Python, pandas or cftime; None from anything else."""
    if not hasattr(time, "microsecond") or time != time:  # Only pandas' missing time differs from itself.
        return None
    if time.tzinfo:
        time = time.astimezone(timezone.utc)
    of_day = timedelta(hours=time.hour, minutes=time.minute, seconds=time.second, microseconds=time.microsecond)
    return Moment(Day(time.year, time.month, time.day), of_day)
