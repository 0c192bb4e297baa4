"""From a pandas Series to a column as `tables.columns` defines it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

from ..tables.columns import column_of, with_nulls

if TYPE_CHECKING:
    from pandas import Series

# By what pandas infers for Python objects. Any others become text.
_TYPES_OF_OBJECTS = {
    "boolean": "bool",
    "integer": "int64",
    "floating": "float64",
    "mixed-integer-float": "float64",
    "decimal": "float64",
    "date": "M8[D]",
    "datetime": "M8[ms]",
    "datetime64": "M8[ms]",
}


def is_series(given: object) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a Series has imported it.
    return pandas is not None and isinstance(given, pandas.Series)


def column_from(series: Series) -> np.ndarray:
    """A copy, with every kind of missing value as NULL."""
    absent = series.isna().to_numpy(bool)
    dtype = getattr(series.dtype, "numpy_dtype", series.dtype)  # That of a nullable type's values.
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        dtype = np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype
        return with_nulls(np.array(series.array.to_numpy(dtype, na_value=dtype.type(0))), absent)
    if isinstance(series.dtype, np.dtype) and dtype.kind == "M":
        return np.array(series, "M8[ms]")
    items = [None if is_absent else item for item, is_absent in zip(series.tolist(), absent)]
    return _from_objects(items)


def _from_objects(items: list[object]) -> np.ndarray:
    from pandas import Timestamp
    from pandas.api.types import infer_dtype

    dtype = _TYPES_OF_OBJECTS.get(infer_dtype([item for item in items if item is not None]), "object")
    plain = [item.to_pydatetime(warn=False) if isinstance(item, Timestamp) else item for item in items]
    try:
        column = column_of(plain, dtype)
    except OverflowError:  # Whole numbers of more than 64 bits.
        dtype = "object"
    if dtype != "object":
        return column
    # Text among blobs could not be sorted.
    are_blobs = all(item is None or isinstance(item, bytes) for item in plain)
    return column_of(plain if are_blobs else [None if item is None else str(item) for item in plain], object)
