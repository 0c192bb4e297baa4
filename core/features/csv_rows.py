"""Checking the rows of a CSV. GDAL reads what it can of a faulty row, and so may put its point in the wrong place."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from .csv_layout import CsvLayout
from .source import Features
from .text import LOSSLESS

ROWS_PER_REPORT = 8192  # Of the progress.
_LONGEST_QUOTE = 40
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")  # As R, pandas, databases and spreadsheets write it.


class CsvRows:
    """Making one goes through the whole file. A row's id is GDAL's: its number among those with any character."""

    def __init__(self, layout: CsvLayout, feedback: Feedback) -> None:
        self._layout = layout
        self._blank: set[int] = set()  # These hold only separators and spaces, and so are no features.
        self._unplaced: set[int] = set()
        self._has_decimal_comma = False
        self._doubtful_point: TerraburnError | None = None
        self._dropped = 0
        first_unplaced = 0
        with layout.rows() as rows:
            for row_id, (line, cells) in enumerate(rows, 1):
                if not any(cells):
                    self._blank.add(row_id)
                elif not self._is_placed(line, cells):
                    self._unplaced.add(row_id)
                    first_unplaced = first_unplaced or line
                if row_id % ROWS_PER_REPORT == 0:
                    feedback.advance()
        if self._has_decimal_comma and self._doubtful_point:
            raise self._doubtful_point
        if layout.assumed_crs:
            feedback.note(f"'{layout.name}' has no CRS, so its longitudes and latitudes are taken to be in WGS 84.")
        if self._unplaced:
            feedback.warn(
                f"{len(self._unplaced):,} row(s) of '{layout.name}' lack their coordinates and get no cells, the first "
                f"being line {first_unplaced}. Fill them in, or delete such rows."
            )

    def checked(self, batch: Features, ids: Sequence[int]) -> Features:
        """Each batch in turn, as GDAL has read it. Blank rows are dropped, and so are the spaces around text."""
        layout = self._layout
        for row_id, wkb in zip(ids, batch.geometries):
            is_lost = wkb is None and row_id not in self._blank and row_id not in self._unplaced
            if is_lost and (layout.coordinates or layout.shapes):
                raise self._unread(row_id)
        kept = [place for place, row_id in enumerate(ids) if row_id not in self._blank]
        first = batch.first - self._dropped
        self._dropped += len(ids) - len(kept)
        return replace(
            batch,
            geometries=[batch.geometries[place] for place in kept],
            columns={name: _stripped(column[kept]) for name, column in batch.columns.items()},
            first=first,
            ids=None if batch.ids is None else batch.ids[kept],
            may_have_decimal_commas=layout.may_have_decimal_commas,
        )

    def _is_placed(self, line: int, cells: list[str]) -> bool:
        """Whether the row has coordinates. It is an error if they may be misread."""
        layout = self._layout
        if any(cells[len(layout.titles) :]):
            raise TerraburnError(
                f"Line {line} of '{layout.name}' has {len(cells)} cells, but the first line names "
                f"{len(layout.titles)} columns. Write numbers with a decimal point, and put text that holds a "
                "separator in quotes, with no space before them."
            )
        cells += [""] * (len(layout.titles) - len(cells))
        for place in layout.coordinates:
            self._check_coordinate(line, place, cells[place])
        return not any(cells[place].lower() in _MISSING for place in layout.shapes or layout.coordinates[:2])

    def _check_coordinate(self, line: int, place: int, cell: str) -> None:
        if not _NUMBER.fullmatch(cell):
            if cell.lower() not in _MISSING:
                raise self._error(line, place, cell, "is not a number. Write one like 1234.5, and angles in degrees")
            return
        self._has_decimal_comma |= "," in cell
        if _THOUSANDS.fullmatch(cell):
            doubt = "may have a separator of thousands. Write all coordinates like 1234.5"
            if "." in cell:
                self._doubtful_point = self._doubtful_point or self._error(line, place, cell, doubt)
            elif not self._layout.may_have_decimal_commas:
                raise self._error(line, place, cell, doubt)

    def _unread(self, row_id: int) -> TerraburnError:
        layout = self._layout
        with layout.rows() as rows:
            line, cells = next(islice(rows, row_id - 1, None), (0, []))
        if len(cells) <= max(layout.shapes or layout.coordinates[:2]):
            return TerraburnError(f"Cannot tell the rows of '{layout.name}' apart. Check that its quotes are in pairs.")
        if layout.shapes:
            (place, *_) = layout.shapes
            return self._error(line, place, cells[place], "is no geometry. Write WKT like POINT (1 2), and all of it")
        x, y = (cells[place] for place in layout.coordinates[:2])
        return TerraburnError(
            f"Cannot read the coordinates '{x}' and '{y}' on line {line} of '{layout.name}'. Write them like 7.5, "
            "without leading zeros."
        )

    def _error(self, line: int, place: int, cell: str, fault: str) -> TerraburnError:
        shown = cell[:_LONGEST_QUOTE].encode(LOSSLESS).decode(errors="backslashreplace")
        column = self._layout.titles[place]
        return TerraburnError(f"On line {line} of '{self._layout.name}', '{shown}' in the column '{column}' {fault}.")


def _stripped(column: np.ndarray) -> np.ndarray:
    if column.dtype != object:
        return column
    return np.array([item.strip(" ") if isinstance(item, str) else item for item in column], object)
