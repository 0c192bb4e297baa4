"""Reading a burn's features, placing them on the DEM, and finding the tiles of each.

The layer goes through in batches, twice. First each batch is read and checked. Then, when all that holds for the whole
layer is known, each is placed and cut into the pieces that its tiles need. Batches and pieces wait on disk.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

import numpy as np

from ..engine.geometry import Failures, shapes_of, within
from ..engine.groups import Groups
from ..engine.lazy import LazyTiles
from ..engine.runner import Runner
from ..features.batches import batches_of
from ..features.closed_lines import with_areas
from ..features.first_error import FirstError
from ..features.source import Features
from ..feedback import Feedback
from ..kernels.shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, MARGIN, OWNER, Shapes
from ..kernels.summaries import highest_by, lowest_by
from ..rasters.tiling import Tile, Tiling
from ..tables.contents import Contents
from ..writing.table_file import check_table
from .canvas import check_rounding
from .feature_fates import FateCounts
from .feature_groups import FeatureGroups
from .feature_placing import FeaturePlacer, PlacedFeatures
from .feature_queue import Batch, BatchQueue
from .feature_records import TileFeatures, records_of
from .feature_regions import FeatureFinder
from .feature_sizes import LayerSizes
from .feature_store import TileStore
from .frame import Frame
from .methods.method import LineMethod
from .plan import BurnPlan, FeaturePlan
from .regions import Finder, RegionCounts, shared_numbers
from .report import feature_report
from .report_outline import outline_of_features

SHORE_REACH = 1.5  # In cells: one for the shore, and a half to spare for a vertex on a cell's border.


@contextmanager
def surveyed_features(plan: BurnPlan, layer: FeaturePlan, frame: Frame, feedback: Feedback) -> Iterator[FeatureSurvey]:
    """The survey's tiles can be had until the block ends."""
    stage = frame.stage_of(plan.output)  # The system's temporary folder may be in memory.
    with closing(TileStore(stage)) as store:
        yield FeatureSurvey(plan, layer, BatchQueue(stage), store, frame.runner, feedback)


