"""A survey: its points and lines on the DEM, and which of its values cannot be meant."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..dem.placeholders import AGREEMENT, HIGHEST, placeholders_for
from ..dem.run import DemRun
from ..dem.sampling import heights_at
from ..dem.z_unit import depths_per_z, heights_per_z, likely_metres_per_height
from ..errors import TerraburnError
from ..features.placing import shapes_of
from ..features.source import FeatureSource
from ..features.values import fields_of
from ..feedback import Feedback
from ..geo.crs import period
from ..kernels.geometry.lines import FROM_VERTEX, SEGMENT_OWNER, TO_VERTEX, segments
from ..kernels.geometry.segments import cut, lengths_of
from ..kernels.geometry.shapes import FIRST, OPEN, OWNER, STOP, Shapes, X, Z, of_lengths
from .areas import Layer, placed, read_layer
from .plan import SurfacePlan

_LEAN = 1e-3  # By this share of the next segment, an upright step in a line is made to lean.
# A 0 is no height if it lies further from the DEM than so many metres, plus so many times the furthest other height.
_ZERO_METRES, _ZERO_FACTOR = 10, 3
_COMPARED_HEIGHTS = 1000


class Survey(NamedTuple):
    segments: np.ndarray  # With Z. A sounding is a segment from itself to itself.
    features: np.ndarray  # The index of each one's feature.

    @property
    def is_line(self) -> np.ndarray:
        return lengths_of(self.segments) > 0

    def where(self, index: np.ndarray) -> Survey:
        return Survey(self.segments[index], self.features[index])

    def cut(self, indexes: np.ndarray, shares: np.ndarray) -> Survey:
        pieces, origins = cut(self.segments, indexes, shares)
        return Survey(pieces, self.features[origins])

    def plus(self, other: Survey) -> Survey:
        return Survey(*map(np.concatenate, zip(self, other)))


def read_survey(source: FeatureSource, plan: SurfacePlan, run: DemRun) -> tuple[Survey, Layer]:
    """In cells, with its heights or depths in the DEM's unit."""
    feedback = run.feedback
    layer = read_layer(source, fields_of([plan.z_field] if plan.z_field else []), run, 0.2)
    shapes = shapes_of(layer.features, with_z=True)
    if not len(shapes.paths):
        raise TerraburnError(f"SURVEY: '{layer.name}' has no points or lines. Check the layer and its filter.")
    per_z = 1.0
    if plan.z_field:
        shapes.points[:, Z] = shapes.per_vertex(plan.z_field.of(layer.features)[shapes.paths[:, OWNER]])
    elif plan.has_depths:
        per_z = depths_per_z(layer.features.crs, layer.name, plan.z_unit, plan.dem)
    else:
        per_z = heights_per_z(layer.features.crs, layer.name, plan.z_unit, plan.dem, feedback)
    shapes = placed(_without_placeholders(shapes, layer, plan, feedback), layer, run)
    _refuse_misplaced(shapes, layer, plan)
    shapes.points[:, Z] *= per_z
    if plan.has_depths:
        depths = shapes.points[:, Z]
        depths *= sign_of_depths(int((depths > 0).sum()), int((depths < 0).sum()), layer.name, feedback)
    else:
        _refuse_false_zeros(shapes, layer, plan, run)
    _lean_steps(shapes)
    pieces = segments(shapes)
    return Survey(shapes.points[pieces[:, [FROM_VERTEX, TO_VERTEX]]], pieces[:, SEGMENT_OWNER].copy()), layer


def sign_of_depths(positive_count: int, negative_count: int, name: str, feedback: Feedback) -> int:
    """What makes them count downwards. Many surveys write a depth of 5 as -5."""
    if negative_count <= positive_count:
        return 1
    feedback.warn(f"Most depths of '{name}' are negative, so those are taken to lie below the water.")
    return -1


