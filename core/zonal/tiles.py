"""The work on one tile: group its cells, then summarise or tally the values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.geometry import locally_owned
from ..engine.groups import Groups, kinds_for, summarise
from ..io.band import either
from ..io.grid import Window
from ..io.source import Source
from ..kernels import coverage, keys, polygons, summaries, tally
from ..kernels.runs import ID, split, whole_rows
from ..kernels.shapes import Shapes
from .request import Request

Tile = tuple[int, Any]  # Its index, and the zones' shapes there if there are zones.


class _Grouped(NamedTuple):
    runs: np.ndarray
    weights: np.ndarray
    keys: list[np.ndarray]  # An entry per id.
    values: list[np.ndarray]  # A raster per band.


class TileWork:
    """Picklable. Value bands are known by their number across all value rasters."""

    def __init__(self, request: Request) -> None:
        self.tiling, self.values, self.groupers = request.tiling, request.values, request.groupers
        self.cell_rule = request.cell_rule if request.zones else None
        self.cell_areas = request.earth.areas()
        self.kinds = kinds_for([str(statistic) for statistic in request.statistics.values()])
        self.bands = [(source, place) for source in self.values for place in range(len(source.raster.bands))]

    def summarise(self, tile: Tile | None) -> Groups:
        """Without a tile, the empty table."""
        window = self.tiling.window(tile[0] if tile else 0)
        runs, weights, labels, values = (
            self._group(window, tile[1], self.values) if tile else self._nothing(self.values)
        )
        count = len(labels[0])
        cells, area = summaries.coverage(runs, weights, self.cell_areas(window), count)
        found = {("cells", "sum"): cells, ("area", "sum"): area}
        for number, raster in enumerate(values):
            found |= summarise(str(number), self.kinds, runs, weights, raster, count)
        return Groups(labels, found)

    def tally(self, band: int, all_keys: np.ndarray, ranges: tally.Ranges, tile: Tile) -> tally.Tally:
        source, place = self.bands[band]
        runs, _, labels, values = self._group(self.tiling.window(tile[0]), tile[1], [source])
        return tally.tally(runs, keys.find_rows(all_keys, labels), values[place], ranges)

    def _group(self, window: Window, shapes: Shapes, sources: Sequence[Source]) -> _Grouped:
        runs, weights, zones = self._zone_runs(window, shapes)
        if not len(runs):
            return self._nothing(sources)
        values, valueless = _read_values(sources, window)
        if valueless is not None and valueless.all():
            return self._nothing(sources)
        rasters, left_out = [], [valueless]
        for grouper in self.groupers:
            own, dropped = grouper.classify(grouper.source.read(window)[0])
            rasters += own
            left_out.append(dropped)
        dropped = either(left_out)
        runs, starts = split(runs, rasters, np.ones(window.shape, bool) if dropped is None else ~dropped)

        columns = [keys.gather(raster.ravel(), starts) for raster in rasters]
        if zones is not None:
            pieces_of = np.ascontiguousarray(runs[:, ID])
            columns.insert(0, keys.gather(zones, pieces_of))
            weights = keys.gather(weights, pieces_of) if len(weights) else weights
        runs[:, ID], firsts = keys.number(keys.pack(columns))
        return _Grouped(runs, weights, [keys.gather(column, firsts) for column in columns], values)

    def _zone_runs(self, window: Window, shapes: Shapes) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Runs whose ids index the weights, if there are any, and the zones."""
        if self.cell_rule is None:
            return whole_rows(window.shape), summaries.UNWEIGHTED, None
        shapes, zones = locally_owned(shapes)
        box = window.top, window.left, window.height, window.width
        if self.cell_rule == "center":
            runs, weights = polygons.centres(shapes, box), summaries.UNWEIGHTED
        else:
            runs, weights = coverage.fractions(shapes, box)
        zone_of_run = zones.astype(np.int32)[runs[:, ID]]
        runs[:, ID] = np.arange(len(runs))
        return runs, weights if self.cell_rule == "fraction" else summaries.UNWEIGHTED, zone_of_run

    def _nothing(self, sources: Sequence[Source]) -> _Grouped:
        labels = [np.empty(0, np.int32)] if self.cell_rule else []
        labels += [column for grouper in self.groupers for column in grouper.no_keys()]
        values = [np.empty((0, 0), np.float32) for source in sources for _ in source.raster.bands]
        return _Grouped(np.empty((0, 4), np.int32), summaries.UNWEIGHTED, labels, values)


def _read_values(sources: Sequence[Source], window: Window) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each band's values, and the cells where none has one."""
    read = [(band, cells) for source in sources for band, cells in zip(source.raster.bands, source.read(window))]
    missing = [cells.missing for _, cells in read if cells.missing is not None]
    valueless = np.logical_and.reduce(missing) if read and len(missing) == len(read) else None
    return [band.values(cells) for band, cells in read], valueless
