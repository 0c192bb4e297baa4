"""Banks outside a shape and tapers inside it: the cells whose level depends on their distance from its outline.

The outlines of polygons are placed a second time, as lines, because placing gives a ring edges that it does not have:
it crops the ring, and closes it along the edge of the map. A taper of several polygons is measured from the outline of
their union.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from osgeo import gdal, ogr

from ..engine.runner import Runner, run_here
from ..features.source import Features
from ..feedback import Feedback, stop_if_over
from ..gdal_utils import translating_errors
from ..geo import crs
from ..geo.geometry import bytes_in, linear_wkb, linear_wkbs, parts_of, valid_polygons
from ..geo.grid import Grid, Window
from ..geo.measures import cell_metres
from ..kernels.geometry.lines import SEGMENT_OWNER, rasterize_lines
from ..kernels.geometry.nearest import nearest
from ..kernels.geometry.outlines import united_outlines
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes, combined, concatenated
from ..kernels.geometry.wkb import from_wkb
from ..kernels.paint import AND_THE_RIM
from ..kernels.runs import (
    END,
    ID,
    ROW,
    START,
    cell_count,
    holds,
    move,
    portions,
    ranges,
    relabelled,
    runs_before,
    single_cells,
    without,
)
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import highest_by, lowest_by, occurring
from .lines import NearestSearch, TileSegments, cells_among, distinct_cells, grouped

CRACK = 0.01  # In cells. The pieces of a region touch if they are nearer to each other than this.
MOST_UNITED_BYTES = 2**19  # Of the geometries that one task unites.
_SEGMENTS_PER_QUARTER = 2  # Of the circles that close a crack, whose shape does not matter.
_SAME_METRES = 1e-9


@dataclass
class TileSlopes:
    """The banks and tapers of a tile.

    Runs have the region as id. Those that are given or returned without a window count from the corner of `seen`.
    """

    seen: Window
    segments: TileSegments
    # An entry per region. Lengths are in metres, and 0 where there is no bank or no taper.
    bank_widths: np.ndarray
    rises: np.ndarray  # As `bank_level` takes them.
    tapers: np.ndarray
    chains: np.ndarray | None  # Only if lines are joined.
    # If polygons take all cells that they touch: a `union` of those whose centre they hold, where a taper is asked for.
    centres: np.ndarray | None
    rim: float  # As `bank_step` takes it.

    def bank_runs(self, shape_runs: np.ndarray) -> np.ndarray:
        """The cells around the regions' own, which are a `union`, that their banks may reach."""
        buffers = self.segments.buffers
        widths = self.bank_widths[buffers.regions]
        radii = np.where(widths > 0, (buffers.radii + widths) * AND_THE_RIM, np.nan)
        return without(self.segments.cells_within(radii, self.seen), shape_runs)

    def taper_runs(self, polygon_runs: np.ndarray) -> np.ndarray:
        """Those cells of a `union` that may be too near to an outline to get their whole depth."""
        buffers = self.segments.buffers
        tapers = self.tapers[buffers.regions]
        near_runs = self.segments.cells_within(np.where(buffers.is_outline & (tapers > 0), tapers, np.nan), self.seen)
        return without(polygon_runs, without(polygon_runs, near_runs))

    def depth_shares(self, runs: np.ndarray, window: Window) -> np.ndarray:
        """For the cells of `single_cells(runs)`, which are among the `taper_runs`, the share of the depth they get."""
        cells = single_cells(runs)
        metres = self._to_outlines.nearest(runs, window).metres
        shares = np.minimum(metres / self.tapers[cells[:, ID]], 1.0)
        if self.centres is None:
            return shares
        move(cells, window.top - self.seen.top, window.left - self.seen.left)
        return np.where(holds(self.centres, cells, self.seen.shape), shares, 0.0)

    def distances(self, runs: np.ndarray, window: Window) -> Distances:
        """For the cells of `single_cells(runs)`, which are among the `bank_runs`, their distance from the shape.

        The lines of a chain have one bank between them, as one line would. So for a cell that is nearer to another of
        them, the distance is infinite.
        """
        own = self._to_shapes.distances(runs, window)
        if self.chains is None:
            return own
        is_anothers = self._to_chains.distances(runs, window).metres < own.metres - _SAME_METRES
        return own._replace(metres=np.where(is_anothers, np.inf, own.metres))

    @cached_property
    def _to_outlines(self) -> NearestSearch:
        return self.segments.search(self.segments.buffers.is_outline)

    @cached_property
    def _to_shapes(self) -> _DistanceSearch:
        return _DistanceSearch(self.segments)

    @cached_property
    def _to_chains(self) -> _DistanceSearch:
        return _DistanceSearch(self.segments, self.chains)


class Distances(NamedTuple):
    """An entry per cell."""

    metres: np.ndarray  # From its centre to the nearest shape: a line with its width, or an outline. Not negative.
    is_to_outline: np.ndarray


