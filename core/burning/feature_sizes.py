"""The numbers of a burn's features as the engine uses them: for each region, and without those that do not apply."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..features.source import Features
from ..feedback import Feedback
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import occurring
from .feature_groups import FeatureGroups
from .feature_values import rises_of
from .plan import BurnPlan, FeaturePlan


@dataclass
class FeatureSizes:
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

    @property
    def has_slopes(self) -> bool:
        return bool(self.bank_widths.any() or self.tapers.any())


def read_sizes(
    plan: BurnPlan, layer: FeaturePlan, features: Features, own: Shapes, groups: FeatureGroups, feedback: Feedback
) -> FeatureSizes:
    """`own` are the shapes of the features."""
    given = layer.values.of(features)
    is_open = own.paths[:, PART] == OPEN
    has_lines = occurring(own.paths[is_open, OWNER], len(given.amounts))
    has_polygons = occurring(own.paths[~is_open, OWNER], len(given.amounts))
    widths = np.where(has_lines, given.widths, 0.0)
    tapers = np.where(has_polygons, given.tapers, 0.0)
    has_null = np.isnan([given.amounts, widths, given.end_radii, given.bank_widths, tapers]).any(axis=0)
    is_usable = (has_lines | has_polygons) & ~has_null

    name = layer.source.name
    if has_polygons.any() and not has_lines.any() and (given.widths > 0).any():
        feedback.warn(f"WIDTH widens only lines and points, and '{name}' has none. Buffer polygons beforehand.")
    if has_lines.any() and not has_polygons.any() and (given.tapers > 0).any():
        feedback.warn(
            f"TAPER shapes only the beds of polygons, and '{name}' has none. To slope the sides of lines and points, "
            "use BANK_WIDTH."
        )

    has_bank = is_usable & (given.bank_widths > 0)
    side_slopes = groups.one_each("SIDE_SLOPE", given.side_slopes, has_bank)
    if layer.values.has_side_slope:
        _warn_of_unused_slopes(given.side_slopes[has_bank], bool(is_usable.any()), feedback)
    rises = rises_of(side_slopes, plan, feedback)
    return FeatureSizes(
        has_null=has_null,
        has_outline=is_usable & has_polygons & (has_bank | (tapers > 0)),
        radii=np.where(is_usable, widths / 2, 0.0),
        end_radii=np.nan_to_num(given.end_radii),
        amounts=groups.one_each(plan.rule.method.amount.name, given.amounts, is_usable),
        bank_widths=groups.one_each("BANK_WIDTH", given.bank_widths, is_usable, otherwise=0),
        rises=rises,
        tapers=groups.one_each("TAPER", tapers, is_usable & has_polygons, otherwise=0),
    )


def _warn_of_unused_slopes(slopes_of_banks: np.ndarray, has_features: bool, feedback: Feedback) -> None:
    null_count = int(np.isnan(slopes_of_banks).sum())
    if has_features and not len(slopes_of_banks):
        feedback.warn("SIDE_SLOPE does nothing, because BANK_WIDTH is 0 for every feature. Give the slope room.")
    elif null_count:
        feedback.warn(
            f"{null_count:,} feature(s) have a NULL SIDE_SLOPE, so their banks blend into the terrain over all of "
            "BANK_WIDTH. Give them a slope unless that is meant."
        )
