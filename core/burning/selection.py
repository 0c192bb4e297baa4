"""Which cells of a mask are selected, and the amount of each class: its burn value, or the offset."""

from __future__ import annotations

import numpy as np

from ..errors import TerraburnError
from ..parsing import ClassValue, Interval, intervals, is_empty, number, values_by_class
from ..rasters.band import Band, Cells, buffer_type
from .methods.method import Method, Parameter
from .options import MaskBurnOptions


class Selection:
    """Picklable. A *class* is a stored value of the mask."""

    def __init__(self, band: Band, method: Method, options: MaskBurnOptions) -> None:
        self._band = band
        burn_values = None if is_empty(options.burn_values) else values_by_class("BURN_VALUES", options.burn_values)
        by_class = burn_values if isinstance(burn_values, list) else []
        self._amounts: _OneAmount | _ClassAmounts
        if method.amount is Parameter.OFFSET:
            self._amounts = _OneAmount(number("OFFSET", options.offset))
        elif burn_values is None:
            raise TerraburnError(
                f"METHOD '{method.name}' needs BURN_VALUES: one number, or one per class like 1:225.5,3:210."
            )
        elif isinstance(burn_values, list):
            self._amounts = _ClassAmounts(band, by_class)
        else:
            self._amounts = _OneAmount(burn_values)

        # Selected are the listed classes, or else those that have a burn value, or else all but 0.
        listed = intervals("MASK_VALUES", options.mask_values)
        wanted = listed or [entry.classes for entry in by_class]
        self._refuse_nodata("MASK_VALUES" if listed else "BURN_VALUES", wanted)
        self._is_inverted = not wanted
        self._classes = band.value_set(wanted or [(0, 0)])
        # This raises now, and not in mid-run, for the most evident classes that lack a burn value.
        self.amounts(np.concatenate([self._classes.lows, self._classes.highs]))

    @property
    def possible_amounts(self) -> np.ndarray:
        return self._amounts.possible

    def selected(self, cells: Cells) -> np.ndarray:
        is_selected = self._classes.contains(cells.stored)
        if self._is_inverted:
            np.logical_not(is_selected, out=is_selected)
        return is_selected if cells.missing is None else is_selected & ~cells.missing

    def amounts(self, classes: np.ndarray) -> np.ndarray:
        return self._amounts.of(classes)

    def _refuse_nodata(self, parameter: str, wanted: list[Interval]) -> None:
        for value in {end for interval in wanted for end in interval}:
            stored = self._band.value_set([(value, value)]).lows
            if self._band.missing_values.contains(stored).any():
                raise TerraburnError(
                    f"{parameter} names {value}, which is the mask's nodata, and a missing cell is never selected. "
                    "Leave it out, or give the mask another nodata value."
                )


class _OneAmount:
    def __init__(self, amount: float) -> None:
        self.possible = np.array([amount], np.float64)

    def of(self, classes: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.possible, len(classes))


class _ClassAmounts:
    def __init__(self, band: Band, by_class: list[ClassValue]) -> None:
        self._band = band
        self._with_amount = band.value_set(entry.classes for entry in by_class)
        # The lowest stored value of each entry's classes, with its amount. The band's type may hold none of them.
        starts = sorted((low, entry.value) for entry in by_class for low in band.value_set([entry.classes]).lows)
        self._lows = np.array([low for low, _ in starts], buffer_type(band.dtype))
        self.possible = np.array([amount for _, amount in starts], np.float64)

    def of(self, classes: np.ndarray) -> np.ndarray:
        lacking = classes[~self._with_amount.contains(classes)]
        if len(lacking):
            raise TerraburnError(
                f"Mask value {self._band.real(lacking)[0]} is selected, but BURN_VALUES has no value for it. "
                "Add one, or take it out of MASK_VALUES."
            )
        return self.possible[np.searchsorted(self._lows, classes, side="right") - 1]
