"""Zones from a layer of polygons, lines or points, and the cells that they cover."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ..engine.runner import Journal
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.placing import Placer, Widths, locally_owned, reowned, shapes_of, within
from ..features.source import Features, FeatureSource, find_field, with_areas
from ..features.values import PerFeature
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.crs import period
from ..geo.geometry import dissolved
from ..geo.grid import Grid, Window
from ..geo.measures import Lengths
from ..kernels.geometry import coverage, lines, polygons
from ..kernels.geometry.buffers import buffered, corner_angles
from ..kernels.geometry.coverage import Coverage
from ..kernels.geometry.shapes import (
    LOW_Y,
    MARGIN,
    MOST_EXTENT,
    OPEN,
    OWNER,
    PART,
    Shapes,
    X,
    Y,
    combined,
    portions_of_paths,
    portions_of_shapes,
    sides_in,
    vertex_counts,
)
from ..kernels.runs import END, ID, START, move, no_runs, relabelled, union, whole_rows
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import UNWEIGHTED, occurring
from ..parameters import ZONAL_CELL_RULES, Options, choice, is_empty, is_zero, names, switch
from ..tables.columns import Contents, Geometries, ranks, side_by_side
from ..tables.destination import TableDestination
from ..tables.write import check_table
from .result import Zones

if TYPE_CHECKING:
    from .plan import ZonalPlan


## The parameters that describe the zones, checked before any feature is read.


_PLAIN_TABLES = (".csv", ".tsv", ".psv", ".dbf", ".ods", ".xlsx")


@dataclass(frozen=True)
class ZonesPlan:
    source: FeatureSource
    fields: tuple[str, ...]  # Features that share these form one zone. Without any, each feature is one.
    cell_rule: str
    keeps_geometry: bool
    width: PerFeature
    map_destination: TableDestination | None  # The file that must hold the geometries, if they are kept and saved.


def plan_zones(options: Options) -> ZonesPlan | None:
    cell_rule = choice("CELL_RULE", options.cell_rule, ZONAL_CELL_RULES)
    given_fields = names(options.zone_fields)
    keeps_geometry = switch("KEEP_GEOMETRY", options.keep_geometry)
    is_blank = options.width is None or (isinstance(options.width, str) and is_empty(options.width))
    width = 0 if is_blank else options.width
    if options.zones is None:
        if given_fields:
            raise TerraburnError("ZONE_FIELDS needs ZONES. Choose a layer, or clear the fields.")
        if keeps_geometry:
            raise TerraburnError("KEEP_GEOMETRY needs ZONES to take it from. Choose a layer, or turn it off.")
        if not is_zero(width):
            raise TerraburnError("WIDTH needs ZONES to widen. Choose a layer of lines or points, or set it to 0.")
        return None
    source = open_features(options.zones)
    fields = [find_field(source, "ZONE_FIELDS", name) for name in given_fields]
    is_map_saved = keeps_geometry and options.output is not None
    return ZonesPlan(
        source=source,
        fields=tuple(dict.fromkeys(fields)),
        cell_rule=cell_rule,
        keeps_geometry=keeps_geometry,
        width=PerFeature(source, "WIDTH", width, lowest=0),
        map_destination=_map_destination(options.output, source) if is_map_saved else None,
    )


def _map_destination(output: object, source: FeatureSource) -> TableDestination:
    destination = TableDestination("OUTPUT", output, source.files)
    suffix = destination.path.suffix.lower()
    if suffix in _PLAIN_TABLES:
        raise TerraburnError(
            f"OUTPUT is a {suffix} file, which holds no geometries. Write a .gpkg, or turn KEEP_GEOMETRY off."
        )
    return destination


## WIDTH, checked against the shapes that the zones turn out to have.


_METRES_AROUND_THE_EARTH = 4e7
_MOST_OF_THE_WAY_TO_A_POLE = 0.25  # A disc that reaches so far comes out about 0.4% too small.


def with_radii(
    own: Shapes, widths: np.ndarray, field: str | None, name: str, feedback: Feedback
) -> tuple[Shapes, np.ndarray]:
    """The shapes without the features that lack a width which they need, and half the width of each feature."""
    is_open = own.paths[:, PART] == OPEN
    has_lines = occurring(own.paths[is_open, OWNER], len(widths))
    has_wide_polygons = occurring(own.paths[~is_open, OWNER], len(widths)) & (widths > 0)
    if has_wide_polygons.any() and not has_lines.any():
        raise TerraburnError(
            f"WIDTH widens only lines and points, and '{name}' has only polygons. Buffer them first, or set WIDTH to 0."
        )
    if has_wide_polygons.any():
        feedback.warn(
            f"WIDTH widens only lines and points, so the polygons of {has_wide_polygons.sum():,} feature(s) of "
            f"'{name}' are taken as they are. To widen those too, buffer them first."
        )
    is_skipped = has_lines & np.isnan(widths)
    if is_skipped.any():
        origin = "" if field is None else f" in '{field}'"
        feedback.warn(
            f"{is_skipped.sum():,} feature(s) of '{name}' got no cells because their WIDTH is NULL, the first being "
            f"number {is_skipped.argmax() + 1}{origin}. With 0 they take the cells that they pass through."
        )
        own = own.of_owners(~is_skipped)
    return own, np.where(has_lines & ~is_skipped, widths / 2, 0.0)


def refuse_nearing_a_pole(placed: Shapes, radii: np.ndarray, grid: Grid, name: str) -> None:
    """On latitude and longitude, an outline is bent too much near a pole to give true shares."""
    full_turn = crs.full_turn(grid.crs)
    if not full_turn or not radii.any():
        return
    wide = placed.where(placed.paths[:, MARGIN] > 0)
    owners = wide.per_vertex(wide.paths[:, OWNER])
    _, latitudes = grid.to_map(wide.points[:, X], wide.points[:, Y])
    metres_to_pole = (1 / 4 - np.abs(latitudes) / full_turn) * _METRES_AROUND_THE_EARTH
    reaching = owners[radii[owners] > _MOST_OF_THE_WAY_TO_A_POLE * metres_to_pole]
    if len(reaching):
        raise TerraburnError(
            f"With its WIDTH, feature number {reaching[0] + 1} of '{name}' reaches over a quarter of the way to a "
            "pole, so CELL_RULE 'fraction' cannot find its shares on latitude and longitude. Use a raster in a "
            "projected CRS, or a smaller WIDTH."
        )


## The geometries that KEEP_GEOMETRY gives the zones.


def with_geometries(
    zones: Zones,
    features: Features,
    zone_of_feature: np.ndarray,
    failed: np.ndarray,
    destination: TableDestination | None,
    feedback: Feedback,
) -> Zones:
    """Refuses a file that cannot hold them. The `failed` features lie nowhere, so they are not united with others."""
    wkbs = features.geometries
    if not zones.are_features:
        feedback.phase("Dissolving the zones", 0.1)
        usable = np.setdiff1d(np.arange(len(wkbs)), failed)
        wkbs = dissolved([wkbs[one] for one in usable], zone_of_feature[usable], zones.count, feedback.advance)
    geometries = Geometries(wkbs, features.crs)
    if destination:
        columns = side_by_side(zones.columns, {"cells": np.zeros(zones.count)})
        check_table(destination, Contents(columns, geometries=geometries))
    return replace(zones, geometries=geometries)


## The cells of zones that have lines or points, with or without a width, and perhaps polygons too.


SMALLEST_SIDE = 64  # In cells. No window that is as small is halved, however crowded.


@dataclass(frozen=True)
class WideShapes:
    """Picklable. An owner here is all of a zone that has one width, and the owners are sorted by zone.

    The runs that it gives count from their window's corner, and have the zone as id.
    """

    shapes: Shapes  # In cells, with margins.
    zones: np.ndarray  # Of each owner.
    radii: np.ndarray  # Half the width of each owner, in metres.
    lengths: Lengths

    @staticmethod
    def of_features(shapes: Shapes, zone_of_feature: np.ndarray, widths: Widths) -> WideShapes:
        """From placed shapes that their features own."""
        codes = keys.pack([zone_of_feature, widths.radii])
        owner_of_feature, firsts = keys.number(codes, sort_by=codes)
        owned = reowned(shapes, owner_of_feature)
        return WideShapes(owned, zone_of_feature[firsts], widths.radii[firsts], widths.lengths)

    def within(self, window: Window) -> WideShapes | None:
        clipped = within(window, self.shapes)
        return None if clipped is None else self._only(clipped)

    def in_portions(self, window: Window) -> Iterator[WideShapes]:
        """Each has all that these have of some zones."""
        zone_of_path = self.zones[self.shapes.paths[:, OWNER]]
        return map(self._only, portions_of_paths(self.shapes, _extents(self.shapes, window), zone_of_path))

    def cells(self, window: Window, touched: bool) -> np.ndarray:
        """The `union` of the cells that a burn takes, by their centres or if they are touched."""
        rings = self._rings()
        inside = coverage.touched(rings, window) if touched else polygons.centres(rings, window)
        near = self._swept(self.radii, window, touched)
        return union(np.concatenate([inside, near]), window.shape) if len(inside) else near

    def fractions(self, window: Window) -> Coverage:
        """The share of each cell under polygons and widths. What has no width takes its cells whole."""
        passed = self._swept(np.where(self.radii == 0, 0, np.nan), window)
        return coverage.with_whole(self._shares(window), passed, window.shape)

    def _only(self, some: Shapes) -> WideShapes:
        shapes, owners = locally_owned(some)
        return replace(self, shapes=shapes, zones=self.zones[owners], radii=self.radii[owners])

    def _rings(self) -> Shapes:
        """The polygons, owned by their zones."""
        return reowned(self.shapes.where(self.shapes.paths[:, PART] != OPEN), self.zones)

    def _lines(self, is_wanted: np.ndarray) -> Shapes:
        """The lines and points of some owners."""
        paths = self.shapes.paths
        return self.shapes.where((paths[:, PART] == OPEN) & is_wanted[paths[:, OWNER]])

    def _swept(self, radii: np.ndarray, window: Window, touched: bool = False) -> np.ndarray:
        """The `union` of the cells on the lines and points, or within their owner's radius. NaN leaves one out."""
        wanted = self._lines(~np.isnan(radii))
        found = no_runs()
        if len(wanted.paths):
            ruler = self.lengths.ruler(window, wanted.widest_margin())
            # One zone may have any number of paths, whose runs are few once they are united.
            for some in portions_of_paths(wanted, _extents(wanted, window), np.arange(len(wanted.paths))):
                runs = lines.swept(some.points, lines.segments(some), radii, ruler, touched, window)
                found = union(np.concatenate([found, relabelled(runs, self.zones)]), window.shape)
        return found

    def _shares(self, window: Window) -> Coverage:
        """Of the polygons and of what has a width. The runs are in no order."""
        wide = self._lines(self.radii > 0)
        if not len(wide.paths):
            return coverage.fractions(self._rings(), window)
        is_one_zone = self.zones[0] == self.zones[-1]
        if is_one_zone and _extents(wide, window).sum() > MOST_EXTENT:  # Most of its outlines are then hidden.
            whole = self._wholly_covered(window)
            if (whole[:, END] - whole[:, START]).sum() == window.height * window.width:
                return Coverage(whole, np.ones(len(whole)))
            if max(window.shape) > SMALLEST_SIDE:
                return self._shares_by_halves(window)

        # A ring's corners lie up to a knot and two margins from the window, and all tiles must agree on them.
        knot = math.ceil(self.lengths.ruler(window, 0).spacing)
        ruler = self.lengths.ruler(window, 2 * wide.widest_margin() + knot)
        first_part = int(self.shapes.paths[:, PART].max()) + 1
        outlines = buffered(wide.points, lines.segments(wide), self.radii, ruler, window, first_part)
        return coverage.fractions(combined(self._rings(), reowned(outlines, self.zones)), window)

    def _wholly_covered(self, window: Window) -> np.ndarray:
        """The `union` of cells that lie deep inside a width. It lacks some along the outlines."""
        to_corner = self.lengths.most_metres_to_corner()
        return self._swept(np.where(self.radii > 2 * to_corner, self.radii - to_corner, np.nan), window)

    def _shares_by_halves(self, window: Window) -> Coverage:
        found = [Coverage(no_runs(), np.empty(0))]
        for half in window.halves(side_by_side=window.width >= window.height):
            if near := self.within(half):
                found.append(near._shares(half))
                move(found[-1].runs, half.top - window.top, half.left - window.left)
        return coverage.joined(found)


