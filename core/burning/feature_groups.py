"""Which features make up each region: one each, or all that share their values in REGION_FIELDS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import TerraburnError
from ..features.source import Features
from ..features.wkb import collected
from ..feedback import Feedback
from ..kernels import keys
from ..kernels.summaries import occurring
from ..tables.columns import nulls, ranks


class FeatureGroups:
    """Regions are numbered in the order of their first features."""

    def __init__(self, features: Features, fields: Sequence[str], feedback: Feedback) -> None:
        self.region_of_feature = self.first_features = np.arange(len(features.geometries))
        if fields:
            feedback.advance()  # With these, the whole layer is one batch.
            codes = _codes([features.columns[field] for field in fields], feedback)
            regions, self.first_features = keys.number(codes)
            self.region_of_feature = regions.astype(np.int64)

    def __len__(self) -> int:
        return len(self.first_features)

    @property
    def has_pieces(self) -> bool:
        """Whether any region has several features."""
        return len(self) < len(self.region_of_feature)

    def with_any(self, is_such_a_feature: np.ndarray) -> np.ndarray:
        """For each region, whether it has such a feature."""
        return occurring(self.region_of_feature[is_such_a_feature], len(self))

    def one_each(self, name: str, values: np.ndarray, counts: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        """For each region, the value of those of its features that count. It is an error if they disagree."""
        features = np.flatnonzero(counts)
        regions = self.region_of_feature[features]
        of_regions = np.full(len(self), otherwise, np.float64)
        of_regions[regions] = values[features]
        if self.has_pieces:
            agrees = np.isclose(values[features], of_regions[regions], rtol=0, atol=0, equal_nan=True)
            if not agrees.all():
                odd = features[~agrees][0]
                other = features[regions == self.region_of_feature[odd]][-1]
                raise TerraburnError(
                    f"REGION_FIELDS makes one region of the features number {odd + 1} and {other + 1}, but their "
                    f"{name} is {_spelled(values[odd])} and {_spelled(values[other])}, and a region has only one. "
                    "Give them the same, or add a field that tells them apart to REGION_FIELDS."
                )
        return of_regions

    def as_features(self, features: Features) -> Features:
        """A feature for each region, with all its pieces as one geometry and the attributes of the first."""
        if not self.has_pieces:
            return features
        pieces: list[list[bytes]] = [[] for _ in range(len(self))]
        for region, wkb in zip(self.region_of_feature.tolist(), features.geometries):
            if wkb:
                pieces[region].append(wkb)
        columns = {name: column[self.first_features] for name, column in features.columns.items()}
        return replace(features, geometries=[collected(some) if some else None for some in pieces], columns=columns)


def _codes(columns: Sequence[np.ndarray], feedback: Feedback) -> np.ndarray:
    """A number for each feature, which it shares with the others of its region."""
    # Lakes without a name are not one lake, and one level for all of them would ruin the DEM.
    is_alone = np.any([_is_blank(column) for column in columns], axis=0)
    if is_alone.any():
        feedback.note(f"{is_alone.sum():,} feature(s) lack a value in REGION_FIELDS, so each is a region of its own.")
    own_numbers = np.where(is_alone, np.arange(len(is_alone)), -1)
    return keys.pack([*map(ranks, columns), own_numbers])


def _is_blank(column: np.ndarray) -> np.ndarray:
    """Empty text counts as NULL, since some formats cannot tell them apart."""
    if column.dtype.kind not in "OU":
        return nulls(column)
    return np.array([item is None or (isinstance(item, str) and not item.strip()) for item in column], bool)


def _spelled(value: float) -> str:
    return "NULL" if np.isnan(value) else f"{value:.15g}"
