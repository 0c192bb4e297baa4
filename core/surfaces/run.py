"""Burning a surface from start to end."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from ..dem.edit import BurnSummary, DemEdit, edit_dem
from ..dem.paint import check_rounding
from ..dem.z_unit import likely_metres_per_height
from ..engine.tiling import LazyTiles, Tile
from ..errors import TerraburnError
from ..features.placing import within
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.geometry.shapes import MARGIN, OWNER, Shapes
from ..kernels.geometry.triangles import reaching
from ..rasters.nodata import added_counts, warn_of_fill_values
from .areas import Areas, read_areas
from .paint import EDGE_STEP, SurfacePainter, TileSurface, counted_in_steps
from .plan import SurfacePlan
from .survey import sign_of_depths
from .triangulate import Triangles, Triangulator

UNEVEN_METRES = 1  # Between the quartiles of a shore.
STEEPEST_BED = 0.5  # How much a bed may well fall, for each metre from its shore.
SUSPECT_METRES = 10  # A surface whose edge is further from the DEM may be in another datum or unit.


def run(plan: SurfacePlan, scheduler: object, feedback: Feedback) -> BurnSummary:
    return edit_dem(_burn, plan, scheduler, feedback)


def _burn(plan: SurfacePlan, edit: DemEdit) -> BurnSummary:
    feedback = edit.feedback
    for note in plan.raster.notes if plan.raster else ():
        feedback.note(note)
    areas = read_areas(plan.area, edit) if plan.area else None
    triangulator = Triangulator(plan.survey, plan, edit) if plan.survey else None
    bases = _water_levels(areas, plan, edit) if areas and plan.has_depths else np.zeros(areas.count if areas else 1)
    bases -= plan.offset
    sign = -1 if plan.has_depths else 1
    triangles = triangulator.triangles(areas, sign, bases) if triangulator else None
    del triangulator
    tiles = _tiles(plan, triangles.areas if triangles else areas, triangles, feedback)
    painter = SurfacePainter(
        tiling=plan.tiling,
        tile_painter=edit.tile_painter(relative=False, apply=plan.apply, fill_voids=plan.fill_voids),
        raster=plan.raster,
        sign=sign,
        bases=bases,
        is_clipped=triangles.is_clipped if triangles else True,
        blend=plan.blend,
        halo=plan.halo,
        lengths=plan.measures.lengths(feedback) if plan.blend else plan.measures.rough_lengths(),
        is_rounded=plan.format.band.dtype.kind != "f",
    )
    if plan.raster and plan.has_depths:
        feedback.phase("Checking the depths", 0.2)
        counts = np.sum([(0, 0), *edit.runner.map(painter.count_signs, tiles)], axis=0)
        painter = replace(painter, sign=-sign_of_depths(counts[0], counts[1], plan.raster.name, feedback))

    has_surface = np.zeros(len(bases), bool)
    differences: Counter[float] = Counter()
    fill_values = []
    halo = plan.halo if plan.raster else 0
    for tile in edit.paint(painter, tiles.indexes, lambda index: tiles.item_at(index).payload, 0.95, halo=halo):
        check_rounding(np.array([tile.roughest]), plan.format, feedback)
        has_surface[tile.areas] = True
        differences.update(tile.edge_differences)
        fill_values.append(tile.fill_values)
    if plan.raster:
        warn_of_fill_values({plan.raster.name: added_counts(fill_values)}, feedback)
    metres_inside = 0.0
    if triangles and triangles.edge_gaps is not None:
        differences = Counter(counted_in_steps(triangles.edge_gaps[:, 0]))
        metres_inside = float(np.median(triangles.edge_gaps[:, 1])) if differences else 0.0
    _tell_of_edge(differences, metres_inside, plan, feedback)
    _tell_of_unchanged(has_surface, areas, triangles, bases, edit)
    return edit.summary(areas.count if areas else None, int((~has_surface).sum()) if areas else None, None)


def _water_levels(areas: Areas, plan: SurfacePlan, edit: DemEdit) -> np.ndarray:
    lower, levels, upper = areas.shore_quartiles(edit).T.copy()
    dry = [area for area in np.unique(areas.rings.paths[:, OWNER]).tolist() if np.isnan(levels[area])]
    if dry:
        problem = f"The DEM has no height on the shore of {areas.named(dry)}, so the level of the water is not known."
        cure = "Draw the area out to where the DEM begins, and no further."
        if np.isnan(levels).all():
            raise TerraburnError(f"{problem} {cure}")
        edit.feedback.warn(f"{problem} Nothing changes there. {cure}")
    if plan.centerline:
        edit.feedback.note("Along CENTERLINE, the water level is the median of the DEM on the banks nearby.")
        return levels
    spreads = (upper - lower) * likely_metres_per_height(plan.z_unit, plan.dem)
    if len(uneven := np.flatnonzero(spreads > UNEVEN_METRES)):
        edit.feedback.warn(
            f"The shore of {areas.named(uneven)} is far from level: half of it lies outside {lower[uneven[0]]:.6g} to "
            f"{upper[uneven[0]]:.6g}. Depths count from its median. If it is a river, give a survey with a CENTERLINE."
        )
    low, high = np.nanmin(levels), np.nanmax(levels)
    edit.feedback.note(f"The water level is {low:.6g}{f' to {high:.6g}' if high > low else ''}.")
    return levels


def _tiles(
    plan: SurfacePlan, areas: Areas | None, triangles: Triangles | None, feedback: Feedback
) -> LazyTiles[Tile[TileSurface]]:
    """Those that may change."""
    vertices, corners, owners = triangles[2:5] if triangles else (np.empty((0, 3)), np.empty((0, 3), int), np.empty(0))
    rings = areas.rings if areas else None
    if rings:
        rings.paths[:, MARGIN] = plan.halo + 1

    def narrow(window: Window, parent: tuple[Shapes | None, np.ndarray]) -> tuple[Shapes | None, np.ndarray] | None:
        own_rings = parent[0] and within(window, parent[0])
        if (rings and not own_rings) or (plan.raster and not plan.raster.may_cover(window)):
            return None
        own = reaching(vertices, corners, parent[1], window.grown(1)) if triangles else parent[1]
        return (own_rings, own) if len(own) or plan.raster else None

    feedback.phase("Finding the tiles of the surface", 0.05)
    everything = rings, np.arange(len(corners), dtype=np.int32)
    found = {tile.index: tile.payload for tile in plan.tiling.search(everything, narrow, feedback)}

    def tile_at(index: int) -> Tile[TileSurface]:
        own_rings, own = found[index]
        return Tile(index, TileSurface(own_rings, vertices.take(corners.take(own, axis=0), axis=0), owners[own]))

    return LazyTiles(plan.tiling, list(found), tile_at)


def _tell_of_edge(counts: Counter[float], metres_inside: float, plan: SurfacePlan, feedback: Feedback) -> None:
    if not counts:
        return
    steps = np.array(sorted(counts))
    totals = np.cumsum([counts[step] for step in steps])
    median = EDGE_STEP * steps[np.searchsorted(totals, [totals[-1] // 2 + 1, (totals[-1] + 1) // 2])].mean()
    fact = (
        f"Along its edge, the {'survey' if plan.survey else 'surface'} lies a median of {abs(median):.2f} "
        f"{'below' if median < 0 else 'above'} the DEM."
    )
    if metres_inside >= 1:
        fact += f" Those points lie about {metres_inside:,.0f} m inside the outline."
    metres = abs(median) * likely_metres_per_height(plan.z_unit, plan.dem)
    if metres > SUSPECT_METRES + STEEPEST_BED * metres_inside and not plan.has_depths:
        feedback.warn(f"{fact} Check that both have the same datum and unit, and that VALUES and OFFSET are right.")
    else:
        feedback.note(fact)


def _tell_of_unchanged(
    has_surface: np.ndarray,
    areas: Areas | None,
    triangles: Triangles | None,
    bases: np.ndarray,
    edit: DemEdit,
) -> None:
    warn = edit.feedback.warn
    if areas:
        # The user has been told of those without a water level or a survey.
        tried = np.unique(triangles.owners if triangles else areas.rings.paths[:, OWNER])
        if len(empty := tried[~has_surface[tried] & ~np.isnan(bases[tried])]):
            warn(f"The surface covers no cell of the DEM in {areas.named(empty)}, so nothing changes there.")
    if not has_surface.any():
        warn("The surface covers no cell, so the output is a copy of the DEM. Check the extent and the CRS of both.")
    elif not edit.totals.changed_cells:
        warn(
            "The burn changed no cell. Check APPLY and FILL_VOIDS, and that the DEM does not have this surface already."
        )
