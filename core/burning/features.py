"""Regions from features: reading a layer, placing it on the DEM, and telling of the features that get no cell."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..dem.edit import DemEdit
from ..dem.paint import check_rounding
from ..dem.plan import outline_of_features
from ..dem.z_unit import heights_per_z
from ..engine.groups import Groups
from ..engine.runner import Runner, run_here
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..errors import TerraburnError
from ..features.placing import Failures, Placer, Widths, near_owners, shapes_of, within
from ..features.source import Features, batches_of, with_areas
from ..features.values import FirstError
from ..feedback import Feedback
from ..gdal_utils import writing
from ..geo import crs
from ..geo.geometry import bytes_in, collected
from ..geo.measures import cell_metres
from ..kernels.geometry.shapes import (
    HIGH_X,
    HIGH_Y,
    LOW_X,
    LOW_Y,
    MARGIN,
    OPEN,
    OWNER,
    PART,
    Shapes,
    Z,
    combined,
    concatenated,
    portions,
    vertex_counts,
)
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import highest_by, lowest_by, occurring
from ..outputs.staging import Stage
from ..tables.columns import Contents, nulls, ranks
from ..tables.write import check_table
from .banks import Owners, outlines_of, outlines_of_unions
from .dimensions import FeatureSizes, LayerSizes
from .heights import HeightJudge, find_joints, lines_among
from .line_ends import EndSurvey
from .methods import LineMethod
from .rasterize import FeatureFinder, TileStore, records_of
from .regions import RegionCounts, shared_numbers
from .report import feature_report

if TYPE_CHECKING:
    from .heights import Joints
    from .plan import BurnPlan, FeaturePlan
    from .rasterize import TileFeatures
    from .regions import Finder


## Which features make up each region: one each, or all that share their values in REGION_FIELDS.


class FeatureGroups:
    """Regions are numbered in the order of their first features."""

    def __init__(self, features: Features, fields: Sequence[str], feedback: Feedback) -> None:
        self.region_of_feature = self.first_features = np.arange(len(features.geometries))
        if fields:
            feedback.advance()  # With these, the whole layer is one batch.
            codes = _codes([features.columns[field] for field in fields], feedback)
            regions, self.first_features = keys.number(codes)
            self.region_of_feature = regions.astype(np.int64)

    def __len__(self) -> int:
        return len(self.first_features)

    @property
    def has_pieces(self) -> bool:
        """Whether any region has several features."""
        return len(self) < len(self.region_of_feature)

    def with_any(self, is_such_a_feature: np.ndarray) -> np.ndarray:
        """For each region, whether it has such a feature."""
        return occurring(self.region_of_feature[is_such_a_feature], len(self))

    def one_each(self, name: str, values: np.ndarray, counts: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        """For each region, the value of those of its features that count. It is an error if they disagree."""
        features = np.flatnonzero(counts)
        regions = self.region_of_feature[features]
        of_regions = np.full(len(self), otherwise, np.float64)
        of_regions[regions] = values[features]
        if self.has_pieces:
            agrees = np.isclose(values[features], of_regions[regions], rtol=0, atol=0, equal_nan=True)
            if not agrees.all():
                odd = features[~agrees][0]
                other = features[regions == self.region_of_feature[odd]][-1]
                raise TerraburnError(
                    f"REGION_FIELDS makes one region of the features number {odd + 1} and {other + 1}, but their "
                    f"{name} is {_spelled(values[odd])} and {_spelled(values[other])}, and a region has only one. "
                    "Give them the same, or add a field that tells them apart to REGION_FIELDS."
                )
        return of_regions

    def as_features(self, features: Features) -> Features:
        """A feature for each region, with all its pieces as one geometry and the attributes of the first."""
        if not self.has_pieces:
            return features
        pieces: list[list[bytes]] = [[] for _ in range(len(self))]
        for region, wkb in zip(self.region_of_feature.tolist(), features.geometries):
            if wkb:
                pieces[region].append(wkb)
        columns = {name: column[self.first_features] for name, column in features.columns.items()}
        return replace(features, geometries=[collected(some) if some else None for some in pieces], columns=columns)


def _codes(columns: Sequence[np.ndarray], feedback: Feedback) -> np.ndarray:
    """A number for each feature, which it shares with the others of its region."""
    # Lakes without a name are not one lake, and one level for all of them would ruin the DEM.
    is_alone = np.any([_is_blank(column) for column in columns], axis=0)
    if is_alone.any():
        feedback.note(f"{is_alone.sum():,} feature(s) lack a value in REGION_FIELDS, so each is a region of its own.")
    own_numbers = np.where(is_alone, np.arange(len(is_alone)), -1)
    return keys.pack([*map(ranks, columns), own_numbers])


def _is_blank(column: np.ndarray) -> np.ndarray:
    """Empty text counts as NULL, since some formats cannot tell them apart."""
    if column.dtype.kind not in "OU":
        return nulls(column)
    return np.array([item is None or (isinstance(item, str) and not item.strip()) for item in column], bool)


def _spelled(value: float) -> str:
    return "NULL" if np.isnan(value) else f"{value:.15g}"


## Why features get no cell, and what the user is told of that.


@dataclass
class Fates:
    """An entry per feature of a batch."""

    has_geometry: np.ndarray
    has_null: np.ndarray  # In a number that its burn needs.
    is_near: np.ndarray  # To the DEM. Those that were skipped with a warning of their own do not count as near.
    reported_count: int  # How many those are.

    @property
    def is_burned(self) -> np.ndarray:
        return self.is_near & ~self.has_null


@dataclass
class FateCounts:
    """The fates of all batches so far."""

    features: int = 0
    with_geometry: int = 0
    near: int = 0
    reported: int = 0
    burned: int = 0
    regions: int = 0
    burned_regions: int = 0

    def add(self, fates: Fates, groups: FeatureGroups) -> None:
        self.features += len(fates.is_near)
        self.with_geometry += int(fates.has_geometry.sum())
        self.near += int(fates.is_near.sum())
        self.reported += fates.reported_count
        self.burned += int(fates.is_burned.sum())
        self.regions += len(groups)
        self.burned_regions += int(groups.with_any(fates.is_burned).sum())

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
            hint = "" if layer.takes_touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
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


## The batches of a layer between reading and placing, which wait on disk.


class FeatureBatch(NamedTuple):
    """Features that have been checked."""

    features: Features
    own: Shapes  # In their own CRS.
    groups: FeatureGroups
    sizes: FeatureSizes


class BatchQueue:
    """First in, first out. The newest batch stays in memory, so a layer of one batch never goes to disk.

    The others come back with only what placing needs: no columns, and WKB only where there is a taper. Each of their
    features must be a region of its own.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._saved: deque[tuple[Features, Path]] = deque()  # Without geometries and columns.
        self._numbers = count()  # Of the files.
        self._newest: list[FeatureBatch] = []  # One at the most.

    def __len__(self) -> int:
        return len(self._saved) + len(self._newest)

    def add(self, batch: FeatureBatch) -> None:
        if self._newest:
            self._save(self._newest.pop())
        self._newest.append(batch)

    def take(self, feedback: Feedback) -> FeatureBatch:
        """Remove the oldest batch, and its file."""
        return self._load(*self._saved.popleft(), feedback) if self._saved else self._newest.pop()

    def _save(self, batch: FeatureBatch) -> None:
        features, own, _, sizes = batch
        wkbs = [features.geometries[tapered] or b"" for tapered in np.flatnonzero(sizes.tapers).tolist()]
        wkb_stops = np.cumsum(list(map(len, wkbs)), dtype=np.int64)
        path = self._stage.scratch / f"features-{next(self._numbers)}"
        with writing(self._stage.name), path.open("wb") as file:
            for array in (*own, *sizes, np.frombuffer(b"".join(wkbs), np.uint8), wkb_stops):
                np.save(file, array, allow_pickle=False)
        self._saved.append((replace(features, geometries=[], columns={}, ids=None), path))

    def _load(self, features: Features, path: Path, feedback: Feedback) -> FeatureBatch:
        with writing(self._stage.name):
            with path.open("rb") as file:
                own = Shapes(*(np.load(file) for _ in Shapes._fields))
                sizes = FeatureSizes(*(np.load(file) for _ in FeatureSizes._fields))
                wkbs = np.load(file).tobytes()
                wkb_stops = np.load(file).tolist()
            path.unlink()
        geometries: list[bytes | None] = [None] * len(sizes.tapers)
        for tapered, start, stop in zip(np.flatnonzero(sizes.tapers).tolist(), [0, *wkb_stops], wkb_stops):
            geometries[tapered] = wkbs[start:stop]
        features = replace(features, geometries=geometries)
        return FeatureBatch(features, own, FeatureGroups(features, [], feedback), sizes)


