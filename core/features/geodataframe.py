"""A GeoDataFrame or a GeoSeries, as a `FeatureSource`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.crs import as_reference, as_text
from ..geo.geometry import bytes_in
from ..tables.columns import column_of, distinct_names, with_nulls
from .source import Batches, BatchLimit, Extent, Features, FeatureSource

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from pandas import Index, Series

_FEATURES_PER_CALL = 8192  # That are turned into WKB at once.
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


class GeoPandasLayer(FeatureSource):
    """Its fields are the levels of an index that means something, and the columns that hold no geometries."""

    @staticmethod
    def accepts(given: object) -> bool:
        geopandas = sys.modules.get("geopandas")  # Whoever has such an object has imported it.
        return geopandas is not None and isinstance(given, (geopandas.GeoDataFrame, geopandas.GeoSeries))

    def __init__(self, given: GeoDataFrame | GeoSeries) -> None:
        self.name, self.title = type(given).__name__, "layer"
        self.files: list[str] = []
        self.computed: list[str] = []
        try:
            self._geometries = given.geometry
        except AttributeError:
            raise TerraburnError(
                "The GeoDataFrame has no active geometry column. Choose one with set_geometry."
            ) from None
        self.index = given.index
        self._columns = _fields_of(given)
        self.attributes = list(self._columns)

    def extent(self) -> Extent | None:
        return Extent.of(self._geometries.total_bounds, self._crs())

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        crs = self._crs()
        # The type of a column of objects follows from all of its values, so it is converted whole.
        columns = {name: _column_from(self._columns[name]) for name in fields}
        first = 0
        while True:
            geometries = self._wkbs_from(first, feedback, limit)
            stop = first + len(geometries)
            yield Features(geometries, {name: columns[name][first:stop] for name in fields}, crs, first=first)
            if stop == len(self._geometries):
                return
            first = stop

    def _crs(self) -> str:
        system = self._geometries.crs
        return as_text(as_reference(system.to_wkt())) if system else ""

    def _wkbs_from(self, first: int, feedback: Feedback, limit: BatchLimit) -> list[bytes | None]:
        """The geometries of the batch that begins with the row `first`."""
        geometries: list[bytes | None] = []
        wkb_bytes = 0
        step = min(_FEATURES_PER_CALL, limit.features)
        for start in range(first, len(self._geometries), step):
            some = self._geometries.iloc[start : start + step]
            wkbs = [wkb if isinstance(wkb, bytes) else None for wkb in some.to_wkb(flavor="iso").tolist()]
            geometries += wkbs
            wkb_bytes += bytes_in(wkbs)
            feedback.advance((first + len(geometries)) / len(self._geometries))
            if limit.is_reached(len(geometries), wkb_bytes):
                break
        return geometries


def _fields_of(given: GeoDataFrame | GeoSeries) -> dict[str, Series]:
    labelled = [] if _is_series(given) else list(given.items())
    columns = [(_as_name(label), column) for label, column in labelled if column.dtype.name != "geometry"]
    column_names = {name for name, _ in columns}
    # An index is often a copy of the column whose name it has.
    levels = [(name, level) for name, level in _index_levels(given.index) if name not in column_names]
    fields: dict[str, Series] = {}
    for name, column in levels + columns:
        fields[distinct_names([name], [*fields, *column_names])[0] if name in fields else name] = column
    return fields


def _index_levels(index: Index) -> list[tuple[str, Series]]:
    """With the names that `reset_index` gives them. Whole numbers without a name merely count the rows."""
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        return []
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{level}" for level in range(index.nlevels)]
    return [
        (unnamed[level] if label is None else _as_name(label), index.get_level_values(level).to_series())
        for level, label in enumerate(index.names)
    ]


def _as_name(label: object) -> str:
    """Columns of several levels have tuples as labels."""
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def in_feature_order(source: FeatureSource, parameter: str, given: object) -> object:
    """A pandas Series as a column, matched to the rows of a frame by its index. Anything else stays as it is."""
    if not _is_series(given):
        return given
    series: Series = given
    if isinstance(source, GeoPandasLayer) and not series.index.equals(source.index):
        if not series.index.is_unique or not source.index.isin(series.index).all():
            raise TerraburnError(
                f"{parameter} is a Series whose index does not match that of the {source.name}. "
                "Give it the same index, or use .to_numpy() to go by position."
            )
        series = series.reindex(source.index)
    return _column_from(series)


def _is_series(given: object) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a Series has imported it.
    return pandas is not None and isinstance(given, pandas.Series)


def _column_from(series: Series) -> np.ndarray:
    """A copy as `tables.columns` defines a column, with every kind of missing value as NULL."""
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
