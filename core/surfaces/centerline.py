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
from typing import NamedTuple

import numpy as np

from ..feedback import stop_if_over
from ..geo.geometry import convex_hull, dissolved, polygon_wkb, simplified
from ..kernels.geometry.segments import SegmentIndex, lengths_of, places_on, segments_of
from ..kernels.geometry.shapes import Shapes, Z
from ..kernels.geometry.wkb import from_wkb
from ..kernels.runs import places_by
from ..kernels.statistics.summaries import occurring
from .survey import Survey
from .tin import INTERPOLATED, TOUCH, Outline, stations_of, tin_of

MOST_STREAMLINES = 64  # On each side.
_STEPS_PER_HALF_WIDTH = 8  # Banks are looked at so often.
_MOST_HALF_WIDTHS = 8  # From the centre line, the furthest that the survey counts without a bank.
_LEAST_HIDDEN_HALF_WIDTHS = 4  # If more of the outline is out of sight, there is another channel and not just a rock.
_OUTERMOST = 0.7  # A section is led to the bank unless other points are nearer to that than this share of the way.
_STRAIGHT = 1 / 64  # In cells. A centre line may be moved so far, to spare the vertices of a smooth curve.
_MOST_STEPS = 2**20  # Round one ring.
_MOST_SKEW = 0.5  # The sine of the largest angle between a bank and its centre line. The ends of an area are no banks.
# Soundings form a section if they lie so much apart across, per length along.
_LEAST_ACROSS = math.tan(math.radians(30))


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
    links: Survey  # What they have added to the sections: between soundings, and from loose ends to the banks.
    missing: np.ndarray  # The features whose lines cross no centre line.
    unreached: list[np.ndarray]  # A place in each longer stretch of the river that they do not reach.


