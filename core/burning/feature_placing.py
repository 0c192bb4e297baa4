"""Placing a burn's features on the DEM, with all that their widths, banks, tapers and levels need.

The owner of a path is the index of its feature in the batch. Where a polygon has a bank or a taper, its outline is
placed too, as lines whose owner is that index plus the number of features in the batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..earth import crs
from ..earth.surfaces import cell_metres
from ..engine.geometry import Failures, Placer, Widths, near_owners
from ..engine.runner import Runner
from ..engine.threads import run_here
from ..errors import TerraburnError
from ..features.source import Features
from ..features.wkb import bytes_in
from ..feedback import Feedback
from ..kernels.portions import portions
from ..kernels.shapes import OPEN, OWNER, PART, Shapes, Z, combined, concatenated, vertex_counts
from ..kernels.summaries import highest_by, occurring
from ..rasters.z_unit import heights_per_z
from .feature_ends import EndSurvey
from .feature_fates import Fates
from .feature_groups import FeatureGroups
from .feature_heights import HeightJudge
from .feature_joints import Joints, find_joints, lines_among
from .feature_outlines import outlines_of, outlines_of_unions
from .feature_sizes import FeatureSizes, LayerSizes
from .methods.method import LineMethod
from .plan import BurnPlan, FeaturePlan
from .tile_segments import Owners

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
