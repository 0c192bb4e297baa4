"""What a zonal run asks for, checked before any work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import choices
from ..earth.measures import Earth
from ..errors import TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..parsing import by_name, choice, names, number_list
from ..rasters.aligned import Source
from ..rasters.gdal_raster import Raster
from ..rasters.tiling import Tiling
from ..tables.columns import distinct_names
from ..writing.staging import Destination
from .grouper import Grouper


@dataclass
class Request:
    reference: Raster
    earth: Earth
    values: list[Source]
    groupers: list[Grouper]
    zones: FeatureSource | None
    zone_fields: list[str]
    cell_rule: str
    statistics: dict[str, str | float]  # By column suffix; a number is a percentile.
    tiling: Tiling
    threads: int
    scheduler: Any
    inputs: set[str]
    destination: Destination | None
    feedback: Feedback


def parse_statistics(statistics: Any, percentiles: Any) -> dict[str, str | float]:
    wanted: dict[str, str | float] = {}
    for name in names(statistics):
        name = choice("STATISTICS", name, choices.ZONAL_STATISTICS)
        wanted[name] = name
    for rank in number_list("PERCENTILES", percentiles, 0, 100):
        wanted[f"p{rank:.15g}".replace(".", "_")] = float(rank)
    return wanted


def make_groupers(sources: Sequence[Source], group_values: Any, bins: Any, keep_missing: bool) -> list[Grouper]:
    titles = distinct_names(source.raster.name for source in sources)
    filters, edges = _by_grouper("GROUP_VALUES", group_values, titles), _by_grouper("BINS", bins, titles)
    return [
        Grouper(title, source, filters.get(title.lower()), edges.get(title.lower()), keep_missing)
        for title, source in zip(titles, sources)
    ]


def _by_grouper(parameter: str, given: Any, titles: list[str]) -> dict[str, Any]:
    entries = by_name(parameter, given)
    for name in entries:
        if str(name).lower() not in map(str.lower, titles):
            known = ", ".join(titles) or "none"
            raise TerraburnError(f"{parameter} names '{name}', which is not a grouper. The groupers are: {known}.")
    return {str(name).lower(): entry for name, entry in entries.items()}
