"""What the public functions share: some parameters, and that each checks its arguments into a *plan* and runs that.

Planning opens the inputs, but reads no cell, changes no file and needs no numba, so a dialog can do it to check its
parameters. A plan is frozen and picklable. It keeps no file open, and holds neither the feedback nor the cluster.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, TypeVar

from .. import parameters as declare
from ..errors import TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback, Progress, QuietFeedback, stopping_with
from ..installation import require_numba
from ..rasters.source import RasterSource, log_diagnostics, why_unplaced
from .tiling import MAX_TILE_SIZE

Result = TypeVar("Result")
_FEW_FILES = 16

ALIGN = declare.Switch(
    "Resample rasters that are on another grid",
    "Rasters whose cells line up are always accepted, whatever their extents. With this, any other grid or CRS is "
    "resampled as it is read; without it, that is an error. A mask or a raster to group by takes the nearest cell. "
    "Zonal statistics work on the finest grid, and keep the totals of their value rasters.",
)
KEEP_FILL_VALUES = declare.Switch(
    "Take values like -9999 as numbers",
    "By default, -9999, -32767, -32768, -99999, -999999 and all beyond ±1e20 count as missing among heights, values, "
    "weights and groupers with bins, even if the file does not declare them as its nodata.",
    is_advanced=True,
)
MEASURE = declare.Choice(
    "Measure areas and widths on",
    "<b>ground</b>: the ellipsoid. <b>map</b>: the plane of the raster's CRS. <b>auto</b>: the plane, unless it is off "
    "by more than 1% somewhere on the raster, as Web Mercator is. Latitude and longitude are always measured on the "
    "ground.",
    "auto",
    is_advanced=True,
    choices={
        "auto": "Automatic: the map, unless it distorts",
        "ground": "Ground: the ellipsoid",
        "map": "Map: the plane of the CRS",
    },
)
TILE_SIZE = declare.WholeNumber(
    "Tile size in cells",
    "Cells per side. If not set, tiles fit the inputs' blocks. It changes speed and memory, not the result.",
    is_advanced=True,
    low=1,
    high=MAX_TILE_SIZE,
)
THREADS = declare.WholeNumber(
    "Threads",
    "If not set, the Processing setting in QGIS, and else one for each core. It changes no result.",
    is_advanced=True,
    low=1,
    high=1024,
)
SCHEDULER = declare.Text(
    "Dask scheduler",
    "The address (tcp://host:8786) or scheduler file of a Dask cluster. If empty, this computer does the work.",
    is_advanced=True,
)
CHECKPOINT = declare.Folder(
    "Checkpoint folder",
    "A folder that keeps the finished work of a long run. If the run is cancelled or crashes, start it again with the "
    "same parameters, and it goes on from there. Success removes what it put there.",
    is_advanced=True,
)


def run_job(
    options: declare.Options,
    progress: Progress | Feedback | None,
    make_plan: Callable[[declare.Options, Feedback], Any],
    run: Callable[[Any, object, Feedback], Result],
) -> Result:
    """The body of a public function. A plan has `sources`, which are its rasters, and `warnings`."""
    feedback = Feedback.of(progress)
    with stopping_with(feedback):
        plan = make_plan(options, feedback)
        log_diagnostics(plan.sources, feedback)
        for warning in plan.warnings:
            feedback.warn(warning)
        feedback.phase("Starting", 0.01)
        require_numba()
        return run(plan, options.scheduler, feedback)


def planning(host: Feedback | None) -> Feedback:
    """Keeps the warnings for the plan. If it opens more than a few files, the host can follow and cancel that."""
    steps = count(1)

    def report(fraction: float, _: str) -> None:
        step = next(steps)
        if host and step == _FEW_FILES:
            host.phase("Opening the rasters", 0.01)
        elif host and step > _FEW_FILES:
            host.advance(fraction)

    feedback = QuietFeedback(report)
    feedback.phase("", 1)
    return feedback


def refuse_unplaced(rasters: Sequence[RasterSource], layers: Iterable[FeatureSource | None] = ()) -> None:
    """Beside an input that has a CRS, a raster's columns and rows would be taken for coordinates in that."""
    causes = [why_unplaced(raster) for raster in rasters]
    if not any(causes):
        return
    placed = [raster.name for raster, cause in zip(rasters, causes) if raster.grid.crs and not cause]
    placed += [layer.name for layer in layers if layer and (extent := layer.extent()) and extent.grid.crs]
    if placed:
        raster, cause = next(pair for pair in zip(rasters, causes) if pair[1])
        raise TerraburnError(f"'{raster.name}' cannot be placed beside '{placed[0]}', which has a CRS, since {cause}.")
