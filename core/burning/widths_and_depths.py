"""The widths, banks, tapers and amounts of a burn's features: for each region, and without those that do not apply."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..dem.z_unit import metres_per_height_for
from ..features.source import Features
from ..features.values import rises_of
from ..feedback import Feedback
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.statistics.summaries import occurring
from .plan import BurnPlan, FeaturePlan
from .regions import FeatureGroups


class Dimensions(NamedTuple):
    """Lengths are in metres, and 0 where they are NULL or do not apply."""

    # An entry per feature:
    has_null: np.ndarray  # In a number that its burn needs.
    has_outline: np.ndarray  # Whether it has polygons with a bank or a taper.
    radii: np.ndarray  # Half the width of its lines and points.
    end_radii: np.ndarray
    # An entry per region:
    amounts: np.ndarray
    bank_widths: np.ndarray
    rises: np.ndarray  # The side slope, in the DEM's units of height per metre; NaN if there is none.
    tapers: np.ndarray


class LayerDimensions:
    """Makes the dimensions of each batch, and learns from them what holds for the whole layer."""

    def __init__(self, plan: BurnPlan, layer: FeaturePlan) -> None:
        self._layer, self._is_chosen = layer, plan.rule.is_chosen
        self._metres_per_height = partial(metres_per_height_for, "SIDE_SLOPE", plan.z_unit, plan.dem)
        self.has_slopes = False  # Whether any feature has a bank or a taper.
        self.widest = 0.0  # The most metres that a width with its bank, or a taper, reaches from a path.
        # For the warnings, whether there is any such feature:
        self._has_lines = self._has_polygons = self._has_usable = False
        self._is_given_width = self._is_given_taper = self._has_bank = False
        self._banks_without_slope = 0
        self._first_null_slope = self.first_null = ""  # Sentences on where those are.

    def of_batch(
        self, features: Features, given: dict[str, np.ndarray], own: Shapes, groups: FeatureGroups
    ) -> Dimensions:
        """`given` holds the numbers of each of the layer's `values`, and `own` the shapes of the features."""
        is_open = own.paths[:, PART] == OPEN
        has_lines = occurring(own.paths[is_open, OWNER], len(features.geometries))
        has_polygons = occurring(own.paths[~is_open, OWNER], len(features.geometries))
        widths = np.where(has_lines, given["width"], 0.0)
        tapers = np.where(has_polygons, given["taper"], 0.0)
        needed = {
            "amount": given["amount"],
            "width": widths,
            "end_radius": given["end_radius"],
            "bank_width": given["bank_width"],
            "taper": tapers,
        }
        has_null = np.isnan(list(needed.values())).any(axis=0)
        is_usable = (has_lines | has_polygons) & ~has_null
        has_bank = is_usable & (given["bank_width"] > 0)

        self._has_lines |= bool(has_lines.any())
        self._has_polygons |= bool(has_polygons.any())
        self._has_usable |= bool(is_usable.any())
        self._is_given_width |= bool((given["width"] > 0).any())
        self._is_given_taper |= bool((given["taper"] > 0).any())
        self._has_bank |= bool(has_bank.any())
        self._banks_without_slope += int(np.isnan(given["side_slope"][has_bank]).sum())
        if not self.first_null:
            self.first_null = self._first_null(needed, features, has_null & (has_lines | has_polygons))
        if self._layer.values["side_slope"].is_given and not self._first_null_slope:
            self._first_null_slope = self._first_null({"side_slope": given["side_slope"]}, features, has_bank)

        def of_regions(keyword: str, counts: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
            return groups.one_each(self._layer.values[keyword].title, given[keyword], counts, otherwise)

        side_slopes = of_regions("side_slope", has_bank)
        dimensions = Dimensions(
            has_null=has_null,
            has_outline=is_usable & has_polygons & (has_bank | (tapers > 0)),
            radii=np.where(is_usable, widths / 2, 0.0),
            end_radii=np.nan_to_num(given["end_radius"]),
            amounts=of_regions("amount", is_usable),
            bank_widths=of_regions("bank_width", is_usable, otherwise=0),
            rises=rises_of(side_slopes, self._metres_per_height),
            tapers=of_regions("taper", is_usable & has_polygons, otherwise=0),
        )
        reaches = dimensions.radii + dimensions.bank_widths[groups.region_of_feature]
        self.widest = float(max(self.widest, reaches.max(initial=0), dimensions.tapers.max(initial=0)))
        self.has_slopes |= bool(dimensions.bank_widths.any() or dimensions.tapers.any())
        return dimensions

    def warn(self, feedback: Feedback) -> None:
        """After the last batch."""
        name = self._layer.source.name
        if not self._is_chosen:  # A short tool has a width and a slope even if the user gives none.
            return
        if self._has_polygons and not self._has_lines and self._is_given_width:
            feedback.warn(f"WIDTH widens only lines and points, and '{name}' has none. Buffer polygons beforehand.")
        if self._has_lines and not self._has_polygons and self._is_given_taper:
            feedback.warn(
                f"TAPER shapes only the beds of polygons, and '{name}' has none. To slope the sides of lines and "
                "points, use BANK_WIDTH."
            )
        if not self._layer.values["side_slope"].is_given:
            return
        if self._has_usable and not self._has_bank:
            feedback.warn("SIDE_SLOPE does nothing, because BANK_WIDTH is 0 for every feature. Give the slope room.")
        elif self._banks_without_slope:
            feedback.warn(
                f"{self._banks_without_slope:,} feature(s) have a NULL SIDE_SLOPE, so their banks blend into the "
                f"terrain over all of BANK_WIDTH. Give them a slope unless that is meant.{self._first_null_slope}"
            )

    def _first_null(self, numbers: dict[str, np.ndarray], batch: Features, counts: np.ndarray) -> str:
        """A sentence on where the first NULL is among the features that count; empty if they have none."""
        found = np.argwhere(np.isnan(np.column_stack([column[counts] for column in numbers.values()])))
        if not len(found):
            return ""
        feature, column = found[0]
        place = self._layer.values[list(numbers)[column]].place_of(batch, np.flatnonzero(counts)[feature])
        return f" The layer's first such NULL is in {place}."
