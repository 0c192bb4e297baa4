"""From a survey to the triangles of all its areas, with what the user must be told of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..burning.topology import joined_lines
from ..dem.run import DemRun
from ..errors import TerraburnError
from ..features.placing import shapes_of
from ..features.source import FeatureSource
from ..kernels.geometry.segments import SegmentIndex
from ..kernels.geometry.shapes import OWNER, Shapes, Z, of_lengths
from ..kernels.runs import places_by
from ..parallel import in_parallel
from .areas import Areas, Layer, placed, read_layer
from .centerline import Centerlines, Streamlines
from .plan import SurfacePlan
from .survey import Survey, read_survey
from .tin import TOUCH, Outline, Plane, Tin, tin_of


class Triangles(NamedTuple):
    """Of all areas, in cells."""

    areas: Areas  # Without any, the survey's hull.
    is_clipped: bool  # False for a hull.
    vertices: np.ndarray
    corners: np.ndarray  # Rows of three indexes of vertices.
    owners: np.ndarray  # The area of each triangle, in rising order.
    # Where the survey comes nearest to the outlines, rows of its height above the DEM and its distance in metres.
    edge_gaps: np.ndarray | None


class _AreaSurface(NamedTuple):
    plane: Plane
    tin: Tin | None
    edge_gaps: np.ndarray
    streamlines: Streamlines | None
    lacks_outline: bool  # Whether the DEM gives it no height at all.


class Triangulator:
    """Making one reads the survey and the centre lines."""

    def __init__(self, source: FeatureSource, plan: SurfacePlan, run: DemRun) -> None:
        self._plan, self._run = plan, run
        self._survey, self._layer = read_survey(source, plan, run)
        self._centerlines = self._read_centerlines(plan.centerline) if plan.centerline else []
        self._metric = plan.measures.rough_lengths().overview()

    def triangles(self, areas: Areas | None, sign: int, bases: np.ndarray) -> Triangles:
        """A value times `sign`, plus the base of its area, is a height. Areas whose base is NaN are left out."""
        if areas is None and not self._centerlines:
            return self._within_hull(bases[0])
        areas = areas or self._band()
        outlines = areas.outlines(self._run)
        self._run.feedback.phase("Triangulating the survey", 0.7)
        index = SegmentIndex(self._survey.segments) if areas.count > 1 else None
        rings_of = {
            area: [outlines.path(path) for path in paths]
            for area, paths in places_by(outlines.paths[:, OWNER]).items()
            if not np.isnan(bases[area])
        }
        found = in_parallel(lambda area: self._within(rings_of[area], index, sign, bases[area]), list(rings_of))
        surfaces = {area: surface for area, surface in zip(rings_of, found) if surface}
        if not surfaces:
            raise TerraburnError(
                f"Nothing of '{self._layer.name}' lies in an AREA. Check the extent and the CRS of both."
            )
        if empty := [area for area in rings_of if area not in surfaces]:
            self._run.feedback.warn(f"No point of the survey lies in {areas.named(empty)}, so nothing changes there.")
        self._tell_of(surfaces, areas)
        return _joined(surfaces, areas, is_clipped=True)

    def _read_centerlines(self, source: FeatureSource) -> list[np.ndarray]:
        layer: Layer = read_layer(source, [], self._run, 0.02)
        paths = joined_lines(placed(shapes_of(layer.features, with_z=False), layer, self._run))
        if not paths:
            raise TerraburnError(f"CENTERLINE: '{layer.name}' has no line near the DEM. Give lines along the river.")
        return paths

    def _in_plane(self) -> tuple[Plane, Survey]:
        """The whole survey."""
        plane = Plane(self._metric, self._survey.segments[len(self._survey.segments) // 2, 0])
        return plane, self._survey._replace(segments=plane.from_cells(self._survey.segments))

    def _within_hull(self, base: float) -> Triangles:
        self._run.feedback.phase("Triangulating the survey", 0.7)
        plane, survey = self._in_plane()
        survey.segments[..., Z] += base
        tin = tin_of(survey)
        if tin is None:
            raise TerraburnError(
                f"The points of {self._layer.named(survey.features)} are too few to span a surface, or all lie on one "
                "line. Add more, or give an AREA, whose outline then counts too."
            )
        hull = plane.to_cells(tin.vertices[tin.hull, :Z])
        areas = Areas(of_lengths(hull, np.array([len(hull)]), np.array([0]), 0), 1, None)
        surfaces = {0: _AreaSurface(plane, tin, np.empty(0), None, lacks_outline=False)}
        self._tell_of(surfaces, areas)
        return _joined(surfaces, areas, is_clipped=False)

    def _band(self) -> Areas:
        plane, survey = self._in_plane()
        band = Centerlines([plane.from_cells(path) for path in self._centerlines]).band_along(survey)
        if not len(band.paths):
            raise TerraburnError(
                f"Fewer than two lines of '{self._layer.name}' cross the same CENTERLINE, so the river's width is not "
                "known. Give the river between its banks as AREA."
            )
        return Areas(Shapes(plane.to_cells(band.points), band.paths), 1, None)

    def _within(
        self, rings: list[np.ndarray], index: SegmentIndex | None, sign: int, base: float
    ) -> _AreaSurface | None:
        """None if the area has no survey."""
        points = np.concatenate(rings)
        low, high = points[:, :Z].min(axis=0) - TOUCH, points[:, :Z].max(axis=0) + TOUCH
        near = self._survey.where(index.around(low, high)) if index else self._survey
        plane = Plane(self._metric, (low + high) / 2)
        outline = Outline([plane.from_cells(ring) for ring in rings])
        survey = outline.own_part_of(near._replace(segments=plane.from_cells(near.segments)))
        if not len(survey.segments):
            return None
        paths = [
            path for path in self._centerlines if (path.max(axis=0) > low).all() and (path.min(axis=0) < high).all()
        ]
        rivers = Centerlines(list(map(plane.from_cells, paths))) if paths else None
        bases = np.full(survey.segments.shape[:2], base)
        if rivers and self._plan.has_depths:
            levels = rivers.water_levels(survey.segments.reshape(-1, 3), outline).reshape(bases.shape)
            bases = np.where(np.isnan(levels), base, levels - self._plan.offset)
        survey.segments[..., Z] = bases + sign * survey.segments[..., Z]
        streamlines = rivers.streamlines(survey, outline, bool(self._plan.area)) if rivers else None
        if streamlines:
            survey = survey.plus(streamlines.links)
        edge, gaps = outline.joined_to(survey)
        tin = tin_of((survey.plus(streamlines.lines) if streamlines else survey).plus(edge))
        return _AreaSurface(plane, tin, gaps * [1, plane.metres], streamlines, lacks_outline=not len(edge.segments))

    def _tell_of(self, surfaces: dict[int, _AreaSurface], areas: Areas) -> None:
        warn, layer = self._run.feedback.warn, self._layer
        if bare := [area for area, one in surfaces.items() if one.lacks_outline]:
            warn(
                f"The DEM has no height on the outline of {areas.named(bare)}, so the surface ends at the outermost "
                "points of the survey there. Draw the area out to where the DEM begins."
            )
        conflicts = [(one.tin.conflict, one.plane) for one in surfaces.values() if one.tin and one.tin.conflict]
        if conflicts:
            worst, plane = max(conflicts, key=lambda pair: pair[0].spread)
            warn(
                f"In {sum(conflict.places for conflict, _ in conflicts):,} place(s), points coincide or lines cross at "
                f"different heights, and their mean counts. They differ most, by {worst.spread:.3g}, in "
                f"{layer.named(worst.features)} at {self._place_in_words(worst.place, plane)}."
            )
        rivers = {area: one.streamlines for area, one in surfaces.items() if one.streamlines}
        if self._centerlines and not rivers:
            warn("CENTERLINE does nothing, since none runs between the banks of an area that has a survey.")
        for area, streamlines in rivers.items():
            if len(streamlines.missing):
                warn(
                    f"No CENTERLINE crosses {layer.named(streamlines.missing)}, so the deepest line passes by there. "
                    "Draw it through all cross sections."
                )
            if not len(streamlines.lines.segments):
                warn(f"CENTERLINE does nothing in {areas.named([area])}, which has fewer than two cross sections.")
            elif streamlines.unreached:
                place = self._place_in_words(streamlines.unreached[0], surfaces[area].plane)
                warn(
                    f"The river gets no bed from its sections in {len(streamlines.unreached)} stretch(es) of "
                    f"{areas.named([area])}, such as at {place}, and may be dammed there. Every channel needs a centre "
                    "line without gaps, and a section at each of its ends within the same area."
                )

    def _place_in_words(self, point: np.ndarray, plane: Plane) -> str:
        return "({:.10g}, {:.10g})".format(*self._plan.dem.grid.to_map(*plane.to_cells(point[:Z])))


def _joined(surfaces: dict[int, _AreaSurface], areas: Areas, is_clipped: bool) -> Triangles:
    vertices, corners, owners = [np.empty((0, 3))], [np.empty((0, 3), np.int32)], [np.empty(0, np.int32)]
    vertex_count = 0
    for area, (plane, tin, *_) in surfaces.items():
        if tin:
            vertices.append(plane.to_cells(tin.vertices))
            corners.append(tin.triangles + vertex_count)
            owners.append(np.full(len(tin.triangles), area, np.int32))
            vertex_count += len(tin.vertices)
    gaps = np.concatenate([one.edge_gaps for one in surfaces.values()]) if is_clipped else None
    return Triangles(areas, is_clipped, np.concatenate(vertices), np.concatenate(corners), np.concatenate(owners), gaps)
