"""Regions from features: reading a layer, placing it on the DEM, and telling of the features that get no cell.

The layer goes through in batches, twice. First each batch is read and checked. Only then is all known that holds for
the whole layer, such as its widest feature, which decides where shapes in another CRS are cropped. Each batch is then
placed, and cut into a piece for each tile that it reaches. Batches and pieces are spilled to the output's scratch
folder, since the system's temporary one may be in memory. Warnings are counted over all batches.

The owner of a path is the index of its feature in the batch. Where a polygon has a bank or a taper, its outline is
placed too, as lines whose owner is that index plus the number of features in the batch.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..dem.paint import check_rounding
from ..dem.plan import sample_report_of_features
from ..dem.sampling import LineSampler
from ..dem.z_unit import heights_per_z
from ..engine.groups import Groups
from ..engine.runner import Runner
from ..engine.seams import shared_numbers, spans_tiles
from ..engine.tiling import LazyTiles, Tile
from ..errors import TerraburnError
from ..features.dxf import with_areas
from ..features.placing import Failures, Placer, Widths, near_owners, shapes_of, within
from ..features.source import Features, batches_of
from ..features.values import fields_of
from ..feedback import Feedback
from ..geo.measures import Lengths
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes, Z, combined
from ..kernels.statistics.summaries import highest_by, occurring
from ..outputs.staging import Stage
from ..spill import SpilledArray, SpilledArrays
from ..tables.columns import Contents
from ..tables.write import check_table
from .banks import outlines_of, outlines_of_unions
from .levees import halo_for, needed_bank_widths
from .line_ends import LineEnds, lacks_an_end, only_lines
from .lines import Buffers
from .methods import LineMethod
from .plan import REGIONS_COLUMNS, BurnPlan, FeaturePlan
from .rasterize import Rasterizer, TileFeatures, TileStore
from .regions import FeatureGroups, RegionsIn
from .report import feature_report
from .topology import Topology, topology_of
from .widths_and_depths import Dimensions, LayerDimensions
from .z_values import validate_z


class _FeatureBatch(NamedTuple):
    """Features that have been checked."""

    features: Features
    own: Shapes  # In their own CRS. Placing may change them.
    groups: FeatureGroups
    dimensions: Dimensions


class _PlacedBatch(NamedTuple):
    shapes: Shapes  # Those that will be burned, in cells.
    buffers: Buffers
    topology: Topology | None  # Only if lines have levels of their own, and a width or a bank.
    polygon_heights: np.ndarray | None  # For each region, if the method needs Z.
    # An entry per feature:
    has_geometry: np.ndarray
    is_near: np.ndarray  # To the DEM. Those that were skipped with a warning of their own do not count as near.
    is_burned: np.ndarray  # It is near, and has no NULL in a number that its burn needs.
    reported_count: int  # How many were skipped with a warning of their own.


class FeatureSurvey:
    """A `Survey`. It reads all features, but of the DEM only the cells under a suspect Z or the ends of lines."""

    regions_overlap = True

    def __init__(
        self, plan: BurnPlan, layer: FeaturePlan, stage: Stage, store: TileStore, runner: Runner, feedback: Feedback
    ) -> None:
        """It fills the store, and its tiles can be had until that is closed. The stage is that of the output."""
        self._plan, self._layer, self._store, self._runner, self._feedback = plan, layer, store, runner, feedback
        self._copied_fields = layer.reported_fields if plan.reports else []
        self._halo = 1 if plan.rule.samples_the_shore else 0
        self._dimensions = LayerDimensions(plan, layer)
        self._counts = _Counts()
        self._failures = Failures()
        self.shared_count = 0
        self.bank_halo = 0  # The cells around a tile in which its banks look for their toes.

        queue = _BatchQueue(stage)
        self._read(queue)
        share = 0.02 / len(queue)
        while queue:
            self._add_to_store(queue.take(feedback), share, is_last=not queue)

        rasterizer = Rasterizer(plan.dem.grid.window, self._lengths(), layer.takes_touched, self._halo)
        self.regions_in: RegionsIn[TileFeatures] = rasterizer.regions_in
        # These must not refer to the survey, since that cycle would leave a QGIS layer to be destroyed on any thread.
        self.tiles = LazyTiles(plan.tiling, store.indexes, partial(store.tile_at, only_shared=False))
        # A shore leaves out the cells of every feature, so measuring it needs them all.
        shared_tile_at = partial(store.tile_at, only_shared=not plan.rule.samples_the_shore)
        self.shared_tiles: Sequence[Tile[TileFeatures]] = LazyTiles(
            plan.tiling, store.shared_indexes if plan.rule.sample else [], shared_tile_at
        )

    def account(self, with_cells: int, unsampled: int) -> tuple[int, int]:
        self._counts.tell(with_cells, self._layer, self._dimensions.first_null, self._feedback)
        return self._counts.regions, self._counts.regions - with_cells + unsampled

    def report(self, measured: Groups | None) -> Contents:
        return feature_report(self._plan, self._plan.rule.method, self._reported, self._copied_fields, measured)

    def first_feature_of(self, region: int) -> int:
        return region if self._first_features is None else int(self._first_features[region])

    def _read(self, queue: _BatchQueue) -> None:
        """Check the layer, and fill the queue with its batches."""
        plan, layer, feedback = self._plan, self._layer, self._feedback
        feedback.phase("Reading the features", 0.1)
        fields = list(dict.fromkeys([*self._copied_fields, *layer.region_fields, *fields_of(layer.values.values())]))
        # The pieces of a region and the lines that meet may be anywhere in the layer, and a report copies all of it.
        # Fitting the banks is a pass of the runner, which must have seen all features by then.
        as_one = bool(layer.region_fields) or plan.rule.method.needs_z or plan.reports or layer.fits_banks
        count = 0
        with closing(batches_of(layer.source, fields, feedback, as_one)) as batches:
            for features in batches:  # Every feature passes here once, before the runner's first pass.
                self._runner.checkpoint.depend_on(features)
                count += len(features.geometries)
                batch = self._checked(features, is_whole_layer=as_one)
                queue.add(batch)
        for value in layer.values.values():
            value.check_count(count)
        self._dimensions.warn(feedback)

        self._first_features = batch.groups.first_features if layer.region_fields else None
        if plan.reports:
            self._reported = batch.groups.as_features(batch.features)
        if plan.report_destination and plan.report_destination.is_converted:
            sample = sample_report_of_features(self._reported, self._copied_fields, REGIONS_COLUMNS)
            check_table(plan.report_destination, sample)

    def _checked(self, features: Features, is_whole_layer: bool) -> _FeatureBatch:
        rule, layer, feedback = self._plan.rule, self._layer, self._feedback
        given = {
            keyword: value.of(features) if is_whole_layer else value.of_batch(features)
            for keyword, value in layer.values.items()
        }
        if not isinstance(rule.method, LineMethod):
            ambiguous_under = "" if rule.sample else rule.method.title
            widths = None if layer.needs_polygons else given["width"]
            features = with_areas(features, widths, layer.source.name, feedback, ambiguous_under)
        own = shapes_of(features, with_z=rule.method.needs_z)
        if layer.needs_polygons and (own.paths[:, PART] == OPEN).any():
            raise TerraburnError(
                f"FEATURES takes polygons, but '{layer.source.name}' has lines or points. Convert closed lines with "
                "Lines to polygons."
            )
        if layer.fits_banks:
            given["bank_width"] = needed_bank_widths(self._plan, self._sampler(features), own, given)
            self.bank_halo = halo_for(self._plan, np.nanmax(given["bank_width"], initial=0), feedback)
        groups = FeatureGroups(features, layer.region_fields, feedback)
        return _FeatureBatch(features, own, groups, self._dimensions.of_batch(features, given, own, groups))

    def _sampler(self, features: Features) -> LineSampler:
        return LineSampler(self._plan, features, self._layer.source.name, self._runner, self._feedback)

    def _add_to_store(self, batch: _FeatureBatch, share: float, is_last: bool) -> None:
        """`share` is that of the progress which finding its tiles takes."""
        plan, feedback = self._plan, self._feedback
        _, _, groups, dimensions = batch
        placed = self._place(batch, is_last)
        if not plan.rule.method.amount_is_a_height:
            check_rounding(dimensions.amounts[groups.with_any(placed.is_near)], plan.format, feedback)

        feedback.phase("Finding the tiles of the features", share)
        is_shared = spans_tiles(placed.shapes, placed.buffers.regions, len(groups), plan.tiling)
        of_regions = {
            "region": self._counts.regions + np.arange(len(groups)),
            "amount": dimensions.amounts,
            "shared": shared_numbers(is_shared, first=self.shared_count),
        }
        if self._dimensions.has_slopes:
            of_regions |= {"bank_width": dimensions.bank_widths, "rise": dimensions.rises, "taper": dimensions.tapers}
        if placed.polygon_heights is not None:
            of_regions["height"] = placed.polygon_heights
        if placed.topology is not None:
            of_regions |= {"chain": placed.topology.chains, "network": placed.topology.networks}
        tiles = plan.tiling.search(
            placed.shapes, lambda window, parent: within(window.grown(self._halo), parent), feedback
        )
        self._store.add(tiles, placed.buffers, of_regions, feedback)
        self.shared_count += int(is_shared.sum())
        self._counts.add(placed, groups)

    def _place(self, batch: _FeatureBatch, is_last: bool) -> _PlacedBatch:
        """With the margins that widths, banks, tapers and levels need. The last batch reports all that failed."""
        plan, feedback, name = self._plan, self._feedback, self._layer.source.name
        method, grid = plan.rule.method, plan.dem.grid
        features, own, groups, dimensions = batch
        regions, count = groups.region_of_feature, len(features.geometries)
        has_geometry = occurring(own.paths[:, OWNER], count)
        reported_count, per_z = 0, 1.0
        if isinstance(method, LineMethod):
            own, reported_count = only_lines(own, count, method, name, feedback)
            if len(own.paths):
                ends = LineEnds(plan, self._layer, self._sampler(features))
                own = ends.with_heights(own, method, regions, dimensions)
        elif method.needs_z:
            per_z = heights_per_z(features.crs, name, plan.z_unit, plan.dem, feedback)
            own.points[:, Z] *= per_z

        feedback.advance()
        topology = None
        if method.needs_z and (dimensions.radii.any() or dimensions.bank_widths.any()):
            topology = topology_of(own.of_owners(~dimensions.has_null), regions, dimensions.radii)
        buffers, widths = self._buffers(batch, topology)
        placer = Placer(features, name, grid, feedback, widths if widths.radii.any() or widths.widest > 0 else None)
        outlines = _placed_outlines(outlines_of(own, dimensions.has_outline), count, placer)
        feedback.advance()
        # Placing may overwrite the vertices, and Z is validated on the original ones.
        shapes, failed = placer.place_batch(
            Shapes(own.points.copy(), own.paths) if method.needs_z else own, self._failures
        )
        if is_last:
            placer.report(self._failures)
        is_near = near_owners(shapes, grid, count) | near_owners(outlines, grid, 2 * count)[count:]
        is_near[failed] = False
        reported_count += len(failed)
        is_burned = is_near & ~dimensions.has_null

        polygon_heights = None
        if method.needs_z:
            if isinstance(method, LineMethod):
                levels, has_void = np.full(count, np.nan), lacks_an_end(own, is_burned, feedback)
            else:
                levels, lacks_z, has_void = validate_z(
                    own, is_near, per_z, placer, plan, self._runner, method.title, method.alternative, name, feedback
                )
                is_burned &= ~lacks_z
            is_near &= ~has_void
            is_burned &= ~has_void
            reported_count += int(has_void.sum())
            polygon_heights = groups.one_each("Z", levels, is_burned & ~np.isnan(levels))

        shapes = shapes.of_owners(is_burned)
        if len(outlines.paths):
            outlines = outlines.of_owners(np.tile(is_burned, 2))
            shapes = combined(shapes, self._without_inner_edges(batch, outlines, shapes, placer))
        return _PlacedBatch(
            shapes, buffers, topology, polygon_heights, has_geometry, is_near, is_burned, reported_count
        )

    def _lengths(self) -> Lengths:
        measures = self._plan.measures
        return measures.lengths(self._feedback) if self._dimensions.widest > 0 else measures.rough_lengths()

    def _buffers(self, batch: _FeatureBatch, topology: Topology | None) -> tuple[Buffers, Widths]:
        dimensions, regions = batch.dimensions, batch.groups.region_of_feature
        count = len(regions)
        widest, lengths = self._dimensions.widest, self._lengths()
        radii, bank_widths = dimensions.radii, dimensions.bank_widths[regions]
        reaches = radii + bank_widths
        if self._plan.rule.method.needs_z:
            # A cell takes its level from the nearest segment of any line that is joined with its own, however thin.
            # And a line takes cells whose centre is beyond its radius.
            networks = topology.networks[regions] if topology else regions
            reaches = highest_by(networks, radii, count)[networks] + highest_by(networks, bank_widths, count)[networks]
            reaches += lengths.most_metres_to_corner()
            widest = 0.0  # There is no other batch to agree with.
        buffers = Buffers(regions, radii, reaches, is_outline=np.zeros(count, bool))
        if dimensions.has_outline.any():
            outline_reaches = np.maximum(reaches, dimensions.tapers[regions])
            of_outlines = Buffers(regions, np.zeros(count), outline_reaches, np.ones(count, bool))
            buffers = Buffers(*map(np.concatenate, zip(buffers, of_outlines)))
        return buffers, Widths(buffers.reaches, lengths, widest)

    def _without_inner_edges(self, batch: _FeatureBatch, outlines: Shapes, shapes: Shapes, placer: Placer) -> Shapes:
        """Give each tapered region of several polygons the outline of their union. The shapes are in cells."""
        feedback, regions = self._feedback, batch.groups.region_of_feature
        rings = shapes.paths[shapes.paths[:, PART] != OPEN]
        starts_part = np.diff(rings[:, PART], prepend=OPEN) != 0
        part_counts = np.bincount(regions[rings[starts_part, OWNER]], minlength=len(batch.groups))
        is_united = ((part_counts > 1) & (batch.dimensions.tapers > 0))[regions]
        feedback.advance()
        pieces: dict[int, list[int]] = {}
        for feature in np.flatnonzero(is_united & occurring(rings[:, OWNER], len(regions))).tolist():
            pieces.setdefault(int(regions[feature]), []).append(feature)
        if not pieces:
            return outlines

        feedback.advance()
        united = outlines_of_unions(batch.features, list(pieces.values()), self._plan.dem.grid, self._runner, feedback)
        if shapes.points.shape[1] > Z:
            united = united._replace(points=np.column_stack([united.points, np.full(len(united.points), np.nan)]))
        united = _placed_outlines(united, len(regions), placer)
        feedback.advance()
        return combined(outlines.of_owners(np.tile(~is_united, 2)), united)


def _placed_outlines(outlines: Shapes, count: int, placer: Placer) -> Shapes:
    """From outlines in their own CRS that are owned by some of `count` features, which this changes."""
    if not len(outlines.paths):
        return outlines
    outlines.paths[:, OWNER] += count
    return placer.place_pieces(outlines, np.arange(2 * count))


class _BatchQueue:
    """First in, first out. The newest batch stays in memory, so a layer of one batch is never spilled.

    The others come back with only what placing needs: no columns, and WKB only where there is a taper. Each of their
    features must be a region of its own.
    """

    def __init__(self, stage: Stage) -> None:
        self._arrays = SpilledArrays(stage.scratch, stage.name)
        # The features without geometries and columns, and where their arrays are.
        self._spilled: deque[tuple[Features, list[SpilledArray]]] = deque()
        self._newest: list[_FeatureBatch] = []  # One at the most.

    def __len__(self) -> int:
        return len(self._spilled) + len(self._newest)

    def add(self, batch: _FeatureBatch) -> None:
        if self._newest:
            self._spill(self._newest.pop())
        self._newest.append(batch)

    def take(self, feedback: Feedback) -> _FeatureBatch:
        """Remove the oldest batch, and its files."""
        if not self._spilled:
            return self._newest.pop()
        features, arrays = self._spilled.popleft()
        points, paths, wkbs, wkb_stops, *columns = map(self._arrays.take, arrays)
        dimensions = Dimensions(*columns)
        geometries: list[bytes | None] = [None] * len(dimensions.tapers)
        stops = wkb_stops.tolist()
        for tapered, start, stop in zip(np.flatnonzero(dimensions.tapers).tolist(), [0, *stops], stops):
            geometries[tapered] = wkbs[start:stop].tobytes()
        features = replace(features, geometries=geometries)
        return _FeatureBatch(features, Shapes(points, paths), FeatureGroups(features, [], feedback), dimensions)

    def _spill(self, batch: _FeatureBatch) -> None:
        features, own, _, dimensions = batch
        wkbs = [features.geometries[tapered] or b"" for tapered in np.flatnonzero(dimensions.tapers).tolist()]
        wkb_stops = np.cumsum(list(map(len, wkbs)), dtype=np.int64)
        parts = (*own, np.frombuffer(b"".join(wkbs), np.uint8), wkb_stops, *dimensions)
        arrays = [self._arrays.add(part) for part in parts]
        self._spilled.append((replace(features, geometries=[], columns={}, ids=None), arrays))


@dataclass
class _Counts:
    """What became of the features and regions of all batches so far."""

    features: int = 0
    with_geometry: int = 0
    near: int = 0
    reported: int = 0
    burned: int = 0
    regions: int = 0
    burned_regions: int = 0

    def add(self, placed: _PlacedBatch, groups: FeatureGroups) -> None:
        self.features += len(placed.is_near)
        self.with_geometry += int(placed.has_geometry.sum())
        self.near += int(placed.is_near.sum())
        self.reported += placed.reported_count
        self.burned += int(placed.is_burned.sum())
        self.regions += len(groups)
        self.burned_regions += int(groups.with_any(placed.is_burned).sum())

    def tell(self, with_cells: int, layer: FeaturePlan, first_null: str, feedback: Feedback) -> None:
        """Tell the user of what was skipped, given how many regions got cells, and a sentence on the first NULL."""
        count = self.features
        reasons = {
            "have no geometry.": count - self.with_geometry,
            f"have a NULL value, offset, width or Z.{first_null}": self.near - self.burned,
        }
        for reason, skipped in reasons.items():
            if skipped:
                feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}")
        if without_cells := self.burned_regions - with_cells:
            unit = "region(s)" if self.regions < count else "feature(s)"
            hint = "" if layer.takes_touched else "; in Burn features, CELL_RULE 'touched' reaches smaller polygons"
            feedback.warn(
                f"{without_cells:,} of {self.regions:,} {unit} were skipped because they got no cell: they lie outside "
                f"the DEM or are too small{hint}."
            )

        far_count = self.with_geometry - self.near - self.reported
        if not count:
            feedback.warn(f"'{layer.source.name}' has no features, so the output is a copy of the DEM.")
        elif far_count and not self.near:
            feedback.warn(
                f"{far_count:,} of {count:,} feature(s) were skipped because they got no cell: they lie outside the "
                "DEM, so the output is a copy of it. Check the CRS of both layers."
            )
        elif far_count:
            feedback.note(f"{far_count:,} of {count:,} feature(s) were skipped because they are far from the DEM.")
