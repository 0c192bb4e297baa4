"""The numbers of a burn's features as the engine uses them: for each region, and without those that do not apply."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..features.source import Features
from ..feedback import Feedback
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import occurring
from .feature_groups import FeatureGroups
from .feature_values import FeatureNumbers, rises_of
from .plan import BurnPlan, FeaturePlan


class FeatureSizes(NamedTuple):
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


class LayerSizes:
    """Makes the sizes of each batch, and learns from them what holds for the whole layer."""

    def __init__(self, plan: BurnPlan, layer: FeaturePlan) -> None:
        self._plan, self._layer = plan, layer
        self.has_slopes = False  # Whether any feature has a bank or a taper.
        self.widest = 0.0  # The most metres that a width with its bank, or a taper, reaches from a path.
        # For the warnings, whether there is any such feature:
        self._has_lines = self._has_polygons = self._has_usable = False
        self._is_given_width = self._is_given_taper = self._has_bank = False
        self._banks_without_slope = 0
        self._first_null_slope = self.first_null = ""  # Sentences on where those are.

    def of_batch(self, features: Features, given: FeatureNumbers, own: Shapes, groups: FeatureGroups) -> FeatureSizes:
        """`own` are the shapes of the features."""
        is_open = own.paths[:, PART] == OPEN
        has_lines = occurring(own.paths[is_open, OWNER], len(given.amounts))
        has_polygons = occurring(own.paths[~is_open, OWNER], len(given.amounts))
        widths = np.where(has_lines, given.widths, 0.0)
        tapers = np.where(has_polygons, given.tapers, 0.0)
        has_null = np.isnan([given.amounts, widths, given.end_radii, given.bank_widths, tapers]).any(axis=0)
        is_usable = (has_lines | has_polygons) & ~has_null
        has_bank = is_usable & (given.bank_widths > 0)

        self._has_lines |= bool(has_lines.any())
        self._has_polygons |= bool(has_polygons.any())
        self._has_usable |= bool(is_usable.any())
        self._is_given_width |= bool((given.widths > 0).any())
        self._is_given_taper |= bool((given.tapers > 0).any())
        self._has_bank |= bool(has_bank.any())
        self._banks_without_slope += int(np.isnan(given.side_slopes[has_bank]).sum())
        values = self._layer.values
        needed = given._replace(widths=widths, tapers=tapers, side_slopes=np.zeros(len(widths)))
        self.first_null = self.first_null or values.first_null(needed, features, has_null & (has_lines | has_polygons))
        if values.has_side_slope and not self._first_null_slope:
            self._first_null_slope = values.first_null(
                needed._replace(side_slopes=given.side_slopes), features, has_bank
            )

        side_slopes = groups.one_each(values.title_of("SIDE_SLOPE"), given.side_slopes, has_bank)
        sizes = FeatureSizes(
            has_null=has_null,
            has_outline=is_usable & has_polygons & (has_bank | (tapers > 0)),
            radii=np.where(is_usable, widths / 2, 0.0),
            end_radii=np.nan_to_num(given.end_radii),
            amounts=groups.one_each(values.title_of(self._plan.rule.method.amount.name), given.amounts, is_usable),
            bank_widths=groups.one_each(values.title_of("BANK_WIDTH"), given.bank_widths, is_usable, otherwise=0),
            rises=rises_of(side_slopes, self._plan),
            tapers=groups.one_each(values.title_of("TAPER"), tapers, is_usable & has_polygons, otherwise=0),
        )
        reaches = sizes.radii + sizes.bank_widths[groups.region_of_feature]
        self.widest = float(max(self.widest, reaches.max(initial=0), sizes.tapers.max(initial=0)))
        self.has_slopes |= bool(sizes.bank_widths.any() or sizes.tapers.any())
        return sizes

    def warn(self, feedback: Feedback) -> None:
        """After the last batch."""
        name = self._layer.source.name
        if self._has_polygons and not self._has_lines and self._is_given_width:
            feedback.warn(f"WIDTH widens only lines and points, and '{name}' has none. Buffer polygons beforehand.")
        if self._has_lines and not self._has_polygons and self._is_given_taper:
            feedback.warn(
                f"TAPER shapes only the beds of polygons, and '{name}' has none. To slope the sides of lines and "
                "points, use BANK_WIDTH."
            )
        if self._layer.values.has_side_slope:
            self._warn_of_unused_slopes(feedback)

    def _warn_of_unused_slopes(self, feedback: Feedback) -> None:
        if self._has_usable and not self._has_bank:
            feedback.warn("SIDE_SLOPE does nothing, because BANK_WIDTH is 0 for every feature. Give the slope room.")
        elif self._banks_without_slope:
            feedback.warn(
                f"{self._banks_without_slope:,} feature(s) have a NULL SIDE_SLOPE, so their banks blend into the "
                f"terrain over all of BANK_WIDTH. Give them a slope unless that is meant.{self._first_null_slope}"
            )
