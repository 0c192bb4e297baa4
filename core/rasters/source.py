"""All that the jobs know of a raster, whatever holds its cells, and what the log says of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import TerraburnError, some_of
from ..feedback import Feedback
from ..geo.crs import Operation
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..parsing import Interval, whole_number
from ..paths_and_urls import Address
from .band import Band, Cells
from .huge_blocks import HugeBlocks

_MOST_WARNINGS = 10  # Of one raster. GDAL may say the same of each file of a mosaic.
_NOT_GEOREFERENCED = (
    "it is not georeferenced: nothing says where its cells lie. Put its world file beside it, georeference it, or "
    "warp it if it is a satellite's swath. If it is a VRT of netCDF or HDF5, give that file itself"
)


class RasterSource(Protocol):
    """Picklable, and safe to read from several threads at once. Opening one reads no cell.

    Without a `file` that GDAL can open, outputs are written whole.
    """

    name: str  # For messages and for the names of columns.
    grid: Grid
    block: Block
    bands: Sequence[Band]  # Those that were opened. A band's index here is its *place*.
    operation: Operation | None  # The user's datum transformation to the CRS of the job's grid.
    file: RasterFile | None
    files: Collection[str]  # Every file that reading may touch. No output may overwrite one.
    diagnostics: Diagnostics

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        """The cells of some bands, in a window that lies inside the grid. The caller may change the arrays."""

    def is_empty(self, window: Window) -> bool:
        """Whether every cell of every band is known to be missing, without reading. False is always safe."""

    def categories(self, place: int = 0) -> list[Category]:
        """The names of a band's classes, sorted by value."""

    def signature(self) -> object:
        """A value that is another whenever the cells are, and is known without reading them; None if there is none."""

    def check_unchanged(self) -> None:
        """Raise a `TerraburnError` if the cells may no longer be those that it had when it was made."""

    def stop_reading(self) -> None:
        """The run is over. Until `close`, a read that would take long may raise `Cancelled`."""

    def close(self) -> None:
        """Let go of open files. A later read opens them again."""


class Block(NamedTuple):
    """The size of the pieces in which a raster is stored. Reading any cell of a block decodes all of it."""

    height: int
    width: int
    bands: int = 1  # More than 1 in a file that is interleaved by pixel, or chunked along time.

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class Category(NamedTuple):
    """The name of the stored values from `low` to `high`, both included."""

    low: float
    high: float
    name: str


@dataclass(frozen=True)
class RasterFile:
    """The file behind a source, which an output may refer to, copy blocks from, and take its codec from."""

    address: Address
    driver: str
    is_temporary: bool  # It will be gone after the run.
    has_alpha: bool
    structure: Mapping[str, str]  # GDAL's IMAGE_STRUCTURE metadata, which names the codec.
    metadata: Mapping[str, str]  # What an output should keep.
    huge_blocks: HugeBlocks
    is_shown_as_read: bool = True  # False if GDAL and QGIS show its cells elsewhere, as they do with some netCDF.


def numbers_to_open(name: str, band: int | None, band_count: int) -> Sequence[int]:
    """The user's band of the raster `name`, checked, or else all of its bands."""
    if band is None:
        return range(1, band_count + 1)
    return [whole_number(f"The band of '{name}'", band, 1, band_count)]


def layer_of(source: RasterSource, place: int) -> int:
    """Bands of one layer share their blocks. It goes by a band's number, since those before it need not be chosen."""
    band = source.bands[place]
    return (band.number - 1) // source.block.bands if band.layer is None else band.layer


def read_values(source: RasterSource, window: Window) -> np.ndarray:
    """The first band in real units, with NaN for missing cells."""
    (cells,) = source.read(window, [0])
    return source.bands[0].values(cells)


