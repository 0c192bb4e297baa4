"""The zones of a run: checking their parameters, reading and placing them, and choosing their CELL_RULE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine.checkpoint import Checkpoint
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..features.dxf import with_areas
from ..features.opening import open_features
from ..features.placing import Placer, Widths, shapes_of
from ..features.source import Features, FeatureSource, find_field
from ..features.values import PerFeature, fields_of
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.crs import columns_per_turn
from ..geo.geometry import dissolved
from ..geo.grid import Grid, Window
from ..geo.measures import Measures
from ..kernels.geometry import coverage
from ..kernels.geometry.shapes import (
    LOW_Y,
    MARGIN,
    OPEN,
    OWNER,
    PART,
    Shapes,
    X,
    Y,
    reowned,
)
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import occurring
from ..parallel import in_parallel
from ..parameters import Options
from ..parsing import is_empty, is_zero, names
from ..tables.columns import Contents, Geometries, ranks, side_by_side
from ..tables.destination import TableDestination
from ..tables.write import check_table
from .groupers import Grouper
from .rasterize import PlacedZones, PolygonZones, placed_zones

_FEWEST_CELLS = 4  # With a smaller zone, CELL_RULE 'auto' is 'fraction'.
_AREA_ROUNDING = 1e-6  # In cells.
_SLACK = 0.5  # In cells. A raster that was clipped to the zones may end so far short of them.
_METRES_AROUND_THE_EARTH = 4e7
_MOST_OF_THE_WAY_TO_A_POLE = 0.25  # A disc that reaches so far comes out about 0.4% too small.
_VERTICES_AT_ONCE = 2**18  # On one thread.
_PLAIN_TABLES = (".csv", ".tsv", ".psv", ".dbf", ".ods", ".xlsx")


@dataclass(frozen=True)
class ZonesPlan:
    """The parameters that describe the zones, checked before any feature is read."""

    source: FeatureSource
    fields: tuple[str, ...]  # Features that share these form one zone. Without any, each feature is one.
    cell_rule: str
    keeps_geometry: bool
    has_subtotals: bool
    width: PerFeature
    map_destination: TableDestination | None  # The file that must hold the geometries, if they are kept and saved.


@dataclass(frozen=True)
class Zones:
    """All zones, with or without cells."""

    count: int
    columns: Mapping[str, np.ndarray]  # An entry per zone.
    are_features: bool  # If not, each stands for a distinct row of the columns.
    reach_beyond: np.ndarray  # For each zone, whether some of it lies outside the grid.
    cell_rule: str  # Never 'auto'.
    geometries: Geometries | None = None  # One for each zone, if the rows are to carry them.
    # With SUBTOTALS, how many fields count for each zone. The layer's own zones come first, and only those have an
    # entry in `reach_beyond`.
    levels: np.ndarray | None = None


def plan_zones(options: Options) -> ZonesPlan | None:
    cell_rule = options.cell_rule
    source = None if options.zones is None else open_features(options.zones)
    fields = zone_fields_of(source, options.zone_fields)
    keeps_geometry = options.keep_geometry
    is_blank = options.width is None or (isinstance(options.width, str) and is_empty(options.width))
    width = 0 if is_blank else options.width
    if source is None:
        if keeps_geometry:
            raise TerraburnError("KEEP_GEOMETRY needs ZONES to take it from. Choose a layer, or turn it off.")
        if options.subtotals:
            raise TerraburnError("SUBTOTALS needs ZONES to add up. Choose a layer and its ZONE_FIELDS, or turn it off.")
        if not is_zero(width):
            raise TerraburnError("WIDTH needs ZONES to widen. Choose a layer of lines or points, or set it to 0.")
        return None
    is_map_saved = keeps_geometry and options.output is not None
    return ZonesPlan(
        source=source,
        fields=fields,
        cell_rule=cell_rule,
        keeps_geometry=keeps_geometry,
        has_subtotals=options.subtotals,
        width=PerFeature(source, "WIDTH", width, lowest=0),
        map_destination=_map_destination(options.output, source) if is_map_saved else None,
    )


def zone_fields_of(source: FeatureSource | None, given: object) -> tuple[str, ...]:
    """ZONE_FIELDS, each once and as the zones spell it."""
    if source is not None:
        return tuple(dict.fromkeys(find_field(source, "ZONE_FIELDS", name) for name in names(given)))
    if names(given):
        raise TerraburnError("ZONE_FIELDS needs ZONES. Choose a layer, or clear the fields.")
    return ()


def _map_destination(output: object, source: FeatureSource) -> TableDestination:
    destination = TableDestination("OUTPUT", output, source.files)
    suffix = destination.path.suffix.lower()
    if suffix in _PLAIN_TABLES:
        raise TerraburnError(
            f"OUTPUT is a {suffix} file, which holds no geometries. Write a .gpkg, or turn KEEP_GEOMETRY off."
        )
    return destination


def read_zones(
    plan: ZonesPlan,
    grid: Grid,
    measures: Measures,
    tiling: Tiling,
    groupers: Sequence[Grouper],
    checkpoint: Checkpoint,
    feedback: Feedback,
) -> tuple[Zones, PlacedZones]:
    """The zones, numbered as their rows will be sorted, and their shapes on the grid."""
    source = plan.source
    feedback.phase("Reading the zones", 0.1)
    titles = plan.fields or source.attributes
    features = source.read(list(dict.fromkeys([*titles, *fields_of([plan.width])])), feedback)
    checkpoint.depend_on(features)
    given_widths = plan.width.of(features)
    features = with_areas(features, given_widths, source.name, feedback)
    unplaced, radii = _with_radii(shapes_of(features, with_z=False), given_widths, plan, feedback)
    widths = Widths(radii, measures.lengths(feedback) if radii.any() else measures.rough_lengths())
    shapes, failed = Placer(features, source.name, grid, feedback, widths if radii.any() else None).place(unplaced)

    columns, zone_of_feature = _numbered(features, titles, are_features=not plan.fields)
    count = int(zone_of_feature.max(initial=-1)) + 1
    boxes = shapes.boxes()
    is_beyond = _reach_beyond(unplaced, shapes, boxes, widths, grid)
    is_beyond[failed] = False  # They have had their own warning.

    cell_rule = plan.cell_rule
    if cell_rule == "auto":
        cell_rule = _suitable_rule(shapes, boxes, zone_of_feature, _labelled_extent(grid, groupers), tiling, feedback)
    if cell_rule == "fraction":
        _refuse_nearing_a_pole(shapes, radii, grid, source.name)
    zones = Zones(count, columns, not plan.fields, occurring(zone_of_feature[is_beyond], count), cell_rule)
    if plan.keeps_geometry:
        zones = _with_geometries(zones, features, zone_of_feature, failed, plan.map_destination, feedback)
    return zones, placed_zones(shapes, zone_of_feature if plan.fields else None, widths, cell_rule)


def _with_radii(unplaced: Shapes, widths: np.ndarray, plan: ZonesPlan, feedback: Feedback) -> tuple[Shapes, np.ndarray]:
    """The shapes without the features that lack a width which they need, and half the width of each feature."""
    name, field = plan.source.name, plan.width.field
    is_open = unplaced.paths[:, PART] == OPEN
    has_lines = occurring(unplaced.paths[is_open, OWNER], len(widths))
    has_wide_polygons = occurring(unplaced.paths[~is_open, OWNER], len(widths)) & (widths > 0)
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
        unplaced = unplaced.of_owners(~is_skipped)
    return unplaced, np.where(has_lines & ~is_skipped, widths / 2, 0.0)


def _numbered(
    features: Features, titles: Sequence[str], are_features: bool
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns of the zones, and the zone of each feature. Zones are the features, or else their distinct rows."""
    columns = {title: features.columns[title] for title in titles}
    if are_features:
        numbers = np.arange(len(features.geometries))
        return columns or {"zone": numbers + 1}, numbers
    codes = keys.pack([ranks(column) for column in columns.values()])
    zone_of_feature, first_features = keys.number(codes, sort_by=codes)
    return {name: column[first_features] for name, column in columns.items()}, zone_of_feature


