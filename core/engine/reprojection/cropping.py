"""Reducing shapes, in their own CRS, to what lies within the footprint of a grid."""

from __future__ import annotations

import numpy as np

from ...earth.ogr_paths import Bounds, clipped_ring, segmentized
from ...feedback import Feedback
from ...kernels.shapes import Shapes


def cropped_rings(rings: Shapes, footprint: Bounds, longest_edge: float, feedback: Feedback) -> Shapes:
    """Each ring is clipped alone. By the even-odd rule that clips its polygon, whether that is valid or not."""
    clipped = {}
    for index in _sticking_out(rings, footprint):
        feedback.advance()
        clipped[index] = clipped_ring(rings.path(index), footprint)
    return _with_short_edges(rings.replaced(clipped), longest_edge)


def cropped_lines(lines: Shapes, footprint: Bounds, longest_edge: float, feedback: Feedback) -> Shapes:
    """Only whole edges are dropped. GEOS would also cut a line where it crosses itself, and mix the two Zs there."""
    lines = _with_short_edges(lines, longest_edge)
    cropped = {}
    for index in _sticking_out(lines, footprint):
        feedback.advance()
        line = lines.path(index)
        starts, ends = line[:-1, :2], line[1:, :2]
        is_beyond = (np.maximum(starts, ends) < footprint[:2]) | (np.minimum(starts, ends) > footprint[2:])
        cropped[index] = [line[first : stop + 1] for first, stop in stretches(~is_beyond.any(axis=1))]
    return lines.replaced(cropped)


def stretches(flags: np.ndarray) -> list[list[int]]:
    """The first index and the stop of each unbroken stretch of true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes.reshape(-1, 2).tolist()


def _sticking_out(shapes: Shapes, bounds: Bounds) -> list[int]:
    boxes = shapes.boxes()
    is_beyond = (boxes[:, :2] < bounds[:2]) | (boxes[:, 2:] > bounds[2:])
    return np.flatnonzero(is_beyond.any(axis=1)).tolist()


def _with_short_edges(shapes: Shapes, longest_edge: float) -> Shapes:
    boxes = shapes.boxes()
    large = np.flatnonzero(np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1) > longest_edge)
    return shapes.replaced({index: [segmentized(shapes.path(index), longest_edge)] for index in large.tolist()})
