"""Attribute columns as numpy arrays. The dtype is the field's type; NULL is NaN, NaT, None or masked.

A column of objects holds text, blobs as `bytes`, or `datetime` objects if any of its date-times has a time zone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone
from enum import Enum, auto

import numpy as np
from numpy.typing import DTypeLike


class FieldType(Enum):
    """The types that table formats know."""

    BOOLEAN = auto()
    INTEGER = auto()
    REAL = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()
    DATE_TIME = auto()


_FIELD_TYPES = {
    "b": FieldType.BOOLEAN,
    "i": FieldType.INTEGER,
    "u": FieldType.INTEGER,
    "f": FieldType.REAL,
    "M": FieldType.DATE_TIME,
}


def field_type(column: np.ndarray) -> FieldType:
    if column.dtype.kind == "O":
        first = next((item for item in column if item is not None), "")
        if isinstance(first, datetime):
            return FieldType.DATE_TIME
        return FieldType.BINARY if isinstance(first, bytes) else FieldType.TEXT
    return FieldType.DATE if column.dtype == "M8[D]" else _FIELD_TYPES[column.dtype.kind]


def column_of(items: Sequence[object], dtype: DTypeLike) -> np.ndarray:
    """A column from Python values, with None for NULL."""
    kind = np.dtype(dtype).kind
    if kind == "O":
        texts = [item if item is None or isinstance(item, (str, bytes)) else str(item) for item in items]
        return np.array(texts, dtype)
    if kind == "M" and any(isinstance(item, datetime) and item.tzinfo for item in items):
        return np.array(items, object)  # numpy's own date-times have no zone.
    if kind in "fM":  # numpy turns None into NaN or NaT.
        return np.array(items, dtype)
    absent = np.array([item is None for item in items], bool)
    return with_nulls(np.array([item or 0 for item in items], dtype), absent)


def moments_of(texts: Iterable[str | None]) -> np.ndarray:
    """A column from date-times in ISO 8601. Empty text is NULL, as is a day that does not exist."""
    return column_of(list(map(_moment, texts)), "M8[ms]")


def _moment(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None
    except ValueError:
        return None


def without_zones(column: np.ndarray) -> np.ndarray:
    """Date-times that have a zone as numpy's, in UTC. Any other column is returned as it is."""
    if column.dtype.kind != "O" or field_type(column) is not FieldType.DATE_TIME:
        return column
    in_utc = [item.astimezone(timezone.utc).replace(tzinfo=None) if item and item.tzinfo else item for item in column]
    return np.array(in_utc, "M8[ms]")


def with_nulls(column: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """The column with NULL where `absent` is true. The given one is not changed."""
    if not absent.any():
        return column
    if column.dtype.kind in "iub":
        return np.ma.masked_array(column, absent | nulls(column))
    column = column.copy()
    column[absent] = None
    return column


def nulls(column: np.ndarray) -> np.ndarray:
    """For each entry, whether it is NULL."""
    if column.dtype.kind == "O":
        return np.array([item is None for item in column], bool)
    return np.isnan(column) if column.dtype.kind in "fM" else np.ma.getmaskarray(column)


def python_values(column: np.ndarray) -> list[object]:
    """Python values, with None for NULL."""
    if column.dtype.kind == "f" and np.isnan(column).any():
        column = np.ma.masked_array(column, np.isnan(column))
    return list(column.tolist())


def ranks(column: np.ndarray) -> np.ndarray:
    """Each entry's place among the column's distinct values, with NULL last."""
    column = without_zones(column)
    absent = nulls(column)
    distinct, places = np.unique(np.ma.getdata(column)[~absent], return_inverse=True)
    result = np.full(len(column), len(distinct), np.int64)
    result[~absent] = places
    return result


def distinct_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3, ... where one repeats. Case does not count, as in most table formats."""
    used = {name.lower() for name in taken}
    names = []
    for name in wanted:
        candidate = name
        number = 1
        while candidate.lower() in used:
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate.lower())
        names.append(candidate)
    return names


def side_by_side(copied: Mapping[str, np.ndarray], ours: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The user's columns and then ours. Where two have one name, ours keeps it."""
    renamed = dict(zip(distinct_names(copied, taken=ours), copied.values()))
    return {**renamed, **ours}
