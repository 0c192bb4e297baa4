"""What flow is routed over: the DEM as if it were filled, or given directions, and the weights of the cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..depressions.fill import Filler, Ground, with_edge_levels
from ..depressions.outlets import Sinks
from ..engine.intermediate import IntermediateRaster
from ..engine.tiling import Tile
from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import cell_metres
from ..kernels.flow.directions import MISSING, NEIGHBOURS, OUTLET
from ..rasters.align import AlignedRaster
from ..rasters.band import Cells
from ..rasters.nodata import FillCounts, added_counts, fill_counts, spelled, warn_of_fill_values
from ..spill import Spilled, SpillFolder, storable
from .plan import FlowPlan

CODES = np.array([*(1 << way for way in range(NEIGHBOURS)), 0, 255], np.uint8)  # Of DIRECTION, by way.
_UNDEFINED = 247  # The nodata of MERIT Hydro and HydroSHEDS. In signed bytes that is -9.
_UNKNOWN = 255  # As a way.
_LEAST_SEA_SQUARE_METRES = 1e6
_MOST_BELOW_THE_SEA = 0.01  # As a share of its cells. A coast has a few, from noise.


class Surface(NamedTuple):
    """Both rasters are in the tiles in which the DEM is read."""

    cells: IntermediateRaster  # Filled heights with minus infinity where they are missing, or else the given ways.
    weights: IntermediateRaster | None
    highest_weight: float
    has_sea: bool  # Whether its wide waters at the height 0 are outlets.


def read_surface(plan: FlowPlan, sinks: Sinks, folder: SpillFolder, run: DemRun, share: float) -> Surface:
    tiling, feedback = plan.tiling, run.feedback
    filler = Filler(plan.dem, tiling, plan.holes_drain)
    ground_at = (lambda _: Ground(None, [])) if plan.is_d8 else _surveyed(filler, sinks, run, share / 2)

    def new_raster(dtype: np.dtype) -> IntermediateRaster:
        return IntermediateRaster(tiling, dtype, folder, run.scratch_name)

    feedback.phase("Reading the directions" if plan.is_d8 else "Filling the depressions", share / (2 - share))
    cells = new_raster(np.dtype(np.uint8) if plan.is_d8 else plan.dem.bands[0].value_type)
    weights = new_raster(plan.weights.band.value_type) if plan.weights else None
    task = _Reader(filler, plan.is_d8, plan.weights, cells, weights)
    tiles = list(run.runner.map(task, tiling.all_tiles(ground_at)))
    _refuse_what_is_no_dem(tiles, plan)
    has_sea = plan.finds_sea and _has_sea(tiles, plan, feedback)
    cells.tiles.update(enumerate(tile.cells for tile in tiles))
    fill_values = {plan.dem.name: added_counts(tile.fill_values for tile in tiles)}
    if not plan.weights or not weights:
        warn_of_fill_values(fill_values, feedback)
        return Surface(cells, None, 1.0, has_sea)

    name, read = plan.weights.source.name, [tile.weights for tile in tiles if tile.weights]
    warn_of_fill_values({name: added_counts(tile.fill_values for tile in read)} | fill_values, feedback)
    if missing := sum(tile.missing for tile in read):
        feedback.warn(f"WEIGHTS '{name}' has no value for {missing:,} cell(s), which add nothing to ACCUMULATION.")
    weights.tiles.update(enumerate(tile.cells for tile in read))
    return Surface(cells, weights, max(tile.highest for tile in read), has_sea)


def _surveyed(filler: Filler, sinks: Sinks, run: DemRun, share: float) -> Callable[[int], Ground]:
    """What gives each tile all that it needs to fill itself."""
    sinks_of = sinks.by_tile(filler.tiling, 0, run.feedback)
    return with_edge_levels(filler, lambda at: Ground(sinks_of.get(at), []), run, share)


def _refuse_what_is_no_dem(tiles: Sequence[SurfaceTile], plan: FlowPlan) -> None:
    if not any(any(tile.counts) for tile in tiles):
        raise TerraburnError(f"Every cell of '{plan.dem.name}' is missing. Check its nodata value, and BAND.")
    has_only_codes = all(tile.codes is not None for tile in tiles)
    if has_only_codes and {code for tile in tiles for code in tile.codes or ()} >= set(CODES[:NEIGHBOURS].tolist()):
        raise TerraburnError(
            f"'{plan.dem.name}' holds nothing but the codes 1, 2, 4 and so on to 128, so it seems to have flow "
            "directions and no heights. Turn on D8, or give the DEM."
        )


def _has_sea(tiles: Sequence[SurfaceTile], plan: FlowPlan, feedback: Feedback) -> bool:
    """SRTM and the Copernicus DEM store the sea as 0. But where land goes on below that, a 0 is a height like any."""
    below, at_zero, above = np.sum([tile.counts for tile in tiles], axis=0)
    is_large = at_zero * cell_metres(plan.dem.grid).prod() >= _LEAST_SEA_SQUARE_METRES
    if not (is_large and above and below <= _MOST_BELOW_THE_SEA * at_zero):
        return False
    feedback.warn(
        f"{at_zero:,} cell(s) of '{plan.dem.name}' are level at 0, which is taken for the sea, so streams end where "
        "they come to open water. To route the flow across it, turn on KEEP_FILL_VALUES."
    )
    return True


@storable
class TileWeights(NamedTuple):
    cells: Spilled  # With 0 for none.
    highest: float
    missing: int  # Of the cells that the DEM has.
    fill_values: FillCounts


@storable
class SurfaceTile(NamedTuple):
    cells: Spilled
    counts: list[int]  # Of the cells below 0, at 0 and above it.
    codes: list[int] | None  # The heights that occur, if all could be directions.
    fill_values: FillCounts
    weights: TileWeights | None


@dataclass(frozen=True)
class _Reader:
    filler: Filler
    is_d8: bool
    weights: AlignedRaster | None
    kept_cells: IntermediateRaster
    kept_weights: IntermediateRaster | None

    def __call__(self, tile: Tile[Ground]) -> SurfaceTile:
        dem, window = self.filler.dem, self.filler.tiling.window(tile.index)
        (given,) = dem.read(window, [0])
        values = dem.bands[0].values(given)
        cells = self._ways(window, values) if self.is_d8 else self.filler.filled(window, values, tile.payload)
        is_present = cells != (MISSING if self.is_d8 else -np.inf)
        weights = self._weights(window, is_present)
        counts = [int(np.count_nonzero(is_present & side)) for side in (cells < 0, cells == 0, cells > 0)]
        codes = None if self.is_d8 else _codes_among(values)
        return SurfaceTile(self.kept_cells.put(cells), counts, codes, _fill_values(given), weights)

    def _ways(self, window: Window, codes: np.ndarray) -> np.ndarray:
        """Signed bytes have -128 for 128. Where 247 is the nodata, 255 and -1 are the floor of a closed depression."""
        dem = self.filler.dem
        ways_by_code = np.full(2**9, _UNKNOWN, np.uint8)  # A negative code counts from its end.
        ways_by_code[CODES] = range(len(CODES))
        ways_by_code[[-128, -1, _UNDEFINED, _UNDEFINED - 256]] = NEIGHBOURS - 1, OUTLET, MISSING, MISSING
        band = dem.bands[0]
        if {band.nodata_tag, *(low for low, _ in band.also_missing)} & {_UNDEFINED, _UNDEFINED - 256}:
            ways_by_code[255] = OUTLET
        is_missing = np.isnan(codes)
        whole = np.where(is_missing, _UNDEFINED, codes).clip(-256, 256).astype(np.int16)
        ways = ways_by_code.take(whole)
        if len(unknown := np.flatnonzero((ways == _UNKNOWN) | ((whole != codes) & ~is_missing))):
            raise TerraburnError(
                f"'{dem.name}' has {spelled(codes.take(unknown[0]))} at {self._place(window, unknown[0])}, which is no "
                "direction. The codes are 1 for east, 2, 4 and so on clockwise to 128, and 0 for an outlet. If it "
                "marks missing cells, give it as NODATA. If the raster holds heights, turn D8 off."
            )
        return ways

    def _weights(self, window: Window, is_present: np.ndarray) -> TileWeights | None:
        if self.weights is None or self.kept_weights is None:
            return None
        given = self.weights.read_band(window)
        values = self.weights.band.values(given)
        is_missing = np.isnan(values)
        weights = np.where(is_present & ~is_missing, values, 0)
        if len(wrong := np.flatnonzero((weights < 0) | np.isinf(weights))):
            raise TerraburnError(
                f"WEIGHTS '{self.weights.source.name}' has {spelled(weights.take(wrong[0]))} at "
                f"{self._place(window, wrong[0])}, but a weight must be a number from 0 up. If that value marks "
                "missing cells, make it the raster's nodata value. Otherwise set such cells to 0."
            )
        missing = int(np.count_nonzero(is_present & is_missing))
        return TileWeights(self.kept_weights.put(weights), float(weights.max()), missing, _fill_values(given))

    def _place(self, window: Window, index: int) -> str:
        grid = self.filler.dem.grid
        return grid.place_in_words(int(window.cells_at(index, grid.width)))


def _codes_among(values: np.ndarray) -> list[int] | None:
    for some in (values[len(values) // 2], values):  # One row rules out nearly every DEM.
        distinct = np.unique(some[~np.isnan(some)])
        if not np.isin(distinct, [*CODES, _UNDEFINED]).all():
            return None
    return distinct.astype(int).tolist()


def _fill_values(cells: Cells) -> FillCounts:
    return {} if cells.fills is None else fill_counts(cells.fills)