def _extents(shapes: Shapes, window: Window) -> np.ndarray:
    """For each path, about how many runs or corners it may make in a window."""
    heights, widths = sides_in(shapes, window)
    margins = shapes.paths[:, MARGIN]
    around = np.minimum(2 * margins, window.height) + np.minimum(2 * margins, window.width)
    corners = np.where(margins > 0, 2 * math.pi / corner_angles(margins), 0)
    return heights + widths + around + corners + vertex_counts(shapes.paths)


ZONE_TYPE = np.int32
FEWEST_CELLS = 4  # With a smaller zone, CELL_RULE 'auto' is 'fraction'.
SLACK = 0.5  # In cells. A raster that was clipped to the zones may end so far short of them.
_AREA_ROUNDING = 1e-6  # In cells.


class CoveredRuns(NamedTuple):
    """Some of the cells of a window that take part. A run's id is its index in the other arrays."""

    runs: np.ndarray
    weights: np.ndarray  # The share of each of its cells that a run covers, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # A column with the zone of each run, or none if there are no zones.


class Cover(Protocol):
    """Which cells take part, and in which zones. Picklable."""

    def within(self, window: Window) -> Cover | None:
        """The part of the cover that matters to a window; None if it covers nothing there."""

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        """In portions that are not empty, so that memory stays bounded however many zones overlap."""


