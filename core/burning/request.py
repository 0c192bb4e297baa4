"""What both kinds of burn ask for, checked before any work."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

from .. import choices
from ..earth.measures import Earth
from ..engine.runner import thread_count
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import choice, is_empty, number, switch
from ..rasters.gdal_raster import Raster
from ..rasters.tiling import Tiling
from ..writing.raster_format import CreationOptions, RasterFormat
from ..writing.staging import Destination
from ..writing.table_file import table_destination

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
            switch("FILL_VOIDS", fill),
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
        *,
        measure: str,
        z_unit: str,
    ) -> None:
        """`rasters` are the DEM and then any mask."""
        self.rule, self.rasters, self.scheduler, self.feedback = rule, rasters, scheduler, feedback
        self.dem = dem = rasters[0]
        self.earth = Earth(dem.grid, measure, feedback)
        self.z_unit = choice("Z_UNIT", z_unit, choices.Z_UNITS)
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
        stems = {destination.path.with_suffix("") for destination in self.destinations}
        has_shapefile = self.destinations[-1].path.suffix.lower() == ".shp"
        if has_shapefile and len(stems) == 1 and self.format.driver not in ("GTiff", "COG", "VRT"):
            raise TerraburnError("OUTPUT and REGIONS could share one .prj file. Let their names differ before the dot.")
        band = dem.bands[0]
        if band.nodata is None and not len(band.missing_values) and not band.is_masked:
            feedback.warn(
                f"'{dem.name}' declares no nodata value, so every number in it counts as an elevation. "
                "If it has voids, give their value as NODATA."
            )

    def warn_of_unused(self, burn_parameter: str, burn_value: Any, offset: Any, percentile: Any) -> None:
        """A value that was given but has no effect usually means that a choice was left at its default."""
        method = self.rule.method
        if self.rule.fill_voids and method == "relative":
            self.feedback.warn("FILL_VOIDS does nothing with METHOD 'relative': a void has no elevation to lower.")
        if method in ("constant", "relative") and str(offset) not in ("0", "0.0", "None"):
            self.feedback.warn(f"OFFSET does nothing with METHOD '{method}'. Take it into {burn_parameter}.")
        if method in ("statistic", "z") and not is_empty(burn_value):
            self.feedback.warn(
                f"{burn_parameter} sets no level with METHOD '{method}'. To use it, choose 'constant' or 'relative'."
            )
        if method == "statistic" and isinstance(self.rule.statistic, str) and number("PERCENTILE", percentile) != 10:
            self.feedback.warn(f"PERCENTILE does nothing with STATISTIC '{self.rule.statistic}'. Choose 'percentile'.")

    def warn_of_rounding(self, amounts: np.ndarray) -> None:
        """`amounts` are the depths or offsets. Half a metre cut into whole metres changes nothing."""
        if self.format.dtype.kind != "f" and self.rule.method != "constant":
            step = self.format.band.scale
            for amount in amounts[np.abs(amounts / step - np.rint(amounts / step)) > 1e-6][:1]:
                self.feedback.warn(
                    f"The DEM holds heights in steps of {abs(step):g}, so a change by {abs(amount):g} is rounded. "
                    "Set DATA_TYPE to float32 to keep it."
                )