class Centerlines:
    def __init__(self, paths: Sequence[np.ndarray]) -> None:
        paths = [simplified(path, _STRAIGHT) for path in paths]
        self._lines = [_Line(path) for path in paths]
        self._segments = np.concatenate([segments_of(path) for path in paths])
        self._line_of = np.arange(len(paths)).repeat([len(path) - 1 for path in paths])
        self._stations = np.concatenate([segments_of(line.stations[:, None]) for line in self._lines])
        self._index = SegmentIndex(self._segments)

    def water_levels(self, points: np.ndarray, outline: Outline) -> np.ndarray:
        """At each point, the median of the DEM on the outline within a width up and down the river, or NaN."""
        shore = np.concatenate(outline.rings)
        shore = shore[~np.isnan(shore[:, Z])]
        reach = 2 * self._half_width(outline)
        of_shore, of_points = self._locate(_complex(shore)), self._locate(_complex(points))
        levels = np.full(len(points), np.nan)
        for number, own in places_by(of_shore.lines).items():
            own = own[np.argsort(of_shore.stations[own])]
            stations, is_along = of_shore.stations[own], of_points.lines == number
            knots = np.linspace(stations[0], stations[-1], 2 + int((stations[-1] - stations[0]) / reach))
            reaches = np.minimum(knots - knots[0], knots[-1] - knots).clip(1, reach)  # The same up and down the river.
            firsts, stops = np.searchsorted(stations, [knots - reaches, knots + reaches])
            medians = [np.median(shore[own[first:stop], Z]) for first, stop in zip(firsts, stops) if first < stop]
            levels[is_along] = np.interp(of_points.stations[is_along], knots[firsts < stops], medians)
        return levels

    def streamlines(self, survey: Survey, outline: Outline, has_true_banks: bool) -> Streamlines | None:
        """For the survey of one area. None if that does not lie along any of these."""
        half_width = self._half_width(outline)
        step = max(half_width / _STEPS_PER_HALF_WIDTH, 1.0)
        banks, hidden = self._banks(outline, step)
        if not len(banks):
            return None
        links = self._links(survey.where(~survey.is_line), half_width)
        if has_true_banks:
            links = links.plus(self._to_banks(survey.plus(links), outline, half_width))
        sections = survey.where(survey.is_line).plus(links)
        index = SegmentIndex(sections.segments)
        located = self._locate(banks)
        found, crossed = [], [np.array([INTERPOLATED])]
        unreached = [hidden] if len(hidden) * step > _LEAST_HIDDEN_HALF_WIDTHS * half_width else []
        for number, own in places_by(located.lines).items():
            paths = list(_paths_along(self._lines[number], located.stations[own], banks[own], step, has_true_banks))
            found += [_between_sections(path, sections.segments, index) for path in paths]
            crossings = index.crossings(segments_of(paths[0]))
            crossed.append(sections.features[crossings.segments])
            unreached += self._beyond(sections.segments[crossings.segments], number, located.stations[own], banks[own])
        segments = np.concatenate(found)
        segments = segments[outline.index.encloses(segments.mean(axis=1))]
        lines = Survey(segments, np.full(len(segments), INTERPOLATED))
        missing = np.setdiff1d(sections.features, np.concatenate(crossed))
        return Streamlines(lines, links, missing, [_rows(places[len(places) // 2]) for places in unreached])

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

    def _half_width(self, outline: Outline) -> float:
        return max(float(np.median(self._index.closest(np.concatenate(outline.rings)).distances)), TOUCH)

    def _beyond(self, sections: np.ndarray, number: int, stations: np.ndarray, banks: np.ndarray) -> list[np.ndarray]:
        """The stretches of one line that go on between its banks for over its width, beyond the sections on it."""
        line = self._lines[number]
        width = 2 * np.median(np.abs(banks - line.at(stations)))
        known = self._locate(_complex(sections).ravel())
        known_stations = known.stations[known.lines == number]
        first, last = known_stations.min(initial=np.inf), known_stations.max(initial=-np.inf)
        stretches = np.sort(stations[stations < first]), np.sort(stations[stations > last])
        return [line.at(some) for some in stretches if len(some) and some[-1] - some[0] > width]

    def _banks(self, outline: Outline, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Places all along the outline where it runs beside a centre line: those in sight of it, and those hidden."""
        found, hidden = [], []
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
            is_beside &= outline.index.encloses(ways[:, 0])
            is_hidden = occurring(outline.index.crossings(ways).others, len(places))
            found.append(places[is_beside & ~is_hidden])
            hidden.append(places[is_beside & is_hidden])
        return np.concatenate(found), np.concatenate(hidden)

    def _to_banks(self, survey: Survey, outline: Outline, half_width: float) -> Survey:
        """Lines from the ends of sections that stop short, away from the centre line to the DEM on the outline."""
        vertices = survey.segments[survey.is_line].reshape(-1, 3)
        _, firsts, counts = np.unique(_complex(vertices), return_index=True, return_counts=True)
        ends = vertices[firsts[counts == 1]]
        places = _complex(ends)
        outwards = places - self._locate(places).feet
        rays = np.column_stack([places, places + _MOST_HALF_WIDTHS * half_width * np.exp(1j * np.angle(outwards))])
        hits = outline.index.crossings(_rows(rays))
        order = np.lexsort((hits.other_shares, hits.others))
        first_hits = order[np.diff(hits.others[order], prepend=-1) != 0]
        rays_hit = hits.others[first_hits]
        targets = places_on(outline.segments[hits.segments[first_hits]], hits.shares[first_hits])
        lines = np.stack([ends[rays_hit], targets], axis=1)
        lengths = lengths_of(lines)
        is_kept = (lengths > TOUCH) & (np.abs(outwards[rays_hit]) > TOUCH) & ~np.isnan(targets[:, Z])
        is_kept &= outline.index.encloses(lines.mean(axis=1))
        is_kept &= SegmentIndex(survey.segments).closest(targets).distances > _OUTERMOST * lengths
        return Survey(lines[is_kept], np.full(is_kept.sum(), INTERPOLATED))

    def _links(self, soundings: Survey, half_width: float) -> Survey:
        """Lines between neighbours in the graph of Urquhart (1980) that are close, or lie across the river."""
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
        pairs = pairs[((across > _LEAST_ACROSS * along) | (along < half_width / 2)) & (other_line == 0)]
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
        further = np.setdiff1d(line.steps(stations[side], math.inf), stations[side])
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
    further = line.steps(stations, max(half_width / _STEPS_PER_HALF_WIDTH, 1.0))
    all_stations = np.union1d(_rounded(stations), _rounded(further))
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
    for place, vertices in zip(np.searchsorted(all_stations, _rounded(stations)), sections):
        edges[place] = np.append(edges[place], vertices)
    return [polygon_wkb(convex_hull(_rows(np.concatenate(pair)))) for pair in zip(edges, edges[1:])]


def _rounded(stations: np.ndarray) -> np.ndarray:
    """So that the piece of a band between two of them has an area."""
    return np.rint(stations / _STRAIGHT) * _STRAIGHT