class WholeGrid:
    """The cover of a run without zones."""

    def within(self, window: Window) -> Cover | None:
        return self

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        yield CoveredRuns(whole_rows(window.shape), UNWEIGHTED, [])


@dataclass(frozen=True)
class Valueless:
    """A cover in a window where every value raster is known to be empty, so that none needs to be read."""

    cover: Cover

    def within(self, window: Window) -> Cover | None:
        narrowed = self.cover.within(window)
        return None if narrowed is None else Valueless(narrowed)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        return self.cover.runs(window)


@dataclass(frozen=True)
class PolygonCover:
    shapes: Shapes  # In cells, each owned by the number of its zone.
    cell_rule: str

    def within(self, window: Window) -> Cover | None:
        clipped = within(window, self.shapes)
        return None if clipped is None else PolygonCover(clipped, self.cell_rule)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        shapes, zones = locally_owned(self.shapes)
        for some in portions_of_shapes(shapes, window, OWNER):
            covered = self._scanned(some, zones, window)
            if len(covered.runs):
                yield covered

    def _scanned(self, shapes: Shapes, zones: np.ndarray, window: Window) -> CoveredRuns:
        """`zones[owner]` is the zone of each of the shapes."""
        if self.cell_rule == "center":
            runs, shares = polygons.centres(shapes, window), UNWEIGHTED
        elif self.cell_rule == "touched":
            runs, shares = coverage.touched(shapes, window), UNWEIGHTED
        else:
            runs, shares = coverage.fractions(shapes, window)
        return _covered(runs, shares, zones[runs[:, ID]])