def _without_placeholders(shapes: Shapes, layer: Layer, plan: SurfacePlan, feedback: Feedback) -> Shapes:
    """All paths as lines. Each goes straight past its vertices that have no value."""
    z = shapes.points[:, Z]
    placeholders = [value for value in placeholders_for(plan.dem.bands[0]) if value] if plan.fills_are_missing else []
    has_value = (np.abs(z) <= HIGHEST) & ~np.isin(z, placeholders)
    if not has_value.any():
        raise TerraburnError(
            f"'{layer.name}' has no heights in {f'the field {plan.z_field.field!r}' if plan.z_field else 'its Z'}. "
            "Set Z_FIELD to the field that holds them."
        )
    if not has_value.all():
        owners = shapes.per_vertex(shapes.paths[:, OWNER])[~has_value]
        example = z[~has_value][0]
        feedback.warn(
            f"{len(owners):,} point(s) are left out, because their value is missing or a placeholder, such as "
            f"{'NULL' if np.isnan(example) else f'{example:g}'}. They are in {layer.named(owners)}."
        )
    counts = np.add.reduceat(has_value, shapes.paths[:, FIRST], dtype=np.int64)
    return of_lengths(shapes.points[has_value], counts[counts > 0], shapes.paths[counts > 0, OWNER], OPEN)


def _refuse_misplaced(shapes: Shapes, layer: Layer, plan: SurfacePlan) -> None:
    grid = plan.dem.grid
    if not len(shapes.paths):
        raise TerraburnError(f"'{layer.name}' lies far from the DEM. Check the extent and the CRS of both.")
    turn = period(grid.crs)
    if turn and not plan.area and np.ptp(shapes.points[:, X]) * abs(grid.transform[1]) > turn / 2:
        raise TerraburnError(
            f"On this DEM, '{layer.name}' reaches over half the way round the Earth, as it does if it lies across the "
            "DEM's edge at 180°. Give AREA, or burn each side on its own."
        )


def _refuse_false_zeros(shapes: Shapes, layer: Layer, plan: SurfacePlan, run: DemRun) -> None:
    """A 0 is also the sea, so it counts if it fits the DEM about as well as the other heights do."""
    z = shapes.points[:, Z]
    zeros, others = np.flatnonzero(z == 0), np.flatnonzero(z)
    if not len(zeros):
        return
    compared = others[:: len(others) // _COMPARED_HEIGHTS + 1]
    run.feedback.phase("Checking the heights", 0.05)
    terrain = heights_at(shapes.points[np.concatenate([zeros, compared])], run)
    allowed = AGREEMENT
    if len(others):
        terrain[np.isnan(terrain)] = np.median(z[compared])
        furthest = np.abs(terrain[len(zeros) :] - z[compared]).max()
        allowed = _ZERO_METRES / likely_metres_per_height(plan.z_unit, plan.dem) + _ZERO_FACTOR * furthest
    false_zeros = zeros[np.abs(terrain[: len(zeros)]) > allowed]
    if len(false_zeros):
        owners = shapes.per_vertex(shapes.paths[:, OWNER])[false_zeros]
        raise TerraburnError(
            f"There is a height of 0 in {layer.named(owners)}. That is far from the terrain there, as when a feature "
            "was drawn in 2D. Correct it, or set Z_FIELD. If 0 is meant, write it as 0.001. If it is a depth, set "
            "VALUES to 'depths'."
        )


def _lean_steps(shapes: Shapes) -> None:
    """A surface has one height in each place, so the top and the foot of a wall are moved apart. Changes `shapes`."""
    points = shapes.points
    is_last = np.zeros(len(points), bool)
    is_last[shapes.paths[:, STOP] - 1] = True
    moves = np.diff(points, axis=0, append=points[-1:]) * ~is_last[:, None]  # To the next vertex of the same path.
    steps = np.flatnonzero(~moves[:, :Z].any(axis=1) & (moves[:, Z] != 0))
    points[steps, :Z] -= _LEAN * moves[steps - 1, :Z]
    points[steps + 1, :Z] += _LEAN * moves[steps + 1, :Z]