## Placing a burn's features on the DEM, with all that their widths, banks, tapers and levels need.
##
## The owner of a path is the index of its feature in the batch. Where a polygon has a bank or a taper, its outline is
## placed too, as lines whose owner is that index plus the number of features in the batch.


CRACK = 0.01  # In cells. The pieces of a region touch if they are nearer to each other than this.
MOST_UNITED_BYTES = 2**19  # Of the geometries that one task unites.


@dataclass
class PlacedFeatures:
    shapes: Shapes  # Those that will be burned, in cells.
    owners: Owners
    fates: Fates
    joints: Joints | None  # Only if lines have levels of their own, and a width or a bank.
    polygon_heights: np.ndarray | None  # For each region, if the method needs Z.


@dataclass
class FeaturePlacer:
    """For one batch. Under a method that needs Z, that must be the whole layer."""

    plan: BurnPlan
    layer: FeaturePlan
    features: Features
    groups: FeatureGroups
    sizes: FeatureSizes
    layer_sizes: LayerSizes
    runner: Runner
    feedback: Feedback

    def place(self, own: Shapes, failures: Failures, is_last: bool) -> PlacedFeatures:
        """From the features' shapes in their own CRS, which this may change. The last batch reports the `failures`."""
        plan, sizes = self.plan, self.sizes
        method = plan.rule.method
        has_geometry = self._owning(own.paths)
        reported_count, per_z = 0, 1.0
        if isinstance(method, LineMethod):
            own, reported_count = self._only_lines(own)
            own = self._with_heights(own, method)
        elif method.needs_z:
            per_z = heights_per_z(self.features.crs, self.layer.source.name, plan.z_unit, plan.dem, self.feedback)
            own.points[:, Z] *= per_z

        self.feedback.advance()
        joints = self._joints(own)
        owners, widths = self._owners(joints)
        reaches = widths.radii.any() or widths.widest > 0
        placer = Placer(
            self.features, self.layer.source.name, plan.dem.grid, self.feedback, widths if reaches else None
        )
        outlines = self._placed_outlines(outlines_of(own, sizes.has_outline), placer)
        self.feedback.advance()
        # Placing may overwrite the vertices, and Z is judged on the original ones.
        shapes, failed = placer.place_batch(Shapes(own.points.copy(), own.paths) if method.needs_z else own, failures)
        if is_last:
            placer.report(failures)
        is_near = near_owners(shapes, plan.dem.grid, self._count) | self._near_by_outline(outlines)
        is_near[failed] = False
        fates = Fates(has_geometry, sizes.has_null.copy(), is_near, reported_count + len(failed))

        polygon_heights = self._judge_heights(own, per_z, placer, fates) if method.needs_z else None
        shapes = shapes.of_owners(fates.is_burned)
        if len(outlines.paths):
            outlines = outlines.of_owners(np.tile(fates.is_burned, 2))
            shapes = combined(shapes, self._without_inner_edges(outlines, shapes, placer))
        return PlacedFeatures(shapes, owners, fates, joints, polygon_heights)

    @property
    def _count(self) -> int:
        return len(self.features.geometries)

    def _owning(self, paths: np.ndarray) -> np.ndarray:
        """For each feature, whether it owns any of these paths."""
        return occurring(paths[:, OWNER], self._count)

    def _only_lines(self, own: Shapes) -> tuple[Shapes, int]:
        """Without the features that have a polygon or a point, and the number of those, of which the user is told."""
        is_no_line = (own.paths[:, PART] != OPEN) | (vertex_counts(own.paths) == 1)
        is_other = self._owning(own.paths[is_no_line])
        lines = own.of_owners(~is_other)
        method, layer = self.plan.rule.method.name, self.layer.source.name
        if is_other.any() and not len(lines.paths):
            raise TerraburnError(
                f"METHOD '{method}' needs lines, and '{layer}' has polygons or points. Draw each culvert or bridge as "
                "a line with a WIDTH, or choose another METHOD."
            )
        if is_other.any():
            self.feedback.warn(
                f"{is_other.sum():,} of {self._count:,} feature(s) were skipped because METHOD '{method}' needs lines, "
                "and they have polygons or points. Burn those with another METHOD."
            )
        return lines, int(is_other.sum())

    def _with_heights(self, lines: Shapes, method: LineMethod) -> Shapes:
        if len(lines.paths):
            survey = EndSurvey(self.plan, self.layer, self.features, self.runner, self.feedback)
            along = survey.along(lines, self.groups.region_of_feature, self.sizes.end_radii)
            lines.points[:, Z] = method.vertex_heights(along)
        return lines

    def _joints(self, own: Shapes) -> Joints | None:
        sizes = self.sizes
        if not self.plan.rule.method.needs_z or not (sizes.radii.any() or sizes.bank_widths.any()):
            return None
        return find_joints(lines_among(own.of_owners(~sizes.has_null)), self.groups.region_of_feature, sizes.radii)

    def _owners(self, joints: Joints | None) -> tuple[Owners, Widths]:
        sizes, earth = self.sizes, self.plan.earth
        regions = self.groups.region_of_feature
        widest = self.layer_sizes.widest
        lengths = earth.lengths(self.feedback) if widest > 0 else earth.rough_lengths()
        radii, bank_widths = sizes.radii, sizes.bank_widths[regions]
        reaches = radii + bank_widths
        if self.plan.rule.method.needs_z:
            # A cell takes its level from the nearest segment of any line that is joined with its own, however thin.
            # And a line takes cells whose centre is beyond its radius.
            networks = joints.networks[regions] if joints else regions
            reaches = _highest_among(networks, radii) + _highest_among(networks, bank_widths)
            reaches += lengths.most_metres_to_corner()
            widest = 0.0  # There is no other batch to agree with.
        owners = Owners(regions, radii, reaches, is_outline=np.zeros(self._count, bool))
        if sizes.has_outline.any():
            outline_reaches = np.maximum(reaches, sizes.tapers[regions])
            of_outlines = Owners(regions, np.zeros(self._count), outline_reaches, np.ones(self._count, bool))
            owners = Owners(*map(np.concatenate, zip(owners, of_outlines)))
        return owners, Widths(owners.reaches, lengths, widest)

    def _placed_outlines(self, outlines: Shapes, placer: Placer) -> Shapes:
        """From outlines in their own CRS that are owned by their features, which this changes."""
        if not len(outlines.paths):
            return outlines
        outlines.paths[:, OWNER] += self._count
        return placer.place_pieces(outlines, np.arange(2 * self._count))

    def _near_by_outline(self, outlines: Shapes) -> np.ndarray:
        return near_owners(outlines, self.plan.dem.grid, 2 * self._count)[self._count :]

    def _without_inner_edges(self, outlines: Shapes, shapes: Shapes, placer: Placer) -> Shapes:
        """Give each tapered region of several polygons the outline of their union. Both arguments are in cells."""
        regions = self.groups.region_of_feature
        rings = shapes.paths[shapes.paths[:, PART] != OPEN]
        starts_part = np.diff(rings[:, PART], prepend=OPEN) != 0
        part_counts = np.bincount(regions[rings[starts_part, OWNER]], minlength=len(self.groups))
        is_united = ((part_counts > 1) & (self.sizes.tapers > 0))[regions]
        self.feedback.advance()
        pieces: dict[int, list[int]] = {}
        for feature in np.flatnonzero(is_united & self._owning(rings)).tolist():
            pieces.setdefault(int(regions[feature]), []).append(feature)
        if not pieces:
            return outlines

        united = self._outlines_of_unions(list(pieces.values()))
        if shapes.points.shape[1] > Z:
            united = united._replace(points=np.column_stack([united.points, np.full(len(united.points), np.nan)]))
        united = self._placed_outlines(united, placer)
        self.feedback.advance()
        return combined(outlines.of_owners(np.tile(~is_united, 2)), united)

    def _outlines_of_unions(self, regions: list[list[int]]) -> Shapes:
        """From the features of some regions, an outline for each in their own CRS, owned by its first feature."""
        self.feedback.advance()
        grid = self.plan.dem.grid
        crack = CRACK * float(cell_metres(grid).min()) / crs.metres_per_unit(self.features.crs or grid.crs)
        wkbs = [[self.features.geometries[one] or b"" for one in members] for members in regions]
        first_features = np.array([members[0] for members in regions])

        def united(some: slice) -> Shapes:
            outlines = outlines_of_unions(wkbs[some], crack)
            outlines.paths[:, OWNER] = first_features[some][outlines.paths[:, OWNER]]
            return outlines

        tasks = [partial(united, some) for some in portions(np.array(list(map(bytes_in, wkbs))), MOST_UNITED_BYTES)]
        return concatenated(run_here(tasks, self.runner, self.feedback))

    def _judge_heights(self, own: Shapes, per_z: float, placer: Placer, fates: Fates) -> np.ndarray:
        """Note in `fates` the features whose Z is of no use, and return the Z of each region's polygons."""
        if isinstance(self.plan.rule.method, LineMethod):
            has_no_level = np.zeros(self._count, bool)
            has_no_level[own.per_vertex(own.paths[:, OWNER])[np.isnan(own.points[:, Z])]] = True
            is_void = has_no_level & fates.is_burned
            self._warn_of_missing_ends(np.flatnonzero(is_void))
            levels = np.full(self._count, np.nan)
        else:
            judge = HeightJudge(self.plan, placer, self.layer.source.name, per_z, self.feedback)
            heights = judge.judge(own, fates.is_near)
            fates.has_null |= heights.lacks_z
            is_void, levels = heights.has_void, heights.polygon_levels
        fates.is_near &= ~is_void
        fates.reported_count += int(is_void.sum())
        return self.groups.one_each("Z", levels, fates.is_burned & ~np.isnan(levels))

    def _warn_of_missing_ends(self, features: np.ndarray) -> None:
        if len(features):
            self.feedback.warn(
                f"{len(features):,} of {self._count:,} feature(s) were skipped because the DEM has no value at an end "
                f"of theirs, the first being number {features[0] + 1}. Move such ends onto the DEM, or let END_RADIUS "
                "reach a cell that has a value."
            )


def _highest_among(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each entry, the highest value of its group. The groups are numbered from 0."""
    return highest_by(groups, values, len(groups))[groups]


## Reading a burn's features, placing them on the DEM, and finding the tiles of each.
##
## The layer goes through in batches, twice. First each batch is read and checked. Then, when all that holds for the whole
## layer is known, each is placed and cut into the pieces that its tiles need. Batches and pieces wait on disk.


SHORE_REACH = 1.5  # In cells: one for the shore, and a half to spare for a vertex on a cell's border.


@contextmanager
def surveyed_features(
    plan: BurnPlan, layer: FeaturePlan, frame: DemEdit, feedback: Feedback
) -> Iterator[FeatureSurvey]:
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
                    queue.add(FeatureBatch(features, own, groups, sizes))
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

    def _store_by_tile(self, batch: FeatureBatch, placed: PlacedFeatures) -> None:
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