@dataclass(frozen=True)
class MixedCover:
    """Of zones among which are lines or points."""

    shapes: WideShapes
    cell_rule: str

    def within(self, window: Window) -> Cover | None:
        clipped = self.shapes.within(window)
        return None if clipped is None else MixedCover(clipped, self.cell_rule)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        for some in self.shapes.in_portions(window):
            zones, local_zones = np.unique(some.zones, return_inverse=True)
            local = replace(some, zones=local_zones)
            if self.cell_rule == "fraction":
                runs, shares = local.fractions(window)
            else:
                runs, shares = local.cells(window, touched=self.cell_rule == "touched"), UNWEIGHTED
            if len(runs):
                yield _covered(runs, shares, zones[runs[:, ID]])


def _covered(runs: np.ndarray, shares: np.ndarray, zone_of_run: np.ndarray) -> CoveredRuns:
    """Changes `runs`."""
    runs[:, ID] = np.arange(len(runs))
    return CoveredRuns(runs, shares, [zone_of_run.astype(ZONE_TYPE)])


def read_zones(run: ZonalPlan, plan: ZonesPlan, journal: Journal, feedback: Feedback) -> tuple[Zones, Cover, str]:
    """The zones, numbered as their rows will be sorted, their cover of the grid, and its cell rule."""
    source, grid, earth = plan.source, run.grid, run.earth
    feedback.phase("Reading the zones", 0.1)
    titles = plan.fields or source.attributes
    width_fields = [] if plan.width.field is None or plan.width.field in titles else [plan.width.field]
    features = source.read([*titles, *width_fields], feedback)
    journal.depend_on(features)
    feature_count = len(features.geometries)
    given_widths = plan.width.of(features)
    features = with_areas(features, given_widths, source.name, feedback)
    own, radii = with_radii(shapes_of(features, with_z=False), given_widths, plan.width.field, source.name, feedback)
    widths = Widths(radii, earth.lengths(feedback) if radii.any() else earth.rough_lengths())
    shapes, failed = Placer(features, source.name, grid, feedback, widths if radii.any() else None).place(own)

    columns = {title: features.columns[title] for title in titles}
    columns, zone_of_feature = _dissolved(columns) if plan.fields else _one_each(columns, feature_count)
    count = int(zone_of_feature.max(initial=-1)) + 1
    boxes = shapes.boxes()
    is_beyond = _reach_beyond(own, shapes, boxes, widths, grid)
    is_beyond[failed] = False  # They have had their own warning.
    zones = Zones(count, columns, not plan.fields, reach_beyond=occurring(zone_of_feature[is_beyond], count))

    cell_rule = plan.cell_rule
    if cell_rule == "auto":
        cell_rule = _suitable_rule(run, shapes, boxes, zone_of_feature, feedback)
    if cell_rule == "fraction":
        refuse_nearing_a_pole(shapes, radii, grid, source.name)
    if plan.keeps_geometry:
        zones = with_geometries(zones, features, zone_of_feature, failed, plan.map_destination, feedback)
    if (shapes.paths[:, PART] == OPEN).any():
        return zones, MixedCover(WideShapes.of_features(shapes, zone_of_feature, widths), cell_rule), cell_rule
    return zones, PolygonCover(reowned(shapes, zone_of_feature) if plan.fields else shapes, cell_rule), cell_rule


