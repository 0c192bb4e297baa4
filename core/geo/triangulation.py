"""The constrained Delaunay triangulation of points and lines, with GEOS for the points.

GEOS takes 2 kB for each point, works on one thread, and cannot be interrupted. So many points are split into blocks, as
Funke and Sanders (2017) do. A triangle whose circumcircle lies inside its block is final. The corners of all others are
then triangulated together, which closes the gaps between the final ones.

Four corners of a *frame* are added far outside, so that no other point lies on the outside of a triangulation.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..errors import TerraburnError
from ..feedback import stop_if_over
from ..gdal_utils import translating_errors
from ..kernels.geometry.triangles import LATTICE, constrained, doubled_areas, edge_codes, halves_of
from ..kernels.statistics.summaries import occurring
from ..kernels.union_find import components
from ..parallel import in_parallel
from .geometry import convex_hull

MOST_POINTS_AT_ONCE = 2**14
_FRAME = np.array([(-1, -1), (2, -1), (2, 2), (-1, 2)], np.int64) * LATTICE
_CLEARLY_INSIDE = 1.0137  # Times a radius. Points on one circle must not be told apart by rounding, as on a grid.
_HEADER = struct.Struct("<BII")  # In WKB: the byte order, the type and a count.
_LINE_WITH_Z = 1002
_WKB_TRIANGLE = np.dtype([("header", "V13"), ("ring", "<f8", (4, 3))])
_CURE = "Thin out points that lie very close together, or update GDAL."


class Triangulation(NamedTuple):
    triangles: np.ndarray  # Rows of three indexes of points.
    hull: np.ndarray  # The indexes of a closed ring.


class _Block(NamedTuple):
    members: np.ndarray  # The indexes of all points in its box, apart from some on its edge.
    low: np.ndarray
    high: np.ndarray


def triangulate(points: np.ndarray, lines: np.ndarray) -> Triangulation:
    """The points are distinct int64 rows (x, y) from 0 to LATTICE, and not all on one line.

    Each row of `lines` has two of their indexes, and becomes an edge, unless a later one crosses it.
    """
    count = len(points)
    framed = np.concatenate([points, _FRAME])
    triangles = _delaunay_by_blocks(framed)
    areas = doubled_areas(framed, triangles)
    if len(triangles) != 2 * count + 2 or areas.min() <= 0 or areas.sum(dtype=np.uint64) != 2 * (3 * LATTICE) ** 2:
        raise TerraburnError(f"GEOS has triangulated the survey wrongly. {_CURE}")
    outermost = np.setdiff1d(triangles[_reaches(triangles, count)], np.arange(count, len(framed)))
    index_of = dict(zip(map(tuple, points[outermost].tolist()), outermost.tolist()))
    hull = np.array([index_of[x, y] for x, y in convex_hull(points[outermost]).tolist()])
    stop_if_over()
    triangles = constrained(framed, triangles, np.concatenate([lines, np.column_stack([hull[:-1], hull[1:]])]))
    return Triangulation(triangles[~_reaches(triangles, count)], hull)


def _reaches(triangles: np.ndarray, index: int) -> np.ndarray:
    """For each triangle, whether it has a corner of this index or a higher one."""
    return (triangles[:, 0] >= index) | (triangles[:, 1] >= index) | (triangles[:, 2] >= index)


def _delaunay_by_blocks(framed: np.ndarray) -> np.ndarray:
    everything = _Block(np.arange(len(framed) - len(_FRAME)), np.zeros(2), np.full(2, float(LATTICE)))
    blocks = list(_split(framed, everything))
    if len(blocks) == 1:
        return _delaunay(framed, np.arange(len(framed)))
    finals, borders, shared_edges = zip(*in_parallel(partial(_within_block, framed), blocks))
    joining = _delaunay(framed, np.unique(np.concatenate(borders)))
    return np.concatenate([*finals, joining[~_are_covered(joining, np.concatenate(shared_edges))]])


def _split(points: np.ndarray, block: _Block) -> Iterator[_Block]:
    if len(block.members) <= MOST_POINTS_AT_ONCE:
        yield block
        return
    stop_if_over()
    columns = [points[:, axis].take(block.members) for axis in range(2)]
    is_axis = np.arange(2) == np.argmax([np.ptp(column) for column in columns])
    values, middle = columns[is_axis.argmax()], len(block.members) // 2
    order = np.argpartition(values, middle)
    border = values[order[middle]]
    yield from _split(points, _Block(block.members[order[:middle]], block.low, np.where(is_axis, border, block.high)))
    yield from _split(points, _Block(block.members[order[middle:]], np.where(is_axis, border, block.low), block.high))


def _within_block(framed: np.ndarray, block: _Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its final triangles, the corners of its others, and the codes of the final edges that join two such corners."""
    triangles = _delaunay(framed, np.append(block.members, np.arange(len(framed) - len(_FRAME), len(framed))))
    first, second, third = framed[triangles].astype(np.float64).view(np.complex128)[..., 0].T
    second, third = second - first, third - first
    with np.errstate(divide="ignore", invalid="ignore"):
        to_centre = (abs(third) ** 2 * second - abs(second) ** 2 * third) * 0.5j / doubled_areas(framed, triangles)
        centres, reach = first + to_centre, _CLEARLY_INSIDE * abs(to_centre)
    gaps = [
        side
        for axis, at in enumerate((centres.real, centres.imag))
        for side in (at - block.low[axis], block.high[axis] - at)
    ]
    is_final = np.min(gaps, axis=0) > reach
    finals, border = triangles[is_final], np.unique(triangles[~is_final])
    is_on_border = occurring(border, len(framed))[finals]
    joins_border = is_on_border & np.roll(is_on_border, -1, axis=1)
    return finals, border, edge_codes(finals[joins_border], np.roll(finals, -1, axis=1)[joins_border])


def _are_covered(triangles: np.ndarray, final_edges: np.ndarray) -> np.ndarray:
    """For each triangle, whether it lies where final ones do. It is then joined to the inner side of a final edge."""
    is_final = np.isin(edge_codes(triangles, np.roll(triangles, -1, axis=1)), final_edges)
    edges, owners = halves_of(triangles).ravel() // 2, np.arange(len(triangles)).repeat(3)
    is_open = ~np.isin(edges, edges[is_final])
    links = np.column_stack([owners, len(triangles) + edges])[is_open]
    pieces = components(links, len(triangles) + int(edges.max()) + 1)[: len(triangles)]
    return np.isin(pieces, pieces[owners[is_final]])


def _delaunay(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Of some of the points, as int32 triangles that go round anticlockwise. Each takes its index along as its Z."""
    vertices = np.column_stack([points[members], members]).astype("<f8")
    with translating_errors("triangulate the survey", _CURE):
        line = ogr.CreateGeometryFromWkb(_HEADER.pack(ogr.wkbNDR, _LINE_WITH_Z, len(members)) + vertices.tobytes())
        wkb = line.DelaunayTriangulation().ExportToIsoWkb(ogr.wkbNDR)
    triangles = np.frombuffer(wkb, _WKB_TRIANGLE, offset=_HEADER.size)["ring"][:, :3, 2].astype(np.int32)
    return np.where(doubled_areas(points, triangles)[:, None] < 0, triangles[:, ::-1], triangles)