def _reach_beyond(unplaced: Shapes, placed: Shapes, boxes: np.ndarray, widths: Widths, grid: Grid) -> np.ndarray:
    """For each feature, whether some of it lies outside the grid. `boxes` are those of its `placed` paths."""
    count = len(widths.radii)
    owners = placed.paths[:, OWNER]
    lows, highs = boxes[:, :2], boxes[:, 2:]
    if widths.radii.any():
        radii = np.where(placed.paths[:, PART] == OPEN, widths.radii[owners], 0)
        reach = radii[:, None] * widths.lengths.cells_per_metre(boxes[:, LOW_Y].clip(0, grid.height - 1))
        lows, highs = lows - reach, highs + reach
    sides = np.array([grid.width, grid.height])
    is_outside = (lows < -_SLACK) | (highs > sides + _SLACK) | (highs < 0) | (lows > sides)
    goes_round = grid.width + _SLACK >= columns_per_turn(grid)
    is_path_beyond = is_outside[:, Y] if goes_round else is_outside[:, X] | is_outside[:, Y]
    # Placing drops the paths that are far away.
    has_dropped_paths = np.bincount(owners, minlength=count) < np.bincount(unplaced.paths[:, OWNER], minlength=count)
    return occurring(owners[is_path_beyond], count) | has_dropped_paths


