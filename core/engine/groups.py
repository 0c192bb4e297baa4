"""The sparse table that tiles return: a row per combination of keys, with summaries that merge."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import TerraburnError
from ..kernels import keys, summaries

MAX_GROUPS = 60_000_000

# A summary's name is what it describes and its kind: "weight", "sum", "min", "max" or "m2".
Summaries = dict[tuple[str, str], np.ndarray]
_KINDS_FOR = {
    "count": {"weight"},
    "sum": {"weight", "sum"},
    "mean": {"weight", "sum"},
    "std": {"weight", "sum", "m2"},
    "min": {"min"},
    "max": {"max"},
}
_KINDS_FOR_ORDER = {"cells", "min", "max"}


@dataclass
class Groups:
    keys: list[np.ndarray]
    summaries: Summaries

    def __len__(self) -> int:
        return len(self.keys[0])


def kinds_for(statistics: Collection[str]) -> set[str]:
    """The summaries that these statistics come from, or start from if they depend on the values' order."""
    return {kind for statistic in statistics for kind in _KINDS_FOR.get(statistic, _KINDS_FOR_ORDER)}


def needs_order(statistic: str) -> bool:
    return statistic not in _KINDS_FOR


def summarise(
    subject: str, kinds: Collection[str], runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int
) -> Summaries:
    """Summaries of the values under each of `count` ids."""
    found = {}
    if "weight" in kinds:
        found["weight"], found["sum"] = summaries.sums(runs, weights, values, count)
    if "m2" in kinds:
        found["m2"] = summaries.squared_deviations(runs, weights, values, _ratio(found["sum"], found["weight"]))
    if "min" in kinds or "max" in kinds:
        found["min"], found["max"] = summaries.extremes(runs, values, count)
    if "cells" in kinds:
        found["cells"] = summaries.sums(runs, summaries.UNWEIGHTED, values, count)[0]
    return {(subject, kind): found[kind] for kind in sorted(kinds)}


def statistic_of(found: Summaries, subject: str, statistic: str) -> np.ndarray:
    """A statistic that follows from summaries; NaN for a group without values."""
    if statistic in ("min", "max"):
        return found[subject, statistic]
    weight = found[subject, "weight"]
    if statistic == "count":
        return weight
    if statistic == "sum":
        return np.where(weight > 0, found[subject, "sum"], np.nan)
    return (
        _ratio(found[subject, "sum"], weight) if statistic == "mean" else np.sqrt(_ratio(found[subject, "m2"], weight))
    )


def merge(parts: Sequence[Groups]) -> Groups:
    """One row per distinct key, sorted by the keys."""
    columns = [np.concatenate(column) for column in zip(*(part.keys for part in parts))]
    order, starts = keys.sort(keys.pack(columns))
    firsts = keys.gather(order, starts[:-1])
    if len(firsts) > MAX_GROUPS:
        raise TerraburnError(
            f"There are more than {MAX_GROUPS:,} groups, which is the limit. If a grouper is continuous, such as a "
            "DEM, classify it with BINS; otherwise keep fewer labels with GROUP_VALUES."
        )
    merged = Groups([keys.gather(column, firsts) for column in columns], {})
    del columns

    def stacked(name: tuple[str, str]) -> np.ndarray:
        return np.concatenate([part.summaries[name] for part in parts])

    # Sorted so that m2 comes last: it needs the merged mean (Chan, Golub and LeVeque, 1979).
    for subject, kind in sorted(parts[0].summaries, key=lambda name: name[1] == "m2"):
        terms = stacked((subject, kind))
        if kind == "m2":
            weights, means = stacked((subject, "weight")), np.empty(len(terms))
            means[order] = statistic_of(merged.summaries, subject, "mean").repeat(np.diff(starts))
            with np.errstate(invalid="ignore"):
                terms += np.where(weights > 0, weights * (_ratio(stacked((subject, "sum")), weights) - means) ** 2, 0)
        if kind in ("min", "max"):
            extreme = np.fmin if kind == "min" else np.fmax
            merged.summaries[subject, kind] = extreme.reduceat(terms.take(order), starts[:-1])
        else:
            merged.summaries[subject, kind] = summaries.add_sorted(terms, order, starts)
    return merged


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return above / below
