"""Telling whether two runs are the same, by a hash of all that their plans consist of."""

from __future__ import annotations

import dataclasses
import hashlib
import marshal
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import date, time
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..gdal_utils import translating_errors
from ..geo.crs import as_reference, split_epoch
from ..installation import PACKAGE
from ..outputs.staging import Destination
from ..rasters.source import RasterFile, RasterSource
from ..statistics import Statistic
from .tiling import BATCH_BYTES, Tiling, bytes_per_cell

_PLAIN = (type(None), bool, int, float, str, bytes)
_SPELLED = (np.generic, np.dtype, date, time, range, Enum)
_WKT = re.compile(r"[A-Z]+CRS\[")
_MARSHAL_VERSION = 2  # The last that writes equal values alike, whether or not they are one object.


class Fingerprint:
    """It goes through every attribute of this package's objects, so that a new parameter cannot be forgotten.

    Fingerprints can be compared only within one build, since the names and the attributes of classes go into them.
    """

    def __init__(self, feedback: Feedback) -> None:
        self._hash = hashlib.sha256()
        self._feedback = feedback
        self._rasters: dict[int, int] = {}  # By its id, the number of each raster that has been added.

    def __str__(self) -> str:
        return self._hash.hexdigest()[:20]

    def add(self, value: Any) -> None:
        if type(value) is str and _WKT.match(value):
            value = _without_ensembles(value)
        if type(value) in _PLAIN or _is_plain_list(value):
            self._hash.update(marshal.dumps(value, _MARSHAL_VERSION))
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif isinstance(value, _SPELLED):
            self.add(str(value))
        elif hasattr(value, "signature"):
            self._add_raster(value)
        else:
            name, parts = _taken_apart(value)
            self.add([name, len(parts)])
            for part in parts:
                self.add(part)

    def _add_array(self, array: np.ndarray) -> None:
        self.add([array.dtype.str, *array.shape])
        if np.ma.isMaskedArray(array):
            self.add(np.ma.getmaskarray(array))
            self.add(np.ma.compressed(array))
        elif array.dtype == object:
            items = array.ravel().tolist()
            self.add(items if _is_plain_list(items) else [repr(item) for item in items])
        else:
            self._hash.update(array.ravel().view(np.uint8).data)

    def _add_raster(self, raster: RasterSource) -> None:
        is_new = id(raster) not in self._rasters
        self.add(self._rasters.setdefault(id(raster), len(self._rasters)))
        if not is_new:
            return
        signature = raster.signature()
        self.add((raster.grid, raster.block, list(raster.bands), raster.operation, signature))
        if signature is None:
            self._feedback.note(f"CHECKPOINT reads all of '{raster.name}', since no file tells if it has changed.")
            with closing(raster):
                for cells in self._cells_of(raster):
                    self.add(cells)

    def _cells_of(self, raster: RasterSource) -> Iterator[object]:
        tiling = Tiling.choose(raster.grid, None, held=[], batched=[raster])
        band_bytes = tiling.height * tiling.width * bytes_per_cell(raster.bands[:1])
        at_once = max(BATCH_BYTES // band_bytes, raster.block.bands)
        places = range(len(raster.bands))
        for index in range(len(tiling)):
            for first in places[::at_once]:
                self._feedback.advance()
                for cells in raster.read(tiling.window(index), places[first : first + at_once]):
                    yield cells.stored, cells.masked


def _without_ensembles(crs: str) -> str:
    """PROJ gives the datum of one file as an ensemble or not, by what the thread has looked up before."""
    try:
        with translating_errors("write a CRS in the WKT of 2015, which has no ensembles"):
            return f"{as_reference(crs).ExportToWkt(['FORMAT=WKT2_2015'])}@{split_epoch(crs)[1]}"
    except TerraburnError:
        return crs


def _is_plain_list(value: object) -> bool:
    """Such a list is hashed in one call, which matters for the geometries of a million features."""
    return type(value) is list and set(map(type, value)) <= set(_PLAIN)


def _taken_apart(value: Any) -> tuple[str, list[Any]]:
    """A name for the kind of the value, and the parts that can change a task's result."""
    kind = type(value)
    if isinstance(value, Destination):  # QGIS names a temporary output anew for every run.
        return "output", []
    if isinstance(value, FeatureSource):  # The features count once they have been read.
        return "features", []
    if isinstance(value, RasterFile):  # Its raster tells of its address and its content.
        return "file", [value.driver, value.is_temporary, value.address.has_secrets, value.structure, value.metadata]
    if isinstance(value, Statistic):
        return "statistic", [value.name]
    if isinstance(value, Mapping):
        return "mapping", list(value.items())
    if isinstance(value, (set, frozenset)):
        return "set", sorted(value, key=str)
    if isinstance(value, (list, tuple)):
        return "sequence", list(value)
    if not kind.__module__.startswith(f"{PACKAGE}."):
        raise TypeError(f"A plan cannot hold a {kind.__name__}, since a checkpoint would not notice if it changed.")
    if dataclasses.is_dataclass(value):
        return kind.__name__, [getattr(value, field.name) for field in dataclasses.fields(value)]
    attributes = vars(value).items()
    return kind.__name__, [part for name, part in attributes if not isinstance(getattr(kind, name, 0), cached_property)]
