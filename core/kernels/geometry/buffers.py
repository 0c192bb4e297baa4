r"""Wide lines and points as polygons, whose share of each cell `coverage` can find. Coordinates are in cells.

Each segment becomes a ring of its own: its two sides, and a *cap* around each end. The rings overlap, and their union
is the wide line. A cap is round only where it can be part of that union's outline, which is at the ends of a line and
on the outside of a bend. Elsewhere it is a mere tip, since a neighbour covers the rest:

          +----------------+ . .
        /                        .
       +   A--------------B      :      The line turns right at B, so the cap there is round on the left.
        \                       +
          +----------------+ '

Angles are in radians from the east, as the metric's metres have it.
"""

from __future__ import annotations

import math

import numpy as np

from ..arithmetic import wide
from ..jit import inlined, kernel
from ..runs import portions
from .clipping import clip
from .lines import FROM_VERTEX, SEGMENT_MARGIN, SEGMENT_OWNER, TO_VERTEX
from .metric import SampledMetric, jacobian_at, metres_between, place_along
from .shapes import (
    FIRST,
    OWNER,
    PART,
    PATH_COLUMNS,
    STOP,
    Point,
    Segment,
    Shapes,
    Window,
    X,
    Y,
    concatenated,
    vertex,
)

_TOLERANCE = 1e-3  # In cells. The corners that stand for an arc stray no further from it.
_MOST_VERTICES = 2**20  # That are made at once.
_FINEST_ANGLE = 1e-4  # Between two corners. It keeps the tolerance up to a radius of a million cells.
_QUARTER_TURN = math.pi / 2
_GUESSED_VERTICES = 16  # For each ring, beside those of the ends of lines.
_REFINEMENTS = 3  # Of the place halfway to a vertex, where the metric is read.


def buffered(
    points: np.ndarray, pieces: np.ndarray, radii: np.ndarray, metric: SampledMetric, window: Window, first_part: int
) -> Shapes:
    """Polygons whose union is, within a window, all that lies within `radii[owner]` metres of the `pieces`.

    Those are all rows of `lines.segments` for some paths. Each ring is a part, and they count up from `first_part`.
    """
    top, left, height, width = window
    angles = corner_angles(pieces[:, SEGMENT_MARGIN])
    is_last = np.append(pieces[1:, FROM_VERTEX], -1) != pieces[:, TO_VERTEX]
    guesses = _GUESSED_VERTICES + is_last * 2 * math.pi / angles
    found = [Shapes(np.empty((0, 2)), np.empty((0, PATH_COLUMNS), np.int64))]
    for portion in portions(guesses, _MOST_VERTICES):
        room = int(guesses[portion].sum()), portion.stop - portion.start
        while True:
            vertices, paths = np.empty((room[0], 2)), np.zeros((room[1], PATH_COLUMNS), np.int64)
            needed = _rings(
                points, pieces, angles, portion.start, portion.stop, radii, metric, *window, vertices, paths
            )
            if needed[0] <= room[0] and needed[1] <= room[1]:
                break
            room = needed
        near = clip(Shapes(vertices[: needed[0]], paths[: needed[1]]), top, left, top + height, left + width)
        if near is not None:
            found.append(near)
    rings = concatenated(found)
    rings.paths[:, PART] = first_part + np.arange(len(rings.paths))
    return rings


def corner_angles(margins: np.ndarray) -> np.ndarray:
    """The angle from one corner to the next, for arcs whose radii are at most so many cells."""
    # A side of a polygon that has the area of its circle strays by the radius times a twelfth of its angle squared.
    return np.maximum(np.sqrt(12 * _TOLERANCE / np.maximum(margins, 1)), _FINEST_ANGLE)


