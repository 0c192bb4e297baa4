"""What both kinds of burn ask for, checked before any work."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Union

from .. import choices
from ..engine.runner import thread_count
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..feedback import Feedback
from ..io.raster import Raster
from ..io.raster_format import CreationOptions, RasterFormat
from ..io.staging import Destination
from ..io.table_file import table_destination
from ..parsing import choice, is_empty, number

OutputPath = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class Rule:
    """How a region's cells get their new values."""

    method: str
    statistic: str | float  # A number is a percentile.
    shoreline: bool
    reach: int  # 1 if cells that share only a corner touch.
    apply: str
    fill_voids: bool

    @staticmethod
    def parse(
        method: str, statistic: str, percentile: float, sample: str, connectivity: int | str, apply: str, fill: bool
    ) -> Rule:
        name = choice("STATISTIC", statistic, choices.BURN_STATISTICS)
        rank = float(number("PERCENTILE", percentile, 0, 100))
        return Rule(
            method,
            rank if name == "percentile" else name,
            choice("SAMPLE", sample, choices.SAMPLES) == "shoreline" and method == "statistic",
            int(choice("CONNECTIVITY", connectivity, choices.CONNECTIVITIES) == "8"),
            choice("APPLY", apply, choices.APPLY),
            bool(fill),
        )


class Request:
    def __init__(
        self,
        rule: Rule,
        rasters: Sequence[Raster],
        other_files: Collection[str],
        output: OutputPath,
        regions: OutputPath | bool | None,
        nodata: float | None,
        data_type: str,
        creation_options: CreationOptions,
        tile_size: int | None,
        threads: int | None,
        scheduler: Any,
        feedback: Feedback,
    ) -> None:
        """`rasters` are the DEM and then any mask."""
        self.rule, self.rasters, self.scheduler, self.feedback = rule, rasters, scheduler, feedback
        self.dem = dem = rasters[0]
        self.threads = thread_count(threads)
        self.tiling = Tiling.choose(dem.grid, [raster.bands[0] for raster in rasters], tile_size)
        self.inputs = set(other_files).union(*(raster.files for raster in rasters))
        self.destinations = [Destination("OUTPUT", output, self.inputs)]
        self.reports = regions is not False and not is_empty(regions)
        if self.reports and not isinstance(regions, bool) and regions is not None:
            self.destinations.append(table_destination("REGIONS", regions, self.inputs, spatial=True))
            if self.destinations[0].path == self.destinations[1].path:
                raise TerraburnError("OUTPUT and REGIONS name the same file. Give each its own.")
        data_type = choice("DATA_TYPE", data_type, choices.DATA_TYPES)
        self.format = RasterFormat(dem, self.destinations[0].path, data_type, nodata, creation_options)
        band = dem.bands[0]
        if band.nodata is None and not len(band.missing_values) and not band.is_masked:
            feedback.warn(
                f"'{dem.name}' declares no nodata value, so every number in it counts as an elevation. "
                "If it has voids, give their value as NODATA."
            )
        if rule.fill_voids and rule.method == "relative":
            feedback.warn("FILL_VOIDS does nothing with METHOD 'relative': a void has no elevation to lower.")