def _one_each(columns: dict[str, np.ndarray], count: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns of a zone for each of `count` features, and the zone of each feature."""
    return columns or {"zone": np.arange(1, count + 1)}, np.arange(count)


def _dissolved(columns: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The distinct rows of the features' columns, which are the zones, and the zone of each feature."""
    codes = keys.pack([ranks(column) for column in columns.values()])
    zone_of_feature, first_features = keys.number(codes, sort_by=codes)
    return {name: column[first_features] for name, column in columns.items()}, zone_of_feature


def _reach_beyond(own: Shapes, placed: Shapes, boxes: np.ndarray, widths: Widths, grid: Grid) -> np.ndarray:
    """For each feature, whether some of it lies outside the grid. `boxes` are those of its `placed` paths."""
    count = len(widths.radii)
    owners = placed.paths[:, OWNER]
    lows, highs = boxes[:, :2], boxes[:, 2:]
    if widths.radii.any():
        radii = np.where(placed.paths[:, PART] == OPEN, widths.radii[owners], 0)
        reach = radii[:, None] * widths.lengths.cells_per_metre(boxes[:, LOW_Y].clip(0, grid.height - 1))
        lows, highs = lows - reach, highs + reach
    sides = np.array([grid.width, grid.height])
    is_outside = (lows < -SLACK) | (highs > sides + SLACK) | (highs < 0) | (lows > sides)
    turn = period(grid.crs)
    goes_round = turn and grid.rows_are_level and (grid.width + SLACK) * abs(grid.transform[1]) >= turn
    is_path_beyond = is_outside[:, Y] if goes_round else is_outside[:, X] | is_outside[:, Y]
    # Placing drops the paths that are far away.
    has_lost_paths = np.bincount(owners, minlength=count) < np.bincount(own.paths[:, OWNER], minlength=count)
    return occurring(owners[is_path_beyond], count) | has_lost_paths


def _suitable_rule(
    run: ZonalPlan, shapes: Shapes, boxes: np.ndarray, zone_of_feature: np.ndarray, feedback: Feedback
) -> str:
    """What CELL_RULE 'auto' stands for. Only the rings count that lie where a cell can take part."""
    extent = run.grid.window
    for grouper in run.groupers:
        if not grouper.counts_missing:  # So a value raster that reaches further cannot change the rule.
            extent = extent.overlap(grouper.raster.extent()) or extent
    overlaps = (boxes[:, 2:] > (extent.left, extent.top)) & (boxes[:, :2] < (extent.right, extent.bottom))
    rings = np.flatnonzero(overlaps[:, X] & overlaps[:, Y] & (shapes.paths[:, PART] != OPEN))
    zone_of_ring = zone_of_feature[shapes.paths[rings, OWNER]]
    ring_areas, ring_lengths = (sizes[rings] for sizes in coverage.ring_sizes(*shapes))
    # The largest ring of a polygon is its outline, and the others are its holes.
    firsts = np.flatnonzero(np.diff(shapes.paths[rings, PART], prepend=OPEN))
    polygon_areas = 2 * np.maximum.reduceat(ring_areas, firsts) - np.add.reduceat(ring_areas, firsts)
    areas = np.bincount(zone_of_ring[firsts], polygon_areas)
    has_polygons = occurring(zone_of_ring, len(areas))
    if small := np.count_nonzero(has_polygons & (areas < FEWEST_CELLS - _AREA_ROUNDING)):
        feedback.note(f"CELL_RULE is 'fraction', since {small:,} zone(s) are smaller than {FEWEST_CELLS} cells.")
        return "fraction"

    # A polygon whose area exceeds half its perimeter holds the centre of a cell. A thinner one may miss them all.
    is_thin = areas <= np.bincount(zone_of_ring, ring_lengths) / 2
    thin = reowned(shapes.select(rings[is_thin[zone_of_ring]]), zone_of_feature)
    if missing := _count_without_centres(thin, run.tiling, extent, feedback):
        feedback.note(f"CELL_RULE is 'fraction', since {missing:,} zone(s) are too thin to hold a cell's centre.")
        return "fraction"
    feedback.note(f"CELL_RULE is 'center', since no polygon zone is smaller than {FEWEST_CELLS} cells.")
    return "center"


def _count_without_centres(shapes: Shapes, tiling: Tiling, extent: Window, feedback: Feedback) -> int:
    """How many of the shapes' owners hold the centre of no cell in the extent."""
    has_none = occurring(shapes.paths[:, OWNER], 0)
    whole: Cover = PolygonCover(shapes, "center")
    only_cancelling = QuietFeedback(lambda *_: feedback.advance())
    for tile in tiling.search(whole, lambda window, cover: cover.within(window), only_cancelling):
        feedback.advance()
        if window := tiling.window(tile.index).overlap(extent):
            for covered in tile.payload.runs(window):
                has_none[covered.keys[0]] = False
    return int(has_none.sum())
