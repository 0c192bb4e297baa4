"""The TIN, or triangulated irregular network, of a survey: within its hull, or within an area's outline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..geo.triangulation import triangulate
from ..kernels.geometry.metric import SampledMetric, jacobian_at
from ..kernels.geometry.segments import SegmentIndex, lengths_of, places_on, segments_of
from ..kernels.geometry.shapes import Point, Z
from ..kernels.geometry.triangles import LATTICE, edge_codes
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import highest_by, lowest_by
from .survey import Survey

TOUCH = 0.5  # In cells. What is so near to an outline lies on it.
# In place of a feature. Where vertices coincide, the survey's count before the outline's, and those before the others.
OF_OUTLINE, INTERPOLATED = -1, -2
_SAME_HEIGHT = 0.01
_THINNEST = 1e-3  # In cells. Points that are all so near to a straight line span no surface.
_FEWEST_STEPS = 8  # Of the lattice, in a cell.


class Plane:
    """Coordinates in which angles are true near some place, and the shorter side of a cell is 1."""

    def __init__(self, metric: SampledMetric, place: np.ndarray) -> None:
        jacobian = np.reshape(jacobian_at(metric, Point(float(place[0]), float(place[1]))), (2, 2))
        self.metres = float(np.hypot(*jacobian).min())  # In its unit.
        self._matrix = jacobian.T / self.metres

    def from_cells(self, points: np.ndarray) -> np.ndarray:
        return _transformed(points, self._matrix)

    def to_cells(self, points: np.ndarray) -> np.ndarray:
        (a, b), (c, d) = self._matrix
        return _transformed(points, np.array([[d, -b], [-c, a]]) / (a * d - b * c))


def _transformed(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    moved = points.copy()
    for axis in range(2):
        moved[..., axis] = points[..., 0] * matrix[0, axis] + points[..., 1] * matrix[1, axis]
    return moved


class Conflict(NamedTuple):
    """The places where a survey has several heights, and the one of them where those differ most."""

    places: int
    spread: float
    place: np.ndarray
    features: np.ndarray


class Tin(NamedTuple):
    vertices: np.ndarray  # Rows (x, y, z).
    triangles: np.ndarray
    hull: np.ndarray  # The indexes of a closed ring.
    conflict: Conflict | None


def tin_of(survey: Survey) -> Tin | None:
    """None if it spans no surface. Lines get a vertex where they cross. Heights in one place give their mean."""
    if not len(survey.segments):
        return None
    is_line = survey.is_line
    lines = survey.where(is_line)
    crossings = SegmentIndex(lines.segments).crossings(lines.segments)
    lines = lines.cut(crossings.others, crossings.other_shares)
    lines = lines.where(np.argsort(lines.features.clip(max=0), kind="stable"))
    points = np.concatenate([lines.segments.reshape(-1, 3), survey.segments[~is_line, 0]])
    features = np.concatenate([lines.features.repeat(2), survey.features[~is_line]])

    on_lattice = _on_lattice(points[:, :Z])
    places, firsts = keys.number(edge_codes(*on_lattice.T))
    ranks = features.clip(max=0).astype(np.float64)
    counting = np.flatnonzero(ranks == highest_by(places, ranks, len(firsts))[places])
    vertices = points[firsts]
    vertices[:, Z], conflict = _mean_heights(points[counting], places[counting], features[counting], len(firsts))
    if _are_in_line(vertices[:, :Z]):
        return None
    return Tin(vertices, *triangulate(on_lattice[firsts], places[: 2 * len(lines.segments)].reshape(-1, 2)), conflict)


def _on_lattice(points: np.ndarray) -> np.ndarray:
    shifted = points - np.floor([column.min() for column in points.T])
    extent = max(shifted.max(), 1)
    if extent > LATTICE / _FEWEST_STEPS:
        raise TerraburnError(
            f"The survey and its area span {extent:,.0f} cells, and the limit is {LATTICE // _FEWEST_STEPS:,}. Delete "
            "any stray points, and clip the area to the DEM."
        )
    return np.rint(shifted * 2.0 ** math.floor(math.log2(LATTICE / extent))).astype(np.int64)


def _mean_heights(
    points: np.ndarray, places: np.ndarray, features: np.ndarray, count: int
) -> tuple[np.ndarray, Conflict | None]:
    z = np.ascontiguousarray(points[:, Z])
    lowest = lowest_by(places, z, count)
    above = z - lowest[places]
    means = lowest + np.bincount(places, above, count) / np.bincount(places, minlength=count)
    differs = (above > _SAME_HEIGHT) & (features >= 0)
    if not differs.any():
        return means, None
    worst = (above * differs).argmax()
    return means, Conflict(
        len(np.unique(places[differs])), above[worst], points[worst], features[places == places[worst]]
    )


def _are_in_line(points: np.ndarray) -> bool:
    across, up = (points - points[0]).T
    furthest = np.hypot(across, up).argmax()
    length = math.hypot(across[furthest], up[furthest])
    return bool(np.abs(across * up[furthest] - up * across[furthest]).max() <= _THINNEST * length)


class Outline:
    """That of one area."""

    def __init__(self, rings: Sequence[np.ndarray]) -> None:
        """Each has the DEM as its Z, or NaN."""
        self.rings = rings
        self.segments = np.concatenate([segments_of(ring) for ring in rings])
        self.index = SegmentIndex(self.segments)

    def own_part_of(self, survey: Survey) -> Survey:
        """What lies inside it or on it."""
        crossings = self.index.crossings(survey.segments[survey.is_line])
        pieces = survey.cut(np.flatnonzero(survey.is_line)[crossings.others], crossings.other_shares)
        middles = (pieces.segments[:, 0] + pieces.segments[:, 1]) / 2
        is_own = self.index.encloses(middles)
        is_own[~is_own] = self.index.closest(middles[~is_own]).distances <= TOUCH
        return pieces.where(is_own)

    def joined_to(self, survey: Survey) -> tuple[Survey, np.ndarray]:
        """Its segments for a TIN, and a row (height above the DEM, distance) for each nearest place of the survey.

        Along a line of the survey it takes that line's height. Where the DEM is missing, it runs evenly from the height
        before to the one after. A ring without any height is left out.
        """
        points = np.concatenate(self.rings)
        closest = SegmentIndex(survey.segments).closest(points)
        nearest = survey.segments[closest.segments]
        surveyed = places_on(nearest, closest.shares)[:, Z]
        distances = np.where(np.isnan(points[:, Z]), np.inf, closest.distances)
        gaps = np.column_stack([surveyed - points[:, Z], distances])[distances < 2 * distances.min() + 1]
        is_on_line = (closest.distances <= TOUCH) & (lengths_of(nearest) > 0)
        points[is_on_line, Z] = surveyed[is_on_line]
        found = [np.empty((0, 2, 3))]
        for ring in np.split(points, np.cumsum([len(ring) for ring in self.rings])[:-1]):
            if (is_known := ~np.isnan(ring[:, Z])).any() and (stations := stations_of(ring))[-1]:
                known = stations[is_known], ring[is_known, Z]
                ring[~is_known, Z] = np.interp(stations[~is_known], *known, period=stations[-1])
                found.append(segments_of(ring))
        segments = np.concatenate(found)
        return Survey(segments, np.full(len(segments), OF_OUTLINE)), gaps


def stations_of(path: np.ndarray) -> np.ndarray:
    """For each vertex, the length of the path up to there."""
    return np.append(0, np.cumsum(lengths_of(segments_of(path))))
