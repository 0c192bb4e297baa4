"""Telling the user of cells that a zonal run left out, or took as numbers although they hardly are."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from ..engine.strays import spelled
from ..feedback import Feedback
from ..rasters.aligned import AlignedRaster
from .plan import ZonalPlan


def tell_of_unlabelled(plan: ZonalPlan, counts: np.ndarray, unread: Collection[str], feedback: Feedback) -> None:
    """`counts` has an entry per grouper. `unread` are the titles of those for whose gaps tiles were skipped."""
    lacking = [grouper for grouper, count in zip(plan.groupers, counts) if count or grouper.title in unread]
    if not lacking:
        return
    titles = " or ".join(f"'{grouper.title}'" for grouper in lacking)
    cells = "cell(s) with a value" if len(plan.values) else "cell(s)"
    text = f"{counts.sum():,} {cells} were left out because {titles} has no label there."
    if unread:
        text += " So were any in the wide areas where it has no data at all, which were not read."
    text += " KEEP_MISSING keeps them, with a NULL label."
    _tell_of_gaps(text, [grouper.raster for grouper in lacking], plan, feedback)


def tell_of_weightless(plan: ZonalPlan, count: int, feedback: Feedback) -> None:
    raster = plan.weighting.raster
    if raster and count:
        text = f"{count:,} cell(s) with a value have no weight in '{raster.source.name}', so no statistic counts them."
        _tell_of_gaps(text, [raster], plan, feedback)


def warn_of_strays(plan: ZonalPlan, strays: Mapping[int, float], feedback: Feedback) -> None:
    """`strays` has a value for some of the bands. Each raster is named once."""
    names = [raster.source.name for raster in plan.values.rasters for _ in raster.source.bands]
    for name, stray in {names[band]: strays[band] for band in sorted(strays)}.items():
        feedback.warn(
            f"'{name}' has cells of {spelled(stray)}, which it does not declare missing, so they count as values. "
            "If they are missing, make that the raster's nodata value, or an additional one of the layer."
        )


def _tell_of_gaps(text: str, rasters: list[AlignedRaster], plan: ZonalPlan, feedback: Feedback) -> None:
    """A raster's own nodata is usually meant to leave cells out. Where it merely ends, or was resampled, it is not."""
    if all(raster.has_own_cells_in(plan.grid.window) for raster in rasters):
        feedback.note(text)
    else:
        feedback.warn(text)
