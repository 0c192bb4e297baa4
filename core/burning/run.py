"""A burn from start to end: survey the regions, measure the shared ones, paint, and publish."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain

import numpy as np

from ..earth.grid import Window
from ..engine import groups
from ..engine.runner import Runner, fold, start_runner
from ..writing import readback
from ..writing.geotiff import GeoTiffWriter
from ..writing.overlay import Overlay
from ..writing.staging import Stage, staged
from .levels import shared_statistics
from .painter import Painted, Painter
from .regions import Survey
from .request import Request
from .summary import BurnSummary


class _Totals:
    def __init__(self, shared_count: int) -> None:
        self.burned_cells = self.regions = self.unsampled = 0
        self.shared_with_cells = np.zeros(shared_count, bool)
        self.overlay_tiles: list[Window] = []

    def add(self, tile: Painted) -> None:
        self.burned_cells += tile.burned_cells
        self.regions += tile.inner_regions
        self.unsampled += tile.inner_unsampled
        self.shared_with_cells[tile.shared_regions] = True
        self.overlay_tiles += [tile.window] if tile.in_overlay else []


def run(request: Request, make_survey: Callable[[Runner], Survey]) -> BurnSummary:
    feedback, tiling = request.feedback, request.tiling
    with staged(request.destinations) as stages, ExitStack() as cleanup:
        folders = [str(stages[0].scratch)]
        runner = cleanup.enter_context(
            start_runner(request.threads, request.scheduler, request.rasters, folders, feedback)
        )
        writer, overlay = None, None
        if request.format.driver == "GTiff" and runner.is_local:
            writer = GeoTiffWriter(request.format, stages[0], (tiling.height, tiling.width), runner.threads, feedback)
            cleanup.callback(writer.abandon)
        else:
            overlay = Overlay(request.format, stages[0])

        survey = make_survey(runner)
        statistics = shared_statistics(request, survey, runner)
        painter = Painter(request, survey.finder, statistics, overlay)
        tiles = survey.tiles
        if painter.needs_all_tiles:
            payloads = dict(tiles)
            tiles = [(index, payloads.get(index)) for index in range(len(tiling))]
        converts = overlay is not None and not overlay.is_final
        last_share = 0.7 if len(stages) > 1 else 0.95  # Of the raster's last phase: a report may follow.
        feedback.phase("Burning", 0.4 if converts else last_share)
        totals = _Totals(survey.shared_count)
        reports = _collect(runner.map(painter, tiles), writer, totals)
        first = next(reports, None)
        measured = None if first is None else fold(chain([first], reports), groups.merge)

        if writer:
            writer.finish()
        if overlay:
            overlay.finish(totals.overlay_tiles)
        if overlay and converts:
            _convert(request, overlay, stages[0], runner, last_share)
        counts = _account(request, survey, totals, statistics)
        table = survey.report(measured) if request.reports else None
        if table is not None and len(stages) > 1:
            table._write(stages[1], feedback)
        feedback.finish()
    return BurnSummary(stages[0].name, totals.burned_cells, *counts, table, feedback.warnings)


def _collect(tiles: Iterator[Painted], writer: GeoTiffWriter | None, totals: _Totals) -> Iterator[groups.Groups]:
    """Write and count each tile as it arrives, and pass its part of the report on."""
    for tile in tiles:
        if writer and tile.arrays:
            writer.write(tile.window, *tile.arrays)
        totals.add(tile)
        if tile.report is not None:
            yield tile.report


def _convert(request: Request, overlay: Overlay, stage: Stage, runner: Runner, share: float) -> None:
    feedback, form = request.feedback, request.format
    is_checked = form.driver not in readback.FAITHFUL_DRIVERS
    feedback.phase(f"Writing the {form.driver} file", 0.6 if is_checked else share)
    warnings = runner.call(partial(overlay.convert, runner.threads))
    if is_checked and stage.path.exists():  # Publishing reports a missing file.
        feedback.phase(f"Checking the {form.driver} file", share)
        warnings += runner.call(partial(readback.check, overlay.path, stage.path, bool(form.options)))
    for warning in warnings:
        feedback.warn(f"{stage.path.name}: {warning}")


def _account(
    request: Request, survey: Survey, totals: _Totals, statistics: np.ndarray
) -> tuple[int | None, int | None]:
    unsampled = totals.unsampled
    if request.rule.method == "statistic":
        unsampled += int(np.isnan(statistics[totals.shared_with_cells]).sum())
    if unsampled:
        where = (
            "on their shore"
            if request.rule.shoreline
            else "under them (for voids, try SAMPLE 'shoreline' with FILL_VOIDS)"
        )
        request.feedback.warn(f"{unsampled:,} region(s) were left untouched because the DEM has no value {where}.")
    return survey.account(totals.regions + int(totals.shared_with_cells.sum()), unsampled)