@kernel
def _rings(
    points: np.ndarray,
    pieces: np.ndarray,
    angles: np.ndarray,
    first: int,
    stop: int,
    radii: np.ndarray,
    metric: SampledMetric,
    top: int,
    left: int,
    height: int,
    width: int,
    vertices: np.ndarray,
    paths: np.ndarray,
) -> tuple[int, int]:
    """Write the rings of `pieces[first:stop]` that may reach the window, as far as there is room.

    Fills `vertices`, and FIRST, STOP and OWNER of `paths`. Returns how many rows of each are needed. Where the scale
    changes, the sides of a long segment bend, so it is cut into stretches that each get a ring.
    """
    is_even = metric.knots.shape[0] == 1 and metric.knots.shape[1] == 1
    vertex_count = wide(0)
    ring_count = 0
    for piece in range(first, stop):
        start = vertex(points, pieces[piece, FROM_VERTEX])
        end = vertex(points, pieces[piece, TO_VERTEX])
        is_point = start.x == end.x and start.y == end.y
        is_first = is_point or piece == 0 or pieces[piece - 1, TO_VERTEX] != pieces[piece, FROM_VERTEX]
        is_last = is_point or piece + 1 == len(pieces) or pieces[piece + 1, FROM_VERTEX] != pieces[piece, TO_VERTEX]
        segment = Segment(start, end)
        last_turn = math.pi
        if not is_last:
            following = Segment(end, vertex(points, pieces[piece + 1, TO_VERTEX]))
            last_turn = _heading(following, end, metric) - _heading(segment, end, metric)
            last_turn = (last_turn + math.pi) % (2 * math.pi) - math.pi

        owner, margin = pieces[piece, SEGMENT_OWNER], pieces[piece, SEGMENT_MARGIN]
        count = 1 if is_even else int(math.hypot(end.x - start.x, end.y - start.y) / metric.spacing) + 1
        enters_x, leaves_x = _shares_between(start.x, end.x, left - margin, left + width + margin)
        enters_y, leaves_y = _shares_between(start.y, end.y, top - margin, top + height + margin)
        enters, leaves = max(enters_x, enters_y), min(leaves_x, leaves_y)
        if enters > leaves:
            continue
        for stretch in range(min(int(enters * count), count - 1), min(int(leaves * count) + 1, count)):
            back, front = place_along(segment, stretch / count), place_along(segment, (stretch + 1) / count)
            back_turn = math.pi if is_first and stretch == 0 else 0.0
            front_turn = last_turn if stretch == count - 1 else 0.0
            ring_start = vertex_count
            radius, angle = radii[owner], angles[piece]
            forwards, backwards = _heading(segment, front, metric), _heading(segment, back, metric) + math.pi
            vertex_count = _cap(front, forwards, front_turn, radius, angle, metric, vertices, vertex_count)
            vertex_count = _cap(back, backwards, back_turn, radius, angle, metric, vertices, vertex_count)
            vertex_count = _corner(front, forwards - _QUARTER_TURN, radius, metric, vertices, vertex_count)
            if ring_count < len(paths):
                paths[ring_count, FIRST] = ring_start
                paths[ring_count, STOP] = vertex_count
                paths[ring_count, OWNER] = owner
            ring_count += 1
    return vertex_count, ring_count


@inlined
def _shares_between(start: float, end: float, low: int, high: int) -> tuple[float, float]:
    """The first and the last share of the way from start to end that is in a range. If none is, the first is higher."""
    if start == end:
        return (0.0, 1.0) if low <= start <= high else (1.0, 0.0)
    at_low, at_high = (low - start) / (end - start), (high - start) / (end - start)
    return max(min(at_low, at_high), 0.0), min(max(at_low, at_high), 1.0)


@kernel
def _heading(segment: Segment, place: Point, metric: SampledMetric) -> float:
    """The direction that a segment has at a place."""
    east, north = metres_between(segment.start, segment.end, jacobian_at(metric, place))
    return math.atan2(north, east)


@kernel
def _cap(
    centre: Point,
    heading: float,
    turn: float,
    radius: float,
    angle: float,
    metric: SampledMetric,
    ring: np.ndarray,
    count: int,
) -> int:
    """Add a cap's corners to `ring[:count]`, from the right side to the left, and return the new count.

    The line goes on with a `turn` to the left, which is negative to the right and half a circle where the line ends.
    The arc for that turn has corners at most `angle` apart, which lie so far out that it keeps its true area.
    """
    right, left = heading - _QUARTER_TURN, heading + _QUARTER_TURN
    span = abs(turn)
    has_tip = span < _QUARTER_TURN
    count = _corner(centre, right, radius, metric, ring, count)
    if has_tip and turn <= 0:
        count = _corner(centre, heading, radius, metric, ring, count)
    if span > 0:
        arc_start = right if turn > 0 else left - span
        corners = math.ceil(span / angle)
        apart = span / corners
        # The triangles between the corners grow with the square of their reach, and the two at the ends with the reach.
        between, at_ends = (corners - 1) * math.sin(apart), 2 * math.sin(apart / 2)
        reach = radius * 2 * span / (at_ends + math.sqrt(at_ends * at_ends + 4 * between * span))
        if turn < 0:
            count = _corner(centre, arc_start, radius, metric, ring, count)
        for corner in range(corners):
            count = _corner(centre, arc_start + (corner + 0.5) * apart, reach, metric, ring, count)
        if 0 < turn < math.pi:
            count = _corner(centre, arc_start + span, radius, metric, ring, count)
    if has_tip and turn > 0:
        count = _corner(centre, heading, radius, metric, ring, count)
    return _corner(centre, left, radius, metric, ring, count)


@kernel
def _corner(centre: Point, direction: float, metres: float, metric: SampledMetric, ring: np.ndarray, count: int) -> int:
    """Write the place at some metres from a centre to `ring[count]`, if there is room, and return the new count.

    The metres are measured by the Jacobian halfway there, as in `metric.jacobian_towards`.
    """
    if count < len(ring):
        east, north = metres * math.cos(direction), metres * math.sin(direction)
        columns = rows = 0.0
        for _ in range(_REFINEMENTS if metric.knots.shape[0] * metric.knots.shape[1] > 1 else 1):
            jacobian = jacobian_at(metric, Point(centre.x + columns / 2, centre.y + rows / 2))
            area = jacobian.east_per_column * jacobian.north_per_row - jacobian.east_per_row * jacobian.north_per_column
            columns = (east * jacobian.north_per_row - north * jacobian.east_per_row) / area
            rows = (north * jacobian.east_per_column - east * jacobian.north_per_column) / area
        ring[count, X] = centre.x + columns
        ring[count, Y] = centre.y + rows
    return count + 1