def _labelled_extent(grid: Grid, groupers: Sequence[Grouper]) -> Window:
    """Where a cell can take part. A value raster that reaches further must not change the rule."""
    extent = grid.window
    for grouper in groupers:
        if not grouper.counts_missing:
            extent = extent.overlap(grouper.raster.extent()) or extent
    return extent


def _suitable_rule(
    shapes: Shapes, boxes: np.ndarray, zone_of_feature: np.ndarray, extent: Window, tiling: Tiling, feedback: Feedback
) -> str:
    """What CELL_RULE 'auto' stands for. Only the rings count that reach the extent."""
    overlaps = (boxes[:, 2:] > (extent.left, extent.top)) & (boxes[:, :2] < (extent.right, extent.bottom))
    rings = np.flatnonzero(overlaps[:, X] & overlaps[:, Y] & (shapes.paths[:, PART] != OPEN))
    zone_of_ring = zone_of_feature[shapes.paths[rings, OWNER]]
    sizes = in_parallel(lambda some: coverage.ring_sizes(*some), shapes.in_portions(_VERTICES_AT_ONCE))
    ring_areas, ring_lengths = (np.concatenate(parts)[rings] for parts in zip(*sizes))
    # The largest ring of a polygon is its outline, and the others are its holes.
    firsts = np.flatnonzero(np.diff(shapes.paths[rings, PART], prepend=OPEN))
    polygon_areas = 2 * np.maximum.reduceat(ring_areas, firsts) - np.add.reduceat(ring_areas, firsts)
    areas = np.bincount(zone_of_ring[firsts], polygon_areas)
    has_polygons = occurring(zone_of_ring, len(areas))
    if small := np.count_nonzero(has_polygons & (areas < _FEWEST_CELLS - _AREA_ROUNDING)):
        feedback.note(f"CELL_RULE is 'fraction', since {small:,} zone(s) are smaller than {_FEWEST_CELLS} cells.")
        return "fraction"

    # A polygon whose area exceeds half its perimeter holds the centre of a cell. A thinner one may miss them all.
    is_thin = areas <= np.bincount(zone_of_ring, ring_lengths) / 2
    thin = reowned(shapes.select(rings[is_thin[zone_of_ring]]), zone_of_feature)
    if missing := _count_without_centres(thin, tiling, extent, feedback):
        feedback.note(f"CELL_RULE is 'fraction', since {missing:,} zone(s) are too thin to hold a cell's centre.")
        return "fraction"
    feedback.note(f"CELL_RULE is 'center', since no polygon zone is smaller than {_FEWEST_CELLS} cells.")
    return "center"


def _count_without_centres(shapes: Shapes, tiling: Tiling, extent: Window, feedback: Feedback) -> int:
    """How many of the shapes' owners hold the centre of no cell in the extent."""
    has_none = occurring(shapes.paths[:, OWNER], 0)
    whole: PlacedZones = PolygonZones(shapes, "center")
    only_cancelling = QuietFeedback(lambda *_: feedback.advance())
    for tile in tiling.search(whole, lambda window, zones: zones.within(window), only_cancelling):
        feedback.advance()
        if window := tiling.window(tile.index).overlap(extent):
            for covered in tile.payload.runs(window):
                has_none[covered.keys[0]] = False
    return int(has_none.sum())


def _refuse_nearing_a_pole(placed: Shapes, radii: np.ndarray, grid: Grid, name: str) -> None:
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


def _with_geometries(
    zones: Zones,
    features: Features,
    zone_of_feature: np.ndarray,
    failed: np.ndarray,
    destination: TableDestination | None,
    feedback: Feedback,
) -> Zones:
    """The zones with the geometries of KEEP_GEOMETRY. Refuses a file that cannot hold them.

    The `failed` features lie nowhere, so they are not united with others.
    """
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