class _DistanceSearch:
    """How far cells lie from the shapes of their region or group. It is made once for a tile.

    Of two segments with different widths the further may be the nearer shape. So a group's segments are searched by
    *kind*: its outlines are one, and so are its lines of each width. Most groups have a single kind. Where there are
    several, each is asked only for the cells that it reaches.
    """

    def __init__(self, segments: TileSegments, groups: np.ndarray | None = None) -> None:
        buffers = segments.buffers
        self._points, self._metric, self._groups = segments.points, segments.metric, groups
        group_of_owner = grouped(buffers.regions, groups)
        drawn = np.flatnonzero(occurring(segments.pieces[:, SEGMENT_OWNER], len(buffers.radii)))
        codes = keys.pack([group_of_owner[drawn], buffers.is_outline[drawn].view(np.uint8), buffers.radii[drawn]])
        kinds, examples = keys.number(codes, sort_by=codes)
        # An entry per kind, in the order of the groups:
        self._group_of_kind = group_of_owner[drawn[examples]]
        self._radii, self._is_outline = buffers.radii[drawn[examples]], buffers.is_outline[drawn[examples]]
        self._reaches = highest_by(kinds, buffers.reaches[drawn], len(examples)) * AND_THE_RIM

        kind_of_owner = np.zeros(len(buffers.radii), np.int64)
        kind_of_owner[drawn] = kinds
        pieces = segments.pieces.copy()
        pieces[:, SEGMENT_OWNER] = kind_of_owner[pieces[:, SEGMENT_OWNER]]
        self._pieces = pieces[np.argsort(pieces[:, SEGMENT_OWNER], kind="stable")]
        self._kind_counts = np.bincount(self._group_of_kind, minlength=group_of_owner.max() + 1)
        self._first_kinds = np.cumsum(self._kind_counts) - self._kind_counts
        self._reached: dict[Window, tuple[np.ndarray, np.ndarray]] = {}

    def distances(self, runs: np.ndarray, window: Window) -> Distances:
        """For the cells of `single_cells(runs)`. It is infinite for some that lie beyond the reach of all shapes."""
        distinct, own_cells = distinct_cells(runs, self._groups, window)
        counts = self._kind_counts[distinct[:, ID]]
        if (counts == 1).all():
            found = self._to_kinds(relabelled(distinct, self._first_kinds), window)
        else:
            parts, holders = self._by_kind(distinct, counts, window)
            found = _least(self._to_kinds(parts, window), cells_among(distinct, holders, parts), cell_count(distinct))
        return Distances(np.maximum(found.metres, 0)[own_cells], found.is_to_outline[own_cells])

    def _to_kinds(self, runs: np.ndarray, window: Window) -> Distances:
        """For runs that have the kind as id. The metres are negative within a line."""
        lengths = runs[:, END] - runs[:, START]
        metres = nearest(self._points, self._pieces, runs, self._metric, window).metres
        metres -= self._radii[runs[:, ID]].repeat(lengths)
        return Distances(metres, self._is_outline[runs[:, ID]].repeat(lengths) & np.isfinite(metres))

    def _by_kind(self, runs: np.ndarray, counts: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The parts of some groups' runs that each kind is to be asked for, sorted by it, and the run of each part.

        `counts` holds the number of kinds for each run.
        """
        reached, first_runs = self._reached_in(window)
        groups = np.unique(runs[counts > 1, ID])
        firsts = first_runs[self._first_kinds[groups]]
        stops = first_runs[self._first_kinds[groups] + self._kind_counts[groups]]
        asked = reached[ranges(firsts, stops - firsts)]
        of_several, holders = _overlaps(asked, self._group_of_kind, runs, window)

        alone = np.flatnonzero(counts == 1)
        parts = np.concatenate([of_several, relabelled(runs[alone], self._first_kinds)])
        order = np.argsort(parts[:, ID], kind="stable")
        return parts[order], np.concatenate([holders, alone])[order]

    def _reached_in(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The `union` of the cells that the kinds reach which share their group, and where each kind begins in it."""
        if window not in self._reached:
            shares_group = self._kind_counts[self._group_of_kind] > 1
            pieces = self._pieces[shares_group[self._pieces[:, SEGMENT_OWNER]]]
            runs = rasterize_lines(self._points, pieces, self._reaches, self._metric, False, window, rough=True)
            self._reached[window] = runs, np.searchsorted(runs[:, ID], np.arange(len(self._reaches) + 1))
        return self._reached[window]


def _overlaps(runs: np.ndarray, ids: np.ndarray, others: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The parts of the runs that lie in a run of a `union` whose id is `ids[id]`, and for each that run's index."""
    first_cells = relabelled(runs, ids)
    last_cells = first_cells.copy()
    last_cells[:, START] = last_cells[:, END] - 1
    firsts = np.maximum(runs_before(others, first_cells, window.shape), 0)
    counts = runs_before(others, last_cells, window.shape) + 1 - firsts
    parts, holders = runs.repeat(counts, axis=0), ranges(firsts, counts)
    parts[:, START] = np.maximum(parts[:, START], others[holders, START])
    parts[:, END] = np.minimum(parts[:, END], others[holders, END])
    is_alike = (ids[parts[:, ID]] == others[holders, ID]) & (parts[:, ROW] == others[holders, ROW])
    is_kept = is_alike & (parts[:, START] < parts[:, END])
    return parts[is_kept], holders[is_kept]


def _least(found: Distances, cells: np.ndarray, count: int) -> Distances:
    """For each of `count` cells, the least of its entries. A line wins over an outline that is equally near."""
    to_lines, to_outlines = (
        np.fmin(lowest_by(cells[is_such], found.metres[is_such], count), np.inf)
        for is_such in (~found.is_to_outline, found.is_to_outline)
    )
    return Distances(np.minimum(to_lines, to_outlines), to_outlines < to_lines)


def outlines_of(shapes: Shapes, is_wanted: np.ndarray) -> Shapes:
    """Copies of the rings of some owners, as lines."""
    rings = shapes.where((shapes.paths[:, PART] != OPEN) & is_wanted[shapes.paths[:, OWNER]])
    outlines = Shapes(rings.points.copy(), rings.paths.copy())
    outlines.paths[:, PART] = OPEN
    return outlines


def outlines_of_unions(
    features: Features, regions: list[list[int]], grid: Grid, runner: Runner, feedback: Feedback
) -> Shapes:
    """From the features of some regions, an outline for each in their own CRS, owned by its first feature."""
    crack = CRACK * float(cell_metres(grid).min()) / crs.metres_per_unit(features.crs or grid.crs)
    wkbs = [[features.geometries[one] or b"" for one in members] for members in regions]
    first_features = np.array([members[0] for members in regions])
    sizes = np.array(list(map(bytes_in, wkbs)))
    tasks = [partial(_united, wkbs[some], first_features[some], crack) for some in portions(sizes, MOST_UNITED_BYTES)]
    return concatenated(run_here(tasks, runner, feedback))


def _united(regions: Sequence[Sequence[bytes]], owners: np.ndarray, crack: float) -> Shapes:
    """`outline_of_union` for the geometries of each region, as lines of its owner.

    The kernel unites pieces that are apart, fit exactly or clearly overlap, and many times faster than GEOS. It leaves
    to that only the regions that may have a crack to close.
    """
    shapes = from_wkb(linear_wkbs([wkb for wkbs in regions for wkb in wkbs]), 2)
    rings = shapes.where(shapes.paths[:, PART] != OPEN)
    rings.paths[:, OWNER] = np.arange(len(regions)).repeat(list(map(len, regions)))[rings.paths[:, OWNER]]
    outlines, cracked = united_outlines(rings, crack)
    mended = [b""] * len(regions)
    for region in cracked.tolist():
        stop_if_over()
        mended[region] = outline_of_union(regions[region], crack)
    outlines = combined(outlines, from_wkb(mended, 2))
    outlines.paths[:, OWNER] = owners[outlines.paths[:, OWNER]]
    return outlines


def outline_of_union(wkbs: Sequence[bytes], crack: float) -> bytes:
    """The outline of all polygons in some geometries, without the edges along which they touch each other.

    Pieces seldom fit exactly, so two that are less than `crack` apart count as touching.
    """
    with (
        translating_errors("unite the polygons of a region", "Repair the layer with Fix geometries."),
        gdal.quiet_errors(),
    ):
        pieces = ogr.Geometry(ogr.wkbMultiPolygon)
        for wkb in wkbs:
            for polygon in _polygons_in(ogr.CreateGeometryFromWkb(linear_wkb(wkb))):
                for valid in [polygon] if polygon.IsValid() else valid_polygons(polygon):
                    pieces.AddGeometry(valid)
        if pieces.IsEmpty():
            return b""
        if len(wkbs) == 1 and pieces.IsValid():  # Its parts are meant to be apart.
            return bytes(pieces.Boundary().ExportToIsoWkb(ogr.wkbNDR))
        union = pieces.UnionCascaded()
        # This has no cracks, and lies just inside the true outline, which so keeps its vertices.
        inside = union.Buffer(crack / 2, _SEGMENTS_PER_QUARTER).Buffer(-1.5 * crack, _SEGMENTS_PER_QUARTER)
        return bytes(union.Boundary().Difference(inside).ExportToIsoWkb(ogr.wkbNDR))


def _polygons_in(geometry: ogr.Geometry) -> list[ogr.Geometry]:
    geometry.FlattenTo2D()
    geometry.CloseRings()
    return [part for part in parts_of(geometry) if part.GetGeometryType() == ogr.wkbPolygon]
