"""What a zonal run will do, checked before any work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..engine.checkpoint import checkpoint_folder
from ..engine.job import planning, refuse_unplaced
from ..engine.runner import thread_count
from ..engine.tiling import BandStack, Tiling, bytes_per_cell
from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Grid
from ..geo.measures import Measures
from ..parameters import Options
from ..parsing import number_list
from ..rasters.align import AlignedRaster
from ..rasters.derived import stored_rasters
from ..rasters.source import RasterSource
from ..statistics import STATISTICS, Statistic, percentile
from ..tables.destination import TableDestination
from ..tables.write import table_destination
from .bands import titles_of_bands
from .grid import aligned_values, choose_grid, refuse_other_transformations
from .group_layer import GroupLayer, plan_group_layer
from .groupers import Grouper, plan_groupers
from .inputs import open_inputs
from .layout import Layout, plan_layout
from .names import titles_of
from .table import check_output
from .weights import Weighting, plan_weighting
from .zones import ZonesPlan, plan_zones


@dataclass(frozen=True)
class ZonalPlan:
    grid: Grid
    resampled_to: str  # The name of the raster whose grid that is; empty if all rasters line up.
    measures: Measures
    tiling: Tiling
    values: BandStack
    values_for: Mapping[str, BandStack]  # By the name of a statistic, the same bands as resampled just for that.
    band_titles: tuple[str, ...]
    groupers: tuple[Grouper, ...]
    group_layer: GroupLayer | None  # It becomes the last grouper once the run has read it.
    zones: ZonesPlan | None
    weighting: Weighting
    statistics: tuple[Statistic, ...]
    layout: Layout
    destination: TableDestination | None
    input_files: tuple[str, ...]
    threads: int
    checkpoint: Path | None
    warnings: tuple[str, ...]

    @cached_property
    def sources(self) -> list[RasterSource]:
        """The rasters whose cells are read."""
        rasters = [*self.values.rasters, *(grouper.raster for grouper in self.groupers)]
        if self.weighting.raster:
            rasters.append(self.weighting.raster)
        return stored_rasters(raster.source for raster in rasters)

    def batches(self) -> list[list[int]]:
        """The indexes of the value bands that a task reads at once."""
        tile = self.tiling.window(0)
        return _largest([self.values, *self.values_for.values()]).batches(tile.height * tile.width)


def plan_zonal_statistics(options: Options, host: Feedback | None = None) -> ZonalPlan:
    feedback = planning(host)
    statistics = _statistics(options)
    zones = plan_zones(options)
    inputs = open_inputs(options, feedback)
    titles = titles_of(inputs.groupers)
    group_layer = plan_group_layer(options, titles)
    titles += [group_layer.title] if group_layer else []
    if not titles and zones is None:
        raise TerraburnError("There is nothing to group by. Give GROUPERS, ZONES or both.")
    layers = [one.source for one in (zones, group_layer) if one]
    refuse_unplaced(inputs.all, layers)
    reference = choose_grid(inputs, zones.source if zones else None, options)
    refuse_other_transformations(inputs, reference)
    asks_for_fractions = zones is not None and zones.cell_rule == "fraction"
    weighting = plan_weighting(options, inputs, reference, statistics, asks_for_fractions, feedback)
    are_densities = weighting.area_unit is not None
    values, values_for = aligned_values(inputs, reference, options, statistics, are_densities, feedback)
    labels = [AlignedRaster(source, reference, options.align, feedback) for source in inputs.groupers]
    groupers = plan_groupers(labels, titles, options)
    input_files = inputs.files.union(*(layer.files for layer in layers))
    # A task holds the groupers and the weights at once. If no cells are read at all, the tiles fit the reference.
    held = [*inputs.groupers, inputs.weights] if inputs.weights else inputs.groupers
    if not held and not inputs.values:
        held = inputs.all
    batched = [raster.source for raster in _largest([values, *values_for.values()]).rasters]
    aligned = [*values.rasters, *labels, weighting.raster]
    plan = ZonalPlan(
        grid=reference.grid,
        resampled_to=reference.name if any(raster.is_resampled for raster in aligned if raster) else "",
        measures=Measures(reference.grid, options.measure, feedback),
        values=values,
        values_for=values_for,
        band_titles=tuple(titles_of_bands(inputs.values)),
        groupers=groupers,
        group_layer=group_layer,
        zones=zones,
        weighting=weighting,
        statistics=statistics,
        layout=plan_layout(options, values, titles, feedback),
        tiling=Tiling.choose(reference.grid, options.tile_size, stored_rasters(held), stored_rasters(batched)),
        threads=thread_count(options.threads),
        checkpoint=checkpoint_folder(options.checkpoint, input_files),
        destination=_destination(options, input_files, zones),
        input_files=tuple(sorted(input_files)),
        warnings=tuple(feedback.warnings),
    )
    if plan.destination:
        check_output(
            plan.destination, zones, groupers, titles[len(groupers) :], plan.band_titles, statistics, plan.layout
        )
    return plan


def _largest(stacks: list[BandStack]) -> BandStack:
    """The one that takes the most memory. Resampled bands are float64."""
    return max(stacks, key=lambda stack: bytes_per_cell(stack.bands))


def _statistics(options: Options) -> tuple[Statistic, ...]:
    wanted = [STATISTICS[name] for name in options.statistics]
    wanted += [percentile(rank) for rank in number_list("PERCENTILES", options.percentiles, 0, 100)]
    if STATISTICS["circular_mean"] in wanted and options.period != "none":
        raise TerraburnError(
            "PERIOD would take 350 and 10 degrees for numbers that are far apart, so it does not go with "
            "circular_mean. Summarise the sine and the cosine as formulas instead, or clear PERIOD."
        )
    each_once = {statistic.name: statistic for statistic in wanted}
    return tuple(each_once.values())


def _destination(options: Options, input_files: Iterable[str], zones: ZonesPlan | None) -> TableDestination | None:
    if options.output is None:
        return None
    return table_destination("OUTPUT", options.output, input_files, spatial=bool(zones and zones.keeps_geometry))
