"""Why features get no cell, and what the user is told of that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..feedback import Feedback
from .feature_groups import FeatureGroups
from .plan import FeaturePlan


@dataclass
class Fates:
    """An entry per feature of a batch."""

    has_geometry: np.ndarray
    has_null: np.ndarray  # In a number that its burn needs.
    is_near: np.ndarray  # To the DEM. Those that were skipped with a warning of their own do not count as near.
    reported_count: int  # How many those are.

    @property
    def is_burned(self) -> np.ndarray:
        return self.is_near & ~self.has_null


@dataclass
class FateCounts:
    """The fates of all batches so far."""

    features: int = 0
    with_geometry: int = 0
    near: int = 0
    reported: int = 0
    burned: int = 0
    regions: int = 0
    burned_regions: int = 0

    def add(self, fates: Fates, groups: FeatureGroups) -> None:
        self.features += len(fates.is_near)
        self.with_geometry += int(fates.has_geometry.sum())
        self.near += int(fates.is_near.sum())
        self.reported += fates.reported_count
        self.burned += int(fates.is_burned.sum())
        self.regions += len(groups)
        self.burned_regions += int(groups.with_any(fates.is_burned).sum())

    def tell(self, with_cells: int, layer: FeaturePlan, first_null: str, feedback: Feedback) -> None:
        """Tell the user of what was skipped, given how many regions got cells, and a sentence on the first NULL."""
        count = self.features
        reasons = {
            "have no geometry.": count - self.with_geometry,
            f"have a NULL value, offset, width or Z.{first_null}": self.near - self.burned,
        }
        for reason, skipped in reasons.items():
            if skipped:
                feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}")
        if without_cells := self.burned_regions - with_cells:
            unit = "region(s)" if self.regions < count else "feature(s)"
            hint = "" if layer.takes_touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
            feedback.warn(
                f"{without_cells:,} of {self.regions:,} {unit} were skipped because they got no cell: they lie outside "
                f"the DEM or are too small{hint}."
            )

        far_count = self.with_geometry - self.near - self.reported
        if not count:
            feedback.warn(f"'{layer.source.name}' has no features, so the output is a copy of the DEM.")
        elif far_count and not self.near:
            feedback.warn(
                f"{far_count:,} of {count:,} feature(s) were skipped because they got no cell: they lie outside the "
                "DEM, so the output is a copy of it. Check the CRS of both layers."
            )
        elif far_count:
            feedback.note(f"{far_count:,} of {count:,} feature(s) were skipped because they are far from the DEM.")
