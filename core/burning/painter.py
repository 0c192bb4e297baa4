"""The last pass: one tile of the DEM, with its regions rewritten."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..earth.grid import Window
from ..engine.groups import Groups
from ..errors import TerraburnError
from ..kernels import paint
from ..kernels.runs import ID
from ..rasters.band import Cells, buffer_type
from ..writing.overlay import Overlay
from .levels import tile_levels
from .regions import Finder, Tile, TileRegions
from .report import measure
from .request import Request


@dataclass
class Painted:
    window: Window
    burned_cells: int = 0
    inner_regions: int = 0  # Those that no other tile shares.
    inner_unsampled: int = 0
    shared_regions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    report: Groups | None = None
    # Stored cells, masked cells and changed cells, unless the task wrote them to an overlay itself.
    arrays: tuple[np.ndarray, np.ndarray | None, np.ndarray | None] | None = None
    in_overlay: bool = False


class Painter:
    """Picklable."""

    def __init__(
        self, request: Request, finder: Finder, shared_statistics: np.ndarray, overlay: Overlay | None
    ) -> None:
        self.rule, self.tiling, self.format, self.dem = request.rule, request.tiling, request.format, request.dem
        self.finder, self.shared_statistics, self.overlay = finder, shared_statistics, overlay
        self.cell_areas = request.earth.areas() if request.reports else None
        self.needs_all_tiles = overlay is None or overlay.needs_all_tiles
        band, dtype = self.dem.bands[0], self.format.dtype
        storage = {2: paint.FLOAT16, 4: paint.FLOAT32, 8: paint.FLOAT64}[dtype.itemsize] if dtype.kind == "f" else 0
        direction = {"lower": -1, "always": 0, "raise": 1}[self.rule.apply]
        relative = self.rule.method == "relative"
        self.brush = paint.Brush(relative, direction, self.rule.fill_voids, band.scale, band.offset, storage)
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        # As a float, the largest 64-bit integer would round up and out of its type.
        highest = float(limits.max) if float(limits.max) <= limits.max else float(np.nextafter(float(limits.max), 0))
        self.limits = float(limits.min), highest, np.nan if self.format.nodata is None else float(self.format.nodata)

    def __call__(self, tile: Tile) -> Painted:
        index, payload = tile
        window = self.tiling.window(index)
        regions = None if payload is None else self.finder.find(window, payload, shared_only=False)
        regions = regions if regions is not None and len(regions.runs) else None
        if not self.needs_all_tiles:
            if regions is None:
                return Painted(window)
            window = regions.crop(window)
        result = Painted(window)
        # Read even if its blocks will be copied as they are, so that a corrupt one is noticed.
        (cells,) = self.dem.read(window)
        stored, masked, written = self._converted(cells), cells.masked, None
        if regions is not None:
            written = np.zeros(window.shape, bool)
            self._burn(regions, self.dem.bands[0].values(cells), stored, written, result)
            masked = None if masked is None else masked & ~written
        if self.overlay is None:
            result.arrays = stored, masked, written
        elif result.burned_cells or self.needs_all_tiles:
            self.overlay.write(window, stored, masked)
            result.in_overlay = True
        return result

    def _burn(
        self, regions: TileRegions, values: np.ndarray, stored: np.ndarray, written: np.ndarray, result: Painted
    ) -> None:
        runs, levels = regions.runs, tile_levels(self.rule, regions, values, self.shared_statistics)
        has_cells = np.ones(len(regions), bool)
        if self.finder.regions_overlap:
            has_cells = np.bincount(runs[:, ID], minlength=len(regions)) > 0
        inner = has_cells & (regions.shared < 0)
        result.inner_regions = int(np.count_nonzero(inner))
        result.inner_unsampled = int(np.count_nonzero(inner & np.isnan(levels)))
        result.shared_regions = regions.shared[has_cells & ~inner]

        if self.finder.regions_overlap:
            # A level for each run, and the winners first: a written cell keeps what it has.
            levels = levels[runs[:, ID]] + (0 if regions.heights is None else regions.heights)
            runs = runs.copy()
            runs[:, ID] = np.arange(len(runs))
        if self.cell_areas:  # Before painting, since `values` may be `stored` itself.
            areas = self.cell_areas(result.window)
            result.report = measure(regions, runs, levels, values, areas, self.brush, result.window, self.dem.grid)
        if self.finder.regions_overlap:
            runs = runs.take(np.argsort(-levels if self.rule.apply == "raise" else levels), axis=0)
        result.burned_cells, misfit = paint.paint(runs, levels, values, self.brush, self.limits, stored, written)
        if not np.isnan(misfit):
            raise self._misfit_error(misfit)

    def _converted(self, cells: Cells) -> np.ndarray:
        band, dtype, nodata = self.dem.bands[0], self.format.dtype, self.format.nodata
        with np.errstate(over="ignore"):
            stored = cells.stored.astype(buffer_type(dtype), copy=False)
        if np.can_cast(band.dtype, dtype):
            return stored
        lost = (np.isinf(stored) & np.isfinite(cells.stored)) | (stored == self.limits[2])
        misfits = cells.stored[lost if cells.missing is None else lost & ~cells.missing]
        if len(misfits):
            raise TerraburnError(f"The DEM's value {misfits[0]} does not survive DATA_TYPE {dtype}. Choose float64.")
        stored[lost] = np.nan if nodata is None else nodata
        return stored

    def _misfit_error(self, stored: float) -> TerraburnError:
        value = stored * self.brush.scale + self.brush.offset
        if stored == self.limits[2]:
            return TerraburnError(
                f"A burned cell would become {value:g}, which is the DEM's nodata value. Change the burn a little "
                "(a float DATA_TYPE allows fractions), or give the DEM another nodata value."
            )
        wider = "float64" if self.format.dtype == np.float32 else "float32"
        return TerraburnError(
            f"A burned cell would become {value:g}, which does not fit the type {self.format.dtype}. "
            f"Set DATA_TYPE to {wider}."
        )
