"""Interpolating a survey along a river, so that its bed follows the bends between cross sections.

*Streamlines* are drawn on either side of a centre line, each at a fixed share of the way to the bank. Along each, the
height runs evenly from one line of the survey that it crosses to the next. They then join the survey as further lines.
This is linear interpolation in the river's own coordinates, along and across (Merwade, Maidment and Goff, 2006).

A *station* is a distance along a centre line. Places here are complex numbers, x + iy, in a `Plane`. So dividing by a
heading gives how far a place lies ahead as the real part, and how far to one side as the imaginary part.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from ..feedback import stop_if_over
from ..geo.geometry import convex_hull, dissolved, polygon_wkb
from ..kernels.geometry.segments import SegmentIndex, places_on, segments_of
from ..kernels.geometry.shapes import Shapes, Z
from ..kernels.geometry.wkb import from_wkb
from ..kernels.runs import places_by
from .survey import Survey
from .tin import INTERPOLATED, Outline, stations_of, tin_of

MOST_STREAMLINES = 64  # On each side.
_STEPS_PER_HALF_WIDTH = 8  # Streamlines have a vertex at least so often.
_MOST_HALF_WIDTHS = 8  # From the centre line, up to which streamlines are drawn if there are no banks.
_MOST_STEPS = 2**20  # Round one ring.
_MOST_SKEW = 0.5  # The sine of the largest angle between a bank and its centre line. The ends of an area are no banks.
_LEAST_ACROSS = math.tan(
    math.radians(30)
)  # Soundings form a section if they lie so much apart across, per length along.


def _complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _rows(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


class _Line:
    """A path, by its stations."""

    def __init__(self, path: np.ndarray) -> None:
        self._places, self.stations = _complex(path), stations_of(path)
        self.length = float(self.stations[-1])

    def at(self, stations: np.ndarray) -> np.ndarray:
        return np.interp(stations, self.stations, self._places)

    def headings(self, stations: np.ndarray, reach: float) -> np.ndarray:
        """Of length 1, from so far before each station to so far after it."""
        return np.exp(1j * np.angle(self.at(stations + reach) - self.at(stations - reach)))

    def steps(self, stations: np.ndarray, step: float) -> np.ndarray:
        """From the least of some stations to the greatest, without those: its own vertices, and one at every step."""
        first, last = stations.min(), stations.max()
        found = np.union1d(self.stations, np.arange(first, last, step))
        return found[(found > first) & (found < last)]


class _Located(NamedTuple):
    """For each of some places, the nearest one on any centre line."""

    lines: np.ndarray
    stations: np.ndarray
    feet: np.ndarray


class Streamlines(NamedTuple):
    lines: Survey
    links: Survey  # Those between soundings, which then count as cross sections.
    missing: np.ndarray  # The features whose lines cross no centre line.
    gaps: list[np.ndarray]  # Places where one centre line ends just before the next.


class Centerlines:
    def __init__(self, paths: Sequence[np.ndarray]) -> None:
        self._lines = [_Line(path) for path in paths]
        self._segments = np.concatenate([segments_of(path) for path in paths])
        self._line_of = np.arange(len(paths)).repeat([len(path) - 1 for path in paths])
        self._stations = np.concatenate([segments_of(line.stations[:, None]) for line in self._lines])
        self._index = SegmentIndex(self._segments)

    def streamlines(self, survey: Survey, outline: Outline, has_true_banks: bool) -> Streamlines | None:
        """For the survey of one area. None if that does not lie along any of these."""
        half_width = float(np.median(self._index.closest(np.concatenate(outline.rings)).distances))
        step = max(half_width / _STEPS_PER_HALF_WIDTH, 1.0)
        banks = self._banks(outline, step)
        if not len(banks):
            return None
        links = self._links(survey.where(~survey.is_line))
        sections = survey.where(survey.is_line).plus(links)
        index = SegmentIndex(sections.segments)
        located = self._locate(banks)
        found, crossed, ends = [], [links.features], []
        for number, own in places_by(located.lines).items():
            line = self._lines[number]
            paths = list(_paths_along(line, located.stations[own], banks[own], step, has_true_banks))
            found += [_between_sections(path, sections.segments, index) for path in paths]
            crossed.append(sections.features[index.crossings(segments_of(paths[0])).segments])
            ends.append(line.at(np.array([0, line.length])))
        segments = np.concatenate(found)
        segments = segments[outline.index.encloses(segments.mean(axis=1))]
        gaps = [
            _rows(end) for one, other in combinations(ends, 2) for end in one if np.abs(other - end).min() < half_width
        ]
        lines = Survey(segments, np.full(len(segments), INTERPOLATED))
        return Streamlines(lines, links, np.setdiff1d(sections.features, np.concatenate(crossed)), gaps)

    def band_along(self, survey: Survey) -> Shapes:
        """An area whose banks run from the ends of each cross section to those of the next. It may be empty."""
        crossings = self._index.crossings(survey.segments)
        stations = places_on(self._stations[crossings.segments], crossings.shares)[:, 0]
        of_features = places_by(survey.features) if len(stations) else {}
        pieces = []
        for number, own in places_by(self._line_of[crossings.segments]).items():
            own = own[np.argsort(stations[own])]
            sections = [
                _complex(survey.segments[of_features[one]]).ravel() for one in survey.features[crossings.others[own]]
            ]
            pieces += _band(self._lines[number], stations[own], sections)
        return from_wkb(dissolved(pieces, np.zeros(len(pieces), np.int64), 1, lambda _: stop_if_over()), 2)

    def _locate(self, places: np.ndarray) -> _Located:
        segments, shares, _ = self._index.closest(_rows(places))
        stations = places_on(self._stations[segments], shares)[:, 0]
        return _Located(self._line_of[segments], stations, _complex(places_on(self._segments[segments], shares)))

    def _banks(self, outline: Outline, step: float) -> np.ndarray:
        """Places all along those parts of the outline that run beside a centre line, and in sight of it."""
        found = []
        for ring in map(_Line, outline.rings):
            places = ring.at(
                np.linspace(0, ring.length, min(math.ceil(ring.length / step), _MOST_STEPS), endpoint=False)
            )
            lines, stations, feet = self._locate(places)
            headings = np.roll(places, -1) - np.roll(places, 1)
            is_beside = np.abs(np.cos(np.angle(headings) - np.angle(places - feet))) < _MOST_SKEW
            is_beside &= (stations > 0) & (stations < np.array([line.length for line in self._lines])[lines])
            is_beside &= np.roll(is_beside, 1) & np.roll(is_beside, -1)  # Corners have no clear heading.
            ways = _rows(np.column_stack([feet, feet + 0.99 * (places - feet)]))
            is_beside[outline.index.crossings(ways).others] = False
            found.append(places[is_beside & outline.index.encloses(ways[:, 0])])
        return np.concatenate(found)

    def _links(self, soundings: Survey) -> Survey:
        """Lines between neighbours that lie across the river from each other, in the graph of Urquhart (1980)."""
        tin = tin_of(soundings)
        if tin is None:
            return soundings.where(np.empty(0, np.int64))
        places, count = _complex(tin.vertices), len(tin.vertices)
        starts, ends = tin.triangles.astype(np.int64), np.roll(tin.triangles, -1, axis=1)
        codes = np.minimum(starts, ends) * count + np.maximum(starts, ends)
        longest = codes[np.arange(len(codes)), np.abs(places[starts] - places[ends]).argmax(axis=1)]
        pairs = np.column_stack(np.divmod(np.setdiff1d(codes, longest), count))
        lines, stations, feet = self._locate(places)
        offsets = np.empty(count)
        for number, own in places_by(lines).items():
            offsets[own] = ((places - feet)[own] / self._lines[number].headings(stations[own], 1)).imag
        across, along, other_line = (np.abs(np.diff(values[pairs])[:, 0]) for values in (offsets, stations, lines))
        pairs = pairs[(across > _LEAST_ACROSS * along) & (other_line == 0)]
        return Survey(tin.vertices[pairs], np.full(len(pairs), INTERPOLATED))


def _paths_along(
    line: _Line, stations: np.ndarray, banks: np.ndarray, step: float, are_true: bool
) -> Iterator[np.ndarray]:
    """The streamlines between some banks, of which the centre line is the first. They go on beyond the last banks.

    The ends of sections are no true banks, and must not narrow the bed. Each streamline then keeps its distance.
    """
    seen_from_line = (banks - line.at(stations)) / line.headings(stations, step)
    half_width = float(np.median(np.abs(seen_from_line)))

    def extended(places: np.ndarray, end_stations: np.ndarray) -> np.ndarray:
        before, after = places[[0, -1]] + line.headings(end_stations, step) * [-1, 1] * (2 * half_width + 3 * step)
        return _rows(np.concatenate([[before], places, [after]]))

    ends = np.array([stations.min() - half_width, stations.max() + half_width]).clip(0, line.length)
    yield extended(line.at(np.union1d(line.steps(ends, step), ends)), ends)
    count = min(math.ceil(half_width), MOST_STREAMLINES)
    for side in (np.flatnonzero(seen_from_line.imag > 0), np.flatnonzero(seen_from_line.imag < 0)):
        if not len(side):
            continue
        side = side[np.lexsort((seen_from_line.real[side], stations[side]))]  # Outside a corner, many share a station.
        further = np.setdiff1d(line.steps(stations[side], step), stations[side])
        all_stations = np.concatenate([stations[side], further])
        order = np.argsort(all_stations, kind="stable")
        bank = np.concatenate([banks[side], np.interp(further, stations[side], banks[side])])[order]
        middle = line.at(all_stations[order])
        across, shares = bank - middle, np.arange(1, count) / count
        if not are_true:
            widest = min(np.abs(across).max() / half_width, _MOST_HALF_WIDTHS)
            across, shares = half_width * np.exp(1j * np.angle(across)), np.arange(1, count * widest) / count
        for share in shares:
            stop_if_over()
            yield extended(middle + share * across, all_stations[order[[0, -1]]])


def _between_sections(path: np.ndarray, sections: np.ndarray, index: SegmentIndex) -> np.ndarray:
    """The segments of a path from the first section that it crosses to the last, with heights."""
    line = _Line(path)
    crossings = index.crossings(segments_of(path))
    if len(crossings.others) < 2:
        return np.empty((0, 2, 3))
    known = places_on(segments_of(line.stations[:, None])[crossings.others], crossings.other_shares)[:, 0]
    order = np.argsort(known)
    heights = places_on(sections[crossings.segments], crossings.shares)[order, Z]
    stations = np.union1d(known, line.steps(known, math.inf))
    return segments_of(np.column_stack([_rows(line.at(stations)), np.interp(stations, known[order], heights)]))


def _band(line: _Line, stations: np.ndarray, sections: Sequence[np.ndarray]) -> list[bytes]:
    """Polygons that make up the band along one line. Each section has its vertices, and crosses it at a station."""
    if stations[-1] - stations[0] < 1:
        return []
    half_width = float(np.median([np.abs(places - at).max() for places, at in zip(sections, line.at(stations))]))
    all_stations = np.union1d(stations, line.steps(stations, max(half_width / _STEPS_PER_HALF_WIDTH, 1.0)))
    seen = [
        (places - at) / heading
        for places, at, heading in zip(sections, line.at(stations), line.headings(stations, half_width))
    ]
    middle, headings = line.at(all_stations), line.headings(all_stations, half_width)
    left, right = (
        middle + headings * np.interp(all_stations, stations, [places[pick(places.imag)] for places in seen])
        for pick in (np.argmax, np.argmin)
    )
    edges = list(np.column_stack([left, middle, right]))
    for place, vertices in zip(np.searchsorted(all_stations, stations), sections):
        edges[place] = np.append(edges[place], vertices)
    pairs = compress(zip(edges, edges[1:]), np.diff(all_stations) > 1e-6)
    return [polygon_wkb(convex_hull(_rows(np.concatenate(pair)))) for pair in pairs]
