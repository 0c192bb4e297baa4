"""Files that lie side by side, as one `RasterSource`.

`gdal.BuildVRT` would give other cells, without a word. It resamples a file that does not line up, lets a NaN or a fill
value hide the file below, and fills gaps with a valid 0 if there is no nodata value. It also refuses south-up files.
A VRT of a thousand small files is built and opened in half the time, but takes three to four times as long to read.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..errors import TerraburnError
from ..geo.crs import Operation
from ..geo.grid import Window
from .band import Band, Cells, buffer_type
from .nodata import either
from .pattern import Match, Matches, does_not_fit, two_on_the_same_area
from .source import Category, RasterFile, RasterSource


class Mosaic:
    """A cell comes from the last file that has a value there, and is missing if none has."""

    operation: Operation | None = None
    file: RasterFile | None = None

    def __init__(self, matches: Matches) -> None:
        _refuse_unless_tiles(matches)
        self._members = [match.raster for match in matches.all]
        self._windows = [match.window for match in matches.all]
        self._edges = np.array([(one.top, one.left, one.bottom, one.right) for one in self._windows]).T

        first = self._members[0]
        self.name, self.grid, self.block = matches.name, matches.grid, first.block
        self.files: Collection[str] = matches.files
        self.diagnostics = matches.diagnostics
        has_gaps = self._has_gaps()
        self.bands: Sequence[Band] = [self._band(place, has_gaps) for place in range(len(first.bands))]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        bands = [self.bands[place] for place in places]
        stored = [np.full(window.shape, _filling(band) or 0, buffer_type(band.dtype)) for band in bands]
        missing = [np.ones(window.shape, bool) for _ in bands]
        fills: dict[int, np.ndarray] = {}  # For the few bands that have any.
        for member, own, inside in self._members_in(window):
            part = inside.slices_in(window)
            for index, (cells, values, is_missing) in enumerate(zip(member.read(own, places), stored, missing)):
                has_value = True if cells.missing is None else ~cells.missing
                np.copyto(values[part], cells.stored, where=has_value)
                np.copyto(is_missing[part], False, where=has_value)
                if cells.missing is not None:  # A burn leaves a missing cell as it is stored.
                    np.copyto(values[part], cells.stored, where=is_missing[part])
                if cells.fills is not None:
                    np.copyto(
                        fills.setdefault(index, np.zeros(window.shape))[part], cells.fills, where=cells.fills != 0
                    )
        for index, own_fills in fills.items():
            own_fills[~missing[index]] = 0  # Another file has a value there.
        found = [either([is_missing]) for is_missing in missing]
        return [
            Cells(values, gone, gone.copy() if band.is_masked and gone is not None else None, fills.get(index))
            for index, (band, values, gone) in enumerate(zip(bands, stored, found))
        ]

    def is_empty(self, window: Window) -> bool:
        return all(member.is_empty(own) for member, own, _ in self._members_in(window))

    def categories(self, place: int = 0) -> list[Category]:
        """A file may name only the classes that it holds."""
        by_values = {(one.low, one.high): one for member in self._members for one in member.categories(place)}
        return sorted(by_values.values())

    def signature(self) -> object:
        signatures = [member.signature() for member in self._members]
        return None if None in signatures else (signatures, self._windows)

    def check_unchanged(self) -> None:
        for member in self._members:
            member.check_unchanged()

    def stop_reading(self) -> None:
        for member in self._members:
            member.stop_reading()

    def close(self) -> None:
        for member in self._members:
            member.close()

    def _members_in(self, window: Window) -> Iterator[tuple[RasterSource, Window, Window]]:
        """Each member that reaches into the window, with that part in its own cells and in the mosaic's."""
        top, left, bottom, right = self._edges
        meets = (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        for index in np.flatnonzero(meets):
            whole = self._windows[index]
            if inside := whole.overlap(window):
                yield self._members[index], inside.moved(-whole.top, -whole.left), inside

    def _has_gaps(self) -> bool:
        """Whether a cell lies in no member. The topmost such cell is in the first row, or just below a member."""
        top, left, bottom, right = self._edges[:, np.argsort(self._edges[1])]
        for row in {0, *bottom.tolist()} - {self.grid.height}:
            in_row = (top <= row) & (bottom > row)
            covered_to = np.maximum.accumulate(np.append(0, right[in_row]))
            if (np.append(left[in_row], self.grid.width) > covered_to).any():
                return True
        return False

    def _band(self, place: int, has_gaps: bool) -> Band:
        """Gaps need a mask if no stored value can mark them."""
        band = self._members[0].bands[place]
        is_masked = any(member.bands[place].is_masked for member in self._members)
        return replace(band, is_masked=is_masked or (has_gaps and _filling(band) is None))


def _filling(band: Band) -> float | None:
    """A stored value that is missing; None if there is none."""
    return math.nan if band.nodata is None and band.dtype.kind == "f" else band.nodata


def _refuse_unless_tiles(matches: Matches) -> None:
    if pair := two_on_the_same_area(matches.all):
        raise TerraburnError(
            f"'{matches.pattern}' is no mosaic: '{pair[0].address}' and '{pair[1].address}' cover the same area, so "
            "one would hide the other. Narrow the pattern to the tiles of one date. To lay them over each other on "
            "purpose, build a VRT of them."
        )
    first = matches.all[0]
    for match in matches.all:
        for (what, found), (_, expected) in zip(_traits(match), _traits(first)):
            if found != expected:
                raise does_not_fit(
                    matches.pattern, match.address, first.address, f"its {what} is {found}, not {expected}"
                )


def _traits(match: Match) -> Sequence[tuple[str, str]]:
    """What must be alike in all members. As text, NaN equals itself."""
    traits: list[tuple[str, object]] = [("number of bands", match.raster.band_count)]
    for band in match.raster.bands:
        traits += [("data type", band.dtype), ("scale", band.scale), ("offset", band.offset)]
        traits += [("nodata value", band.nodata), ("unit", band.unit or None), ("time", band.time)]
    return [(what, "none" if value is None else str(value)) for what, value in traits]
