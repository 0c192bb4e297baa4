"""Opening the rasters of a zonal run, and the parameters that call them by name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import by_name, switch
from ..rasters.aligned import AlignedRaster
from ..rasters.opening import is_raster, open_raster
from ..rasters.source import RasterSource
from ..tables.columns import distinct_names
from .grouper import Grouper
from .options import ZonalOptions


@dataclass(frozen=True)
class Inputs:
    """The rasters, each on its own grid. They keep no file open."""

    values: list[RasterSource]
    groupers: list[RasterSource]
    weights: RasterSource | None
    reference: RasterSource  # REFERENCE, or else the first value raster, or else the first grouper.

    @property
    def all(self) -> list[RasterSource]:
        weights = [self.weights] if self.weights else []
        return [self.reference, *self.values, *self.groupers, *weights]


def open_inputs(options: ZonalOptions, feedback: Feedback) -> Inputs:
    with ExitStack() as cleanup:
        values = _open_all(options.values, cleanup, band=None)
        groupers = _open_all(options.groupers, cleanup, band=1)
        weights = None if options.weights is None else cleanup.enter_context(closing(open_raster(options.weights, 1)))
        grids = _open_all(options.reference, cleanup, band=1) + values + groupers
    if not grids:
        raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")
    return Inputs(values, groupers, weights, grids[0])


def _open_all(given: object, cleanup: ExitStack, band: int | None) -> list[RasterSource]:
    """From no raster, one, or several. Without a `band`, all are opened."""
    if given is None:
        return []
    several = given if isinstance(given, Iterable) and not is_raster(given) else [given]
    return [cleanup.enter_context(closing(open_raster(one, band))) for one in several]


def plan_groupers(rasters: Sequence[AlignedRaster], options: ZonalOptions) -> tuple[Grouper, ...]:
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
