"""The areas of a surface: their polygons, the DEM along their outlines, and the level of their water."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..dem.sampling import heights_at, heights_of
from ..engine.tiling import LazySequence
from ..errors import TerraburnError, some_of
from ..features.dxf import with_areas
from ..features.placing import Placer, Widths, near_owners, shapes_of
from ..features.source import Features, FeatureSource
from ..geo.grid import Window
from ..kernels.geometry import polygons
from ..kernels.geometry.lines import FROM_VERTEX, SEGMENT_OWNER, TO_VERTEX, segments
from ..kernels.geometry.segments import cut, lengths_of
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes, Z, of_lengths
from ..kernels.runs import ID, ROW, START, counting_up, grown, holds, places_by, single_cells, union, without

REACH_METRES = 10_000  # What lies further from the DEM may be left out.


class Layer(NamedTuple):
    """The features of an input, for messages."""

    name: str
    features: Features

    def named(self, indexes: np.ndarray | list[int]) -> str:
        """Some of them, to stand in a sentence."""
        distinct = np.unique(indexes).tolist()
        numbers = some_of(LazySequence(distinct, self.features.named))
        return f"feature{'s' * (len(distinct) > 1)} {numbers} of '{self.name}'"


def read_layer(source: FeatureSource, fields: list[str], run: DemRun, share: float) -> Layer:
    run.feedback.phase(f"Reading '{source.title}'", share)
    features = run.read(source, fields)
    return Layer(source.name, features)


def placed(shapes: Shapes, layer: Layer, run: DemRun) -> Shapes:
    """In cells. What lies beside the DEM is kept, since a triangle may reach from there onto it."""
    reach = Widths(np.full(len(layer.features.geometries), float(REACH_METRES)), run.plan.measures.rough_lengths())
    if not len(shapes.paths):
        return shapes
    return Placer(layer.features, layer.name, run.plan.dem.grid, run.feedback, reach).place(shapes).shapes


@dataclass
class Areas:
    """Each is owned by the index of its feature."""

    rings: Shapes  # Those of the areas that are near the DEM.
    count: int
    layer: Layer | None  # None if they were drawn round the survey.

    def named(self, indexes: np.ndarray | list[int]) -> str:
        return self.layer.named(indexes) if self.layer else "the survey"

    def shore_quartiles(self, run: DemRun) -> np.ndarray:
        """For each, a row with the three quartiles of the cells that touch it and lie in no area, or NaN."""
        window = run.plan.dem.grid.window
        runs = union(polygons.centres(self.rings, window), window.shape)
        shores = single_cells(without(grown(runs, window.shape, 1), runs))
        owners = shores[:, ID].copy()
        runs[:, ID] = shores[:, ID] = 0
        is_land = ~holds(union(runs, window.shape), shores, window.shape)
        run.feedback.phase("Measuring the shores", 0.1)
        heights = heights_of(shores[is_land][:, [START, ROW]].astype(np.int64), run.plan, run.runner)
        is_known = np.isfinite(heights)
        heights, quartiles = heights[is_known], np.full((self.count, 3), np.nan)
        for area, places in places_by(owners[is_land][is_known]).items():
            quartiles[area] = np.percentile(heights[places], [25, 50, 75])
        return quartiles

    def outlines(self, run: DemRun) -> Shapes:
        """The rings with a vertex at least in each cell's length on the DEM, and its height there as Z, or NaN."""
        paths = self.rings.paths.copy()
        paths[:, PART], paths[:, OWNER] = OPEN, np.arange(len(paths))
        edges = segments(Shapes(self.rings.points, paths))
        pieces, origins = _in_steps(self.rings.points[edges[:, [FROM_VERTEX, TO_VERTEX]]], run.plan.dem.grid.window)
        counts = np.bincount(edges[origins, SEGMENT_OWNER], minlength=len(paths))
        stops = np.cumsum(counts)
        points = np.insert(pieces[:, 0], stops, pieces[stops - 1, 1], axis=0)
        run.feedback.phase("Measuring the outlines", 0.1)
        points = np.insert(points, Z, heights_at(points, run), axis=1)
        return of_lengths(points, counts + 1, self.rings.paths[:, OWNER], self.rings.paths[:, PART])


def read_areas(source: FeatureSource, run: DemRun) -> Areas:
    layer = read_layer(source, [], run, 0.03)
    shapes = shapes_of(with_areas(layer.features, None, layer.name, run.feedback), with_z=False)
    if len(lines := shapes.paths[shapes.paths[:, PART] == OPEN, OWNER]):
        raise TerraburnError(
            f"AREA takes polygons, but there are lines or points in {layer.named(lines)}. Join a river's banks into "
            "one line, and convert that with Lines to polygons."
        )
    count = len(layer.features.geometries)
    rings = placed(shapes, layer, run)
    rings = rings.of_owners(near_owners(rings, run.plan.dem.grid, count))
    if not len(rings.paths):
        raise TerraburnError(
            f"AREA: no polygon of '{layer.name}' lies on the DEM. Check the extent and the CRS of both."
        )
    return Areas(rings, count, layer)


def _in_steps(edges: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """As `cut`, into pieces of at most a cell's length, where the edges lie in a window (Liang and Barsky, 1984)."""
    near = window.grown(1)
    sides = np.array([(near.left, near.top), (near.right, near.bottom)])
    with np.errstate(divide="ignore", invalid="ignore"):
        to_sides = (sides - edges[:, :1]) / np.diff(edges, axis=1)
    enters = np.fmax.reduce(to_sides.min(axis=1), axis=1, initial=0).clip(0, 1)
    leaves = np.fmin.reduce(to_sides.max(axis=1), axis=1, initial=1).clip(enters, 1)
    steps = np.ceil((leaves - enters) * lengths_of(edges)).astype(np.int64)
    counts = steps + (steps > 0)
    indexes = np.arange(len(edges)).repeat(counts)
    return cut(edges, indexes, enters[indexes] + (leaves - enters)[indexes] * counting_up(counts) / steps[indexes])
