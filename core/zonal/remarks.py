"""Telling the user of cells that a zonal run left out."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ..feedback import Feedback
from ..kernels.summaries import occurring
from ..rasters.aligned import AlignedRaster
from .plan import ZonalPlan
from .result import ZonalResult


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
    _tell_of_gaps(text, [grouper.raster for grouper in lacking], feedback)


def tell_of_weightless(plan: ZonalPlan, count: int, feedback: Feedback) -> None:
    raster = plan.weighting.raster
    if raster and count:
        text = f"{count:,} cell(s) with a value have no weight in '{raster.source.name}', so no statistic counts them."
        _tell_of_gaps(text, [raster], feedback)


def tell_of_zones(result: ZonalResult, feedback: Feedback) -> None:
    """Of those that the rasters do not hold whole, and of those without cells."""
    zones = result.zones
    if not zones or not zones.count:
        return
    is_empty = ~occurring(result.zone_of_group, zones.count)
    if is_empty.all() and zones.reach_beyond.all():
        feedback.warn("No zone has a cell. Check that the zones lie on the rasters, and their CRS.")
        return
    if beyond := int(zones.reach_beyond.sum()):
        feedback.warn(
            f"{beyond:,} zone(s) of {zones.count:,} reach beyond the rasters, and their rows tell only of the part on "
            f"the rasters. {(zones.reach_beyond & is_empty).sum():,} of them have no cell."
        )
    empty = int((is_empty & ~zones.reach_beyond).sum())
    text = f"{empty:,} zone(s) of {zones.count:,} have no cell"
    if empty and result.labels:  # It is usual that a class is absent from some zones.
        feedback.note(f"{text} with a label that is kept. They keep their rows, with 0 cells.")
    elif empty:
        feedback.warn(
            f"{text}: they have no geometry, or are too small for CELL_RULE 'center'. They keep their rows, with 0 "
            "cells."
        )


def _tell_of_gaps(text: str, rasters: list[AlignedRaster], feedback: Feedback) -> None:
    """A raster's own nodata is usually meant to leave cells out. Where it merely ends, it is not."""
    if all(raster.spans_the_grid() for raster in rasters):
        feedback.note(text)
    else:
        feedback.warn(text)
