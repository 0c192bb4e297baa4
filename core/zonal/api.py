"""The public zonal statistics function. It checks everything, and only then loads the compiled engine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any

from .. import choices
from ..earth.measures import Earth
from ..engine.runner import thread_count
from ..errors import TerraburnError
from ..features.source import FeatureInput, find_field, open_features
from ..feedback import Feedback, Progress
from ..installation import require_numba
from ..parsing import choice, names, switch
from ..rasters.aligned import Source
from ..rasters.gdal_raster import Raster, RasterInput
from ..rasters.tiling import Tiling
from ..table import Table
from ..writing.table_file import table_destination
from .request import Request, make_groupers, parse_statistics


def zonal_statistics(
    values: RasterInput | Iterable[RasterInput] | None = None,
    groupers: RasterInput | Iterable[RasterInput] | None = None,
    *,
    zones: FeatureInput | None = None,
    zone_fields: str | Iterable[str] | None = None,
    cell_rule: str = "center",
    statistics: str | Iterable[str] | None = ("sum", "mean"),
    percentiles: str | float | Iterable[float] | None = None,
    group_values: str | Mapping[str, Any] | None = None,
    bins: str | Mapping[str, Any] | None = None,
    keep_missing: bool = False,
    align: bool = False,
    reference: RasterInput | None = None,
    output: str | os.PathLike[str] | None = None,
    measure: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | Feedback | None = None,
) -> Table:
    """Summarise the rasters `values` for each combination of zone and labels that occurs.

    The keywords are the parameters of `terraburn:zonalstatistics` in lower case; with `output` the table is also
    saved. `progress(fraction, phase)` cancels by returning False, which raises `Cancelled`. Bad input raises
    `TerraburnError`, a `ValueError`.
    """
    feedback = Feedback.of(progress)
    cell_rule = choice("CELL_RULE", cell_rule, choices.ZONAL_CELL_RULES)
    wanted = parse_statistics(statistics, percentiles)
    polygons = None if zones is None else open_features(zones)
    if polygons is None and names(zone_fields):
        raise TerraburnError("ZONE_FIELDS needs ZONES. Choose a polygon layer, or clear the fields.")
    fields = [find_field(polygons, "ZONE_FIELDS", name) for name in names(zone_fields)] if polygons else []

    with ExitStack() as cleanup:

        def opened(given: Any, band: int | None) -> list[Raster]:
            is_one = isinstance(given, str) or not isinstance(given, Iterable)
            several = [] if given is None else [given] if is_one else given
            return [cleanup.enter_context(closing(Raster(one, band))) for one in several]

        value_rasters, label_rasters = opened(values, None), opened(groupers, 1)
        if not label_rasters and polygons is None:
            raise TerraburnError("There is nothing to group by. Give GROUPERS, ZONES or both.")
        rasters = opened(reference, 1) + value_rasters + label_rasters
        if not rasters:
            raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")
        value_sources = [Source(raster, rasters[0], align, feedback) for raster in value_rasters]
        label_sources = [Source(raster, rasters[0], align, feedback) for raster in label_rasters]
        for source in value_sources:
            if source.is_resampled and "sum" in wanted:
                feedback.warn(
                    f"'{source.raster.name}' is resampled, which repeats or drops cells, so its sums are not totals "
                    "of the original. Make it the REFERENCE to keep them."
                )
        bands = [band for raster in value_rasters + label_rasters or rasters for band in raster.bands]
        inputs = set(polygons.files if polygons else ()).union(*(raster.files for raster in rasters))
        request = Request(
            reference=rasters[0],
            earth=Earth(rasters[0].grid, measure, feedback),
            values=value_sources,
            groupers=make_groupers(label_sources, group_values, bins, switch("KEEP_MISSING", keep_missing)),
            zones=polygons,
            zone_fields=list(dict.fromkeys(fields)),
            cell_rule=cell_rule,
            statistics=wanted,
            tiling=Tiling.choose(rasters[0].grid, bands, tile_size),
            threads=thread_count(threads),
            scheduler=scheduler,
            inputs=inputs,
            destination=None if output is None else table_destination("OUTPUT", output, inputs, spatial=False),
            feedback=feedback,
        )
        feedback.phase("Starting", 0.01)
        require_numba()
        from .run import run

        return run(request)
