"""What users are told of how their rasters are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..earth.grid import NO_TRANSFORM
from ..feedback import Feedback
from .band import Band

if TYPE_CHECKING:
    from .source import RasterSource

MOST_WARNINGS = 10  # Of one raster. GDAL may say the same of each file of a mosaic.
_MOST_NAMES = 3
_NOT_GEOREFERENCED = (
    "it is not georeferenced: nothing says where its cells lie. Put its world file beside it, georeference it, or "
    "warp it if it is a satellite's swath. If it is a VRT of netCDF or HDF5, give that file itself"
)


@dataclass(frozen=True)
class Remarks:
    """What opening a raster has shown. They do not name it."""

    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unplaced: str = ""  # The cause and the cure, if its grid is known not to be in the CRS of other inputs.

    def __add__(self, other: Remarks) -> Remarks:
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))[:MOST_WARNINGS]
        return Remarks(warnings, tuple(dict.fromkeys(self.notes + other.notes)), self.unplaced or other.unplaced)


def warned_by_gdal(warnings: Iterable[str]) -> Remarks:
    return Remarks() + Remarks(warnings=tuple(f"GDAL warns: {text}" for text in warnings))


def remarks_on_bands(bands: Sequence[Band]) -> Remarks:
    """Each scale, offset, unit and valid range that is applied."""
    numbers_by_note = defaultdict(list)
    for band in bands:
        for note in _notes_on(band):
            numbers_by_note[note].append(str(band.number))
    notes = (
        note if len(numbers) == len(bands) else f"In band {_some_of(numbers)}: {note}"
        for note, numbers in numbers_by_note.items()
    )
    return Remarks(notes=tuple(notes))


def show_remarks(sources: Iterable[RasterSource], feedback: Feedback) -> None:
    """Rasters of which the same is said share a line, since a series may have thousands."""
    names_by_line = defaultdict(list)
    for source in sources:
        for show, texts in ((feedback.warn, source.remarks.warnings), (feedback.note, source.remarks.notes)):
            for text in texts:
                names_by_line[show, text].append(f"'{source.name}'")
    for (show, text), names in names_by_line.items():
        show(f"{_some_of(list(dict.fromkeys(names)))}: {text}")


def why_unplaced(raster: RasterSource) -> str:
    """The cause and the cure, if its grid can be in no other input's CRS."""
    return raster.remarks.unplaced or (_NOT_GEOREFERENCED if raster.grid.transform == NO_TRANSFORM else "")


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


def _some_of(names: Sequence[str]) -> str:
    further = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + further
