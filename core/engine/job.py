"""What the public functions share. Each gathers its *options*, has them checked into a *plan*, and runs the plan.

Planning opens the inputs, but reads no cell, changes no file and needs no numba, so a dialog can do it to check its
parameters. A plan is frozen and picklable. It keeps no file open, and holds neither the feedback nor the cluster.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count

from ..errors import TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback, Progress, QuietFeedback
from ..installation import require_numba
from ..rasters.source import RasterSource, show_remarks, why_unplaced

_FEW_FILES = 16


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


def start(warnings: Iterable[str], sources: Iterable[RasterSource], progress: Progress | Feedback | None) -> Feedback:
    """Begin to run a plan, by showing its warnings. Only after this may the kernels be imported."""
    feedback = Feedback.of(progress)
    show_remarks(sources, feedback)
    for warning in warnings:
        feedback.warn(warning)
    feedback.phase("Starting", 0.01)
    require_numba()
    return feedback
