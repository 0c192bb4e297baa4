"""What a zonal run will do, checked before any work."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from .. import choices
from ..earth.grid import Grid
from ..earth.measures import Earth
from ..engine.runner import thread_count
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource, find_field
from ..feedback import Feedback, QuietFeedback
from ..jobs import Options
from ..parsing import by_name, choice, names, number_list, switch
from ..rasters.aligned import AlignedRaster
from ..rasters.opening import is_raster, open_raster
from ..rasters.source import RasterSource
from ..rasters.stack import BandStack
from ..rasters.tiling import Tiling
from ..statistics import STATISTICS, Statistic, percentile
from ..tables.columns import distinct_names
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table, table_destination
from .grouper import Grouper
from .layout import outline


@dataclass(frozen=True)
class ZonalOptions(Options):
    values: object
    groupers: object
    zones: object
    zone_fields: object
    cell_rule: object
    statistics: object
    percentiles: object
    group_values: object
    bins: object
    keep_missing: object
    align: object
    reference: object
    output: object


@dataclass(frozen=True)
class ZonesPlan:
    source: FeatureSource
    fields: tuple[str, ...]  # Features that share these form one zone. Without any, each feature is one.
    cell_rule: str


@dataclass(frozen=True)
class ZonalPlan:
    grid: Grid
    earth: Earth
    tiling: Tiling
    values: BandStack
    groupers: tuple[Grouper, ...]
    zones: ZonesPlan | None
    statistics: tuple[Statistic, ...]
    destination: TableDestination | None
    input_files: tuple[str, ...]
    threads: int
    warnings: tuple[str, ...]

    @property
    def sources(self) -> list[RasterSource]:
        """The rasters whose cells are read."""
        rasters = [*self.values.rasters, *(grouper.raster for grouper in self.groupers)]
        return [raster.source for raster in rasters]


def plan_zonal_statistics(options: ZonalOptions) -> ZonalPlan:
    feedback = QuietFeedback()
    cell_rule = choice("CELL_RULE", options.cell_rule, choices.ZONAL_CELL_RULES)
    statistics = _statistics(options)
    zones = _zones(options, cell_rule)
    with ExitStack() as cleanup:
        value_sources = _open_all(options.values, cleanup, band=None)
        label_sources = _open_all(options.groupers, cleanup, band=1)
        if not label_sources and zones is None:
            raise TerraburnError("There is nothing to group by. Give GROUPERS, ZONES or both.")
        sources = _open_all(options.reference, cleanup, band=1) + value_sources + label_sources
    if not sources:
        raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")

    reference = sources[0]  # REFERENCE, or else the first value raster, or else the first grouper.
    values = [AlignedRaster(source, reference, options.align, feedback) for source in value_sources]
    labels = [AlignedRaster(source, reference, options.align, feedback) for source in label_sources]
    if STATISTICS["sum"] in statistics:
        _warn_of_resampled_sums(values, feedback)
    input_files = {path for source in sources for path in source.files}
    input_files.update(zones.source.files if zones else ())
    # A task holds all groupers at once. If no cells are read at all, the tiles are fitted to the reference.
    held = label_sources if value_sources or label_sources else [reference]
    plan = ZonalPlan(
        grid=reference.grid,
        earth=Earth(reference.grid, options.measure, feedback),
        values=BandStack(values),
        groupers=_groupers(labels, options),
        zones=zones,
        statistics=statistics,
        tiling=Tiling.choose(reference.grid, options.tile_size, held, batched=value_sources),
        threads=thread_count(options.threads),
        destination=_destination(options, input_files),
        input_files=tuple(sorted(input_files)),
        warnings=tuple(feedback.warnings),
    )
    if plan.destination:
        _check_output(plan, plan.destination)
    return plan


def _check_output(plan: ZonalPlan, destination: TableDestination) -> None:
    zone_fields: Sequence[str] = ()
    if plan.zones:
        zone_fields = plan.zones.fields or plan.zones.source.attributes or ["zone"]
    with ExitStack() as cleanup:
        for grouper in plan.groupers:  # They are opened again, for the names of their classes.
            cleanup.callback(grouper.raster.source.close)
        check_table(destination, outline(zone_fields, plan.groupers, plan.values, plan.statistics))


def _statistics(options: ZonalOptions) -> tuple[Statistic, ...]:
    wanted = [STATISTICS[choice("STATISTICS", name, STATISTICS)] for name in names(options.statistics)]
    wanted += [percentile(rank) for rank in number_list("PERCENTILES", options.percentiles, 0, 100)]
    each_once = {statistic.name: statistic for statistic in wanted}
    return tuple(each_once.values())


def _zones(options: ZonalOptions, cell_rule: str) -> ZonesPlan | None:
    given_fields = names(options.zone_fields)
    if options.zones is None:
        if given_fields:
            raise TerraburnError("ZONE_FIELDS needs ZONES. Choose a polygon layer, or clear the fields.")
        return None
    source = open_features(options.zones)
    fields = [find_field(source, "ZONE_FIELDS", name) for name in given_fields]
    return ZonesPlan(source, tuple(dict.fromkeys(fields)), cell_rule)


def _open_all(given: object, cleanup: ExitStack, band: int | None) -> list[RasterSource]:
    """From no raster, one, or several. Without a `band`, all are opened."""
    if given is None:
        return []
    several = given if isinstance(given, Iterable) and not is_raster(given) else [given]
    return [cleanup.enter_context(closing(open_raster(one, band))) for one in several]


def _warn_of_resampled_sums(values: Sequence[AlignedRaster], feedback: Feedback) -> None:
    for raster in values:
        if raster.is_resampled:
            feedback.warn(
                f"'{raster.source.name}' is resampled, which repeats or drops cells, so its sums are not totals "
                "of the original. Make it the REFERENCE to keep them."
            )


def _groupers(rasters: Sequence[AlignedRaster], options: ZonalOptions) -> tuple[Grouper, ...]:
    keep_missing = switch("KEEP_MISSING", options.keep_missing)
    titles = distinct_names(raster.source.name for raster in rasters)
    filters = _by_grouper("GROUP_VALUES", options.group_values, titles)
    bins = _by_grouper("BINS", options.bins, titles)
    return tuple(
        Grouper(title, raster, filters.get(title.lower()), bins.get(title.lower()), keep_missing)
        for title, raster in zip(titles, rasters)
    )


def _by_grouper(parameter: str, given: object, titles: list[str]) -> dict[str, object]:
    """The entries of a parameter like `year=1-22;#2=1,2`, by the grouper's title in lower case."""
    by_place = {f"#{place}": title.lower() for place, title in enumerate(titles, 1)}
    by_title = {title.lower(): title.lower() for title in titles}
    entries = {}
    for name, entry in by_name(parameter, given).items():
        title = (by_place | by_title).get(str(name).lower())
        if title is None:
            known = ", ".join(titles) or "none"
            raise TerraburnError(f"{parameter} names '{name}', which is not a grouper. The groupers are: {known}.")
        if title in entries:
            raise TerraburnError(f"{parameter} names '{title}' twice. Put its numbers in one list.")
        entries[title] = entry
    return entries


def _destination(options: ZonalOptions, input_files: Iterable[str]) -> TableDestination | None:
    if options.output is None:
        return None
    return table_destination("OUTPUT", options.output, input_files, spatial=False)