class FeatureSurvey:
    """A `Survey`. It reads all features, but of the DEM only the cells under a doubtful Z or the ends of lines."""

    def __init__(
        self,
        plan: BurnPlan,
        layer: FeaturePlan,
        queue: BatchQueue,
        store: TileStore,
        runner: Runner,
        feedback: Feedback,
    ) -> None:
        self._plan, self._layer, self._store, self._runner, self._feedback = plan, layer, store, runner, feedback
        self._copied_fields = layer.reported_fields if plan.reports else []
        self._halo = 1 if plan.rule.samples_the_shore else 0
        self._sizes = LayerSizes(plan, layer)
        self._fates = FateCounts()
        self._feature_count = 0
        self.shared_count = 0

        self._read(queue)
        self._place(queue)

        lengths = plan.earth.lengths(feedback) if self._sizes.widest > 0 else plan.earth.rough_lengths()
        self.finder: Finder[TileFeatures] = FeatureFinder(
            plan.dem.grid.window, lengths, layer.takes_touched, self._halo
        )
        self.tiles = LazyTiles(plan.tiling, store.indexes, partial(_tile_at, store, only_shared=False))
        # A shore leaves out the cells of every feature, so measuring it needs them all.
        shared_tile_at = partial(_tile_at, store, only_shared=not plan.rule.samples_the_shore)
        self.shared_tiles: Sequence[Tile[TileFeatures]] = LazyTiles(
            plan.tiling, store.shared_indexes if plan.rule.sample else [], shared_tile_at
        )

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        self._fates.tell(with_cells, self._layer, self._sizes.first_null, self._feedback)
        return RegionCounts(self._fates.regions, self._fates.regions - with_cells + unsampled)

    def report(self, measured: Groups | None) -> Contents:
        return feature_report(self._plan, self._reported, self._copied_fields, measured)

    def first_feature_of(self, region: int) -> int:
        return region if self._first_features is None else int(self._first_features[region])

    def _read(self, queue: BatchQueue) -> None:
        """Check the layer, and fill the queue with its batches."""
        plan, layer, feedback = self._plan, self._layer, self._feedback
        feedback.phase("Reading the features", 0.1)
        fields = list(dict.fromkeys([*self._copied_fields, *layer.region_fields, *layer.values.fields]))
        # The pieces of a region and the lines that meet may be anywhere in the layer, and a report copies all of it.
        as_one = bool(layer.region_fields) or plan.rule.method.needs_z or plan.reports
        errors = FirstError("geometries")
        with closing(batches_of(layer.source, fields, feedback, as_one)) as batches:
            for read in batches:  # Every feature passes here once, before the runner's first pass.
                self._runner.journal.depend_on(read)
                self._feature_count += len(read.geometries)
                given = layer.values.of_batch(read, errors)
                features = read
                with errors.checking("geometries"):
                    features = self._with_areas(read, given.widths)
                    own = shapes_of(features, with_z=plan.rule.method.needs_z)
                groups = FeatureGroups(features, layer.region_fields, feedback)
                if errors.is_found:
                    continue  # A later batch may have a fault that is to be named first.
                with errors.checking("regions"):
                    sizes = self._sizes.of_batch(features, given, own, groups)
                if not errors.is_found:
                    queue.add(Batch(features, own, groups, sizes))
        layer.values.check_count(self._feature_count, errors)
        errors.raise_if_found()
        self._sizes.warn(feedback)

        self._first_features = groups.first_features if layer.region_fields else None
        if plan.reports:
            self._reported = groups.as_features(features)
        if plan.report_destination and plan.report_destination.is_converted:
            check_table(plan.report_destination, outline_of_features(self._reported, self._copied_fields))

    def _with_areas(self, features: Features, widths: np.ndarray) -> Features:
        method = self._plan.rule.method
        if isinstance(method, LineMethod):
            return features
        ambiguous_under = "" if self._plan.rule.sample else f"METHOD '{method.name}'"
        return with_areas(features, widths, self._layer.source.name, self._feedback, ambiguous_under)

    def _place(self, queue: BatchQueue) -> None:
        """Empty the queue into the store."""
        plan, feedback = self._plan, self._feedback
        failures = Failures()
        batch_count = len(queue)
        while queue:
            features, own, groups, sizes = batch = queue.take(feedback)
            placer = FeaturePlacer(plan, self._layer, features, groups, sizes, self._sizes, self._runner, feedback)
            placed = placer.place(own, failures, is_last=not queue)
            if not plan.rule.method.amount_is_a_height:
                check_rounding(sizes.amounts[groups.with_any(placed.fates.is_near)], plan.format, feedback)
            feedback.phase("Finding the tiles of the features", 0.02 / batch_count)
            self._store_by_tile(batch, placed)
            self._fates.add(placed.fates, groups)

    def _store_by_tile(self, batch: Batch, placed: PlacedFeatures) -> None:
        tiling = self._plan.tiling
        is_shared = _spans_tiles(placed.shapes, placed.owners.regions, len(batch.groups), tiling)
        shared = shared_numbers(is_shared, first=self.shared_count)
        self.shared_count += int(is_shared.sum())
        records = records_of(placed, batch.sizes, self._sizes.has_slopes, shared, first_region=self._fates.regions)
        tiles = tiling.search(
            placed.shapes, lambda window, parent: within(window.grown(self._halo), parent), self._feedback
        )
        self._store.add(tiles, records, self._feedback)


def _tile_at(store: TileStore, index: int, only_shared: bool) -> Tile[TileFeatures]:
    """No method of the survey, since that cycle would leave a QGIS layer to be destroyed on any thread."""
    features = store.features_in(index)
    return Tile(index, features.only_shared() if only_shared else features)


def _spans_tiles(shapes: Shapes, region_of_owner: np.ndarray, count: int, tiling: Tiling) -> np.ndarray:
    """For each of `count` regions, whether its cells, with their shore and bank, may lie in more than one tile."""
    regions = region_of_owner[shapes.paths[:, OWNER]]
    reach = shapes.paths[:, MARGIN] + SHORE_REACH
    boxes = shapes.boxes()
    spans = np.zeros(count, bool)
    for low, high, tile_side in ((LOW_X, HIGH_X, tiling.width), (LOW_Y, HIGH_Y, tiling.height)):
        lowest = lowest_by(regions, boxes[:, low] - reach, count)
        highest = highest_by(regions, boxes[:, high] + reach, count)
        spans |= lowest // tile_side < highest // tile_side
    return spans
