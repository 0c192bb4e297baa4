"""Which cells of a mask are selected, and the burn value of each class."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import TerraburnError
from ..parsing import Interval, intervals, is_empty, number, values_by_class
from ..rasters.band import Band, Cells


class Selection:
    def __init__(self, band: Band, method: str, mask_values: Any, burn_values: Any, offset: Any) -> None:
        self._band = band
        given = None if is_empty(burn_values) else values_by_class("BURN_VALUES", burn_values)
        if given is None and method != "statistic":
            raise TerraburnError(
                f"METHOD '{method}' needs BURN_VALUES: one number, or one per class like 1:225.5,3:210."
            )
        classes = given if isinstance(given, list) else []
        listed = intervals("MASK_VALUES", mask_values)
        wanted = listed or [interval for interval, _ in classes]
        self._refuse_nodata("MASK_VALUES" if listed else "BURN_VALUES", wanted)
        self._inverted = not wanted
        self._values = band.value_set(wanted or [(0, 0)])

        # One amount for every region, or else one per class.
        self._amount = float(number("OFFSET", offset)) if method == "statistic" else given
        held = [(band.value_set([interval]), value) for interval, value in classes]
        held = sorted((entry for entry in held if len(entry[0])), key=lambda entry: entry[0].lows[0])
        self._lows = np.array([values.lows[0] for values, _ in held], self._values.lows.dtype)
        self._class_amounts = np.array([value for _, value in held])
        self._with_amount = band.value_set(interval for interval, _ in classes)
        self.amounts(np.concatenate([self._values.lows, self._values.highs]))

    @property
    def possible_amounts(self) -> np.ndarray:
        return np.array([self._amount]) if isinstance(self._amount, float) else self._class_amounts

    def selected(self, cells: Cells) -> np.ndarray:
        found = self._values.contains(cells.stored)
        if self._inverted:
            np.logical_not(found, out=found)
        return found if cells.missing is None else found & ~cells.missing

    def amounts(self, classes: np.ndarray) -> np.ndarray:
        """The burn value of each stored mask value, or the offset of a statistic."""
        if isinstance(self._amount, float):
            return np.broadcast_to(self._amount, len(classes))
        lacking = classes[~self._with_amount.contains(classes)]
        if len(lacking):
            raise TerraburnError(
                f"Mask value {self._band.real(lacking)[0]} is selected, but BURN_VALUES has no value for it. "
                "Add one, or take it out of MASK_VALUES."
            )
        return self._class_amounts[np.searchsorted(self._lows, classes, side="right") - 1]

    def _refuse_nodata(self, parameter: str, wanted: list[Interval]) -> None:
        for value in {end for interval in wanted for end in interval}:
            if self._band.missing_values.contains(self._band.value_set([(value, value)]).lows).any():
                raise TerraburnError(
                    f"{parameter} names {value}, which is the mask's nodata, and a missing cell is never selected. "
                    "Leave it out, or give the mask another nodata value."
                )
