"""A zonal run from start to end: find the tiles, summarise them, rank values if asked, and build the table."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..earth.grid import Window
from ..engine import groups
from ..engine.geometry import within
from ..engine.order import order_statistics
from ..engine.runner import Runner, start_runner
from ..kernels import keys, tally
from ..table import Table
from ..writing.staging import staged
from .request import Request
from .result import make_table
from .tiles import Tile, TileWork
from .zones import read_zones


def run(request: Request) -> Table:
    feedback, work = request.feedback, TileWork(request)
    rasters = [source.raster for source in (*request.values, *(grouper.source for grouper in request.groupers))]
    with staged([request.destination] if request.destination else []) as stages:
        with start_runner(request.threads, request.scheduler, rasters, [], feedback) as runner:
            zones, shapes = None, None
            if request.zones:
                zones, shapes = read_zones(request.zones, request.zone_fields, request.reference.grid, feedback)
            feedback.phase("Looking for tiles with data", 0.02)
            tiles = request.tiling.search(shapes or True, partial(_narrow, request), feedback)
            ranks = bool(work.bands) and "cells" in work.kinds
            feedback.phase("Summarising", 0.35 if ranks else 0.5 if stages else 0.9)
            found = runner.reduce(work.summarise, groups.merge, tiles) if tiles else work.summarise(None)
            statistics = [_statistics(request, work, runner, tiles, found, band) for band in range(len(work.bands))]
        table = make_table(request, zones, found, statistics)
        del found, statistics
        for stage in stages:
            table._write(stage, feedback)
        feedback.finish()
    return table


def _narrow(request: Request, window: Window, parent: Any) -> Any:
    """The shapes that matter to a window, or True without zones; None if no cell there can take part."""
    if request.values and all(source.is_empty(window) for source in request.values):
        return None
    if any(not grouper.keeps_missing and grouper.source.is_empty(window) for grouper in request.groupers):
        return None
    return within(window, parent) if request.zones else parent


def _statistics(
    request: Request, work: TileWork, runner: Runner, tiles: list[Tile], found: groups.Groups, band: int
) -> dict[str, np.ndarray]:
    """One value band's columns by suffix."""
    ordered = [statistic for statistic in request.statistics.values() if groups.needs_order(str(statistic))]
    results = {}
    if ordered:
        all_keys = keys.comparable_rows(found.keys)

        def scan(ranges: tally.Ranges, limit: int) -> tally.Tally:
            request.feedback.phase("Ranking values", 0.6 / (len(work.bands) - band))
            return runner.reduce(partial(work.tally, band, all_keys, ranges), partial(tally.merge, limit), tiles)

        results = dict(zip(ordered, order_statistics(found.summaries, str(band), ordered, scan)))
    return {
        suffix: results[statistic] if statistic in results else groups.statistic_of(found.summaries, str(band), suffix)
        for suffix, statistic in request.statistics.items()
    }