def read_values_at(source: RasterSource, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `read_values`, for one or more single cells. It reads the window around them, so they should lie close."""
    window = Window.around(rows, columns)
    return read_values(source, window)[rows - window.top, columns - window.left]


class RasterView:
    """A `RasterSource` that shows another one differently. Whatever a subclass does not define is the other's."""

    def __init__(self, source: RasterSource) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        """Private names are not passed on, since unpickling asks for some before there is a source."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        """As for a `DerivedRaster`."""
        return [(self._source, place)]


class ChosenBands(RasterView):
    """Some of the bands of a raster. They keep their numbers."""

    def __init__(self, source: RasterSource, numbers: Sequence[int]) -> None:
        super().__init__(source)
        place_by_number = {band.number: place for place, band in enumerate(source.bands)}
        self._places = [place_by_number[number] for number in numbers]
        self.bands: Sequence[Band] = [source.bands[place] for place in self._places]
        chunks = getattr(source, "chunks", None)
        self.chunks = chunks and chunks.of_places(self._places)

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        return self._source.read(window, [self._places[place] for place in places])

    def categories(self, place: int = 0) -> list[Category]:
        return self._source.categories(self._places[place])

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        return [(self._source, self._places[place])]


@dataclass(frozen=True)
class LayerDescription:
    """A raster as a host such as QGIS hands it over: its path, and what the layer's settings add to the file."""

    path: str
    name: str = ""
    crs: str = ""
    nodata_ranges: tuple[tuple[int, Interval], ...] = ()  # Band number and interval, in real units.
    bands_ignoring_nodata: tuple[int, ...] = ()
    is_temporary: bool = False
    made_from: tuple[str, ...] = ()  # The files behind a temporary one, which are inputs too.
    operation: Operation | None = None  # From its CRS to that of the job's grid.
    times: tuple[datetime | None, ...] = ()  # Of each band, or empty. They take the place of the file's.

    def applied_to(self, band: Band) -> Band:
        """A band of the file, as the layer has it."""
        ranges = tuple(interval for number, interval in self.nodata_ranges if number == band.number)
        time = self.times[band.number - 1] if band.number <= len(self.times) else None
        band = replace(band, also_missing=ranges + band.also_missing, time=time or band.time)
        return replace(band, nodata_tag=None, invalid=()) if band.number in self.bands_ignoring_nodata else band


def picture_service_error(name: str) -> TerraburnError:
    return TerraburnError(
        f"'{name}' is a web map service (WMS, WMTS or XYZ): it serves pictures, not cell values on a fixed grid. "
        "Download the data as a raster file."
    )


@dataclass(frozen=True)
class Diagnostics:
    """What the user is to be told of a raster, as opening it has shown. The texts do not name it."""

    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unplaced: str = ""  # The cause and the cure, if its grid is known not to be in the CRS of other inputs.

    def __add__(self, other: Diagnostics) -> Diagnostics:
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))[:_MOST_WARNINGS]
        return Diagnostics(warnings, tuple(dict.fromkeys(self.notes + other.notes)), self.unplaced or other.unplaced)


def warned_by_gdal(warnings: Iterable[str]) -> Diagnostics:
    return Diagnostics() + Diagnostics(warnings=tuple(f"GDAL warns: {text}" for text in warnings))


def diagnostics_of_bands(bands: Sequence[Band]) -> Diagnostics:
    """Each scale, offset, unit and valid range that is applied."""
    numbers_by_note = defaultdict(list)
    for band in bands:
        for note in _notes_on(band):
            numbers_by_note[note].append(str(band.number))
    notes = (
        note if len(numbers) == len(bands) else f"In band {some_of(numbers)}: {note}"
        for note, numbers in numbers_by_note.items()
    )
    return Diagnostics(notes=tuple(notes))


def _notes_on(band: Band) -> Iterator[str]:
    has_unit = band.unit.lower() not in ("", "1", "none")
    if band.is_scaled:
        unit = f", which gives {band.unit}" if has_unit else ""
        yield f"Values are unpacked with the scale {band.scale:.10g} and the offset {band.offset:.10g}{unit}."
    elif has_unit:
        yield f"The unit is {band.unit}."
    if band.invalid:
        spans = (f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}" for low, high in sorted(band.invalid))
        yield f"Besides the nodata value, these stored values are declared missing: {', '.join(spans)}."


def log_diagnostics(sources: Iterable[RasterSource], feedback: Feedback) -> None:
    """Rasters of which the same is said share a line, since a series may have thousands."""
    names_by_line = defaultdict(list)
    for source in sources:
        for show, texts in ((feedback.warn, source.diagnostics.warnings), (feedback.note, source.diagnostics.notes)):
            for text in texts:
                names_by_line[show, text].append(f"'{source.name}'")
    for (show, text), names in names_by_line.items():
        show(f"{some_of(list(dict.fromkeys(names)))}: {text}")


def why_unplaced(raster: RasterSource) -> str:
    """The cause and the cure, if its grid can be in no other input's CRS."""
    return raster.diagnostics.unplaced or (_NOT_GEOREFERENCED if raster.grid.transform == NO_TRANSFORM else "")
