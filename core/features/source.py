"""All that the jobs know of a vector layer, whatever holds its features.

To add a kind of layer, write a subclass of `FeatureSource`, and return it from `open_features`. What a format needs
beyond GDAL's own reading (`csv_layer.py`, `dxf.py`, `encoding.py`, `validation.py`) is shared with the layers of QGIS,
so a file gives the same features in both.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.crs import Operation
from ..geo.grid import Grid
from ..parsing import LAYER_MARK
from .encoding import HOW_TO_STATE_ENCODING, REPLACEMENT


class FeatureSource(ABC):
    """A vector layer that can be checked before it is read. QGIS brings its own."""

    name: str  # For messages.
    title: str  # For the name of a column.
    files: list[str]  # No output may overwrite one of these. They come from `with_layers`.
    attributes: list[str]
    computed: list[str]  # Can be read like attributes, but are not copied to outputs.

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features:
        """All features, with a column for each of the fields. Reports its progress as the current phase."""
        (features,) = self.batches(fields, feedback, NO_LIMIT)
        return features

    @abstractmethod
    def extent(self) -> Extent | None:
        """It may be larger than need be. None if the layer has no geometries."""

    @abstractmethod
    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        """All features in their order, of which few are in memory at once. Close the iterator when done.

        A layer without features is one empty batch. Some damage shows only at the end of a layer, so no batch is to be
        trusted until the iterator has ended.
        """


class ClosedLines(Enum):
    """What the closed lines of a layer stand for."""

    LINES = auto()
    AREAS = auto()
    UNSTATED = auto()  # A CAD drawing has them for both.


@dataclass
class Features:
    """A layer, or a batch of its features. An entry per feature in each list and column."""

    geometries: list[bytes | None]  # As WKB.
    columns: dict[str, np.ndarray]
    crs: str
    operation: Operation | None = None  # From that CRS to the one of the job's grid.
    first: int = 0  # How many features of the layer come before these.
    ids: np.ndarray | None = None  # In QGIS, where a selection or a filter makes their numbers hard to find.
    closed_lines: ClosedLines = ClosedLines.LINES
    may_have_decimal_commas: bool = False  # In numbers that are stored as text.

    @property
    def places(self) -> slice:
        """Where in the layer they are."""
        return slice(self.first, self.first + len(self.geometries))

    def named(self, index: int) -> str:
        """One of them, for a message."""
        number = f"number {self.first + index + 1}"
        return number if self.ids is None else f"{number} (id {self.ids[index]})"


Batches = Generator[Features, None, None]


class BatchLimit(NamedTuple):
    """A batch ends once it has so many features, or so many bytes of WKB."""

    features: int
    wkb_bytes: int

    def is_reached(self, features: int, wkb_bytes: int) -> bool:
        return features >= self.features or wkb_bytes >= self.wkb_bytes


USUAL_LIMIT = BatchLimit(2**18, 2**25)
NO_LIMIT = BatchLimit(sys.maxsize, sys.maxsize)


class Extent(NamedTuple):
    """The area that a layer spans."""

    grid: Grid
    operation: Operation | None = None  # From its CRS to the one of the job's grid.

    @staticmethod
    def of(bounds: Sequence[float], crs: str, operation: Operation | None = None) -> Extent | None:
        """From west, south, east and north. None if they are those of a layer without geometries."""
        west, south, east, north = map(float, bounds)
        if not (np.isfinite([west, south, east, north]).all() and west <= east):
            return None
        return Extent(Grid(1, 1, (west, east - west, 0, south, 0, north - south), crs), operation)


def with_layers(files: Sequence[str], layer: str) -> list[str]:
    """The files of a source, each also with the layer that is read in it. An empty name stands for any layer.

    A table may be written to another layer of a GeoPackage that is among them.
    """
    return [*files, *(f"{file}{LAYER_MARK}{layer}" for file in files)]


def find_field(source: FeatureSource, parameter: str, name: str) -> str:
    """The field as the source spells it. Case and spaces around the name count only if a field has exactly them."""
    fields = [*source.attributes, *source.computed]
    if name in fields:
        return name
    for field in fields:
        if field.lower() == name.strip().lower():
            return field
    known = ", ".join(source.attributes) or "none"
    cure = f" {HOW_TO_STATE_ENCODING}" if REPLACEMENT in known else ""
    raise TerraburnError(f"{parameter}: '{source.name}' has no field '{name}'. Its fields are: {known}.{cure}")


def batches_of(source: FeatureSource, fields: Sequence[str], feedback: Feedback, as_one: bool) -> Batches:
    return source.batches(fields, feedback, NO_LIMIT if as_one else USUAL_LIMIT)


def each_within(context: Callable[[], AbstractContextManager[object]], batches: Batches) -> Batches:
    """The same batches, each read within a context that is left before the batch is handed on.

    GDAL keeps its error handlers and settings on a stack for each thread. One that was held across a `yield` would
    apply to whatever the receiver does meanwhile.
    """
    try:
        while True:
            with context():
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
    finally:
        with context():
            batches.close()
