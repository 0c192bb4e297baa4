"""Some of the bands of a raster, as a raster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..earth.grid import Window
from .band import Band, Cells
from .chunks import chunks_of
from .source import RasterSource


class ChosenBands:
    """A `RasterSource` of values, made from one that has several bands. The bands keep their numbers."""

    def __init__(self, source: RasterSource, numbers: Sequence[int]) -> None:
        self._source = source
        place_by_number = {band.number: place for place, band in enumerate(source.bands)}
        self._places = [place_by_number[number] for number in numbers]
        self.bands: Sequence[Band] = [source.bands[place] for place in self._places]
        chunks = chunks_of(source)
        self.chunks = chunks and chunks.of_places(self._places)

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        return self._source.read(window, [self._places[place] for place in places])

    def __getattr__(self, name: str) -> Any:
        """All else is the source's. Private names are not, since unpickling asks for some before there is a source."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)
