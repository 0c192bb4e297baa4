"""The files that match a path with `*`, as one `RasterSource`."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..address import Address
from ..earth.grid import Grid, Window
from ..earth.transformation import Operation
from ..feedback import Advance
from ..parsing import file_name
from .band import Band, Cells, buffer_type, either
from .gdal_raster import address_of
from .mosaic_members import Member, open_members, windows_of
from .patterns import is_pattern, name_of_matches
from .remarks import Remarks
from .source import Category, RasterFile


class Mosaic:
    """A cell comes from the last file that has a value there, and is missing if none has."""

    operation: Operation | None = None
    file: RasterFile | None = None

    @staticmethod
    def accepts(given: object) -> bool:
        return isinstance(given, (str, os.PathLike)) and is_pattern(Address.parse(file_name("A raster", given)))

    def __init__(
        self, given: object, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
    ) -> None:
        pattern = address_of(given)
        members = open_members(pattern, band, nodata, fills_are_missing, advance)
        windows = windows_of(members, pattern, advance)
        self._members = list(members.values())
        edges = np.array([(window.top, window.left, window.bottom, window.right) for window in windows])
        extent = Window.around(edges[:, ::2] - [0, 1], edges[:, 1::2] - [0, 1])
        self._windows = [window.moved(-extent.top, -extent.left) for window in windows]
        self._edges = (edges - [extent.top, extent.left, extent.top, extent.left]).T

        first = self._members[0]
        self.name = name_of_matches(pattern)
        self.grid = Grid(*extent.shape, first.grid.transform_of(extent), first.grid.crs)
        self.block = first.block
        self.files: Collection[str] = {path for member in self._members for path in member.files}
        self.remarks = sum(dict.fromkeys(member.remarks for member in self._members), Remarks())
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

    def categories(self) -> list[Category]:
        """A file may name only the classes that it holds."""
        by_values = {(one.low, one.high): one for member in self._members for one in member.categories()}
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

    def _members_in(self, window: Window) -> Iterator[tuple[Member, Window, Window]]:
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
