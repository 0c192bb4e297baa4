"""Reading a burn's features, placing them on the DEM, and finding the tiles of each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..engine.geometry import Placer, Widths, near_owners, shapes_of, within
from ..engine.groups import Groups
from ..feedback import Feedback
from ..kernels.shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, MARGIN, OPEN, OWNER, PART, Shapes
from ..kernels.summaries import lowest_by
from ..rasters.tiling import Tile, Tiling
from ..tables.contents import Contents
from ..writing.table_file import check_table
from .feature_heights import HeightJudge
from .feature_regions import FeatureFinder
from .plan import BurnPlan, FeaturePlan
from .regions import Finder, RegionCounts, shared_numbers
from .report import feature_report
from .report_outline import outline_of_features

SHORE_REACH = 1.5  # In cells: one for the shore, and a half to spare for a vertex on a cell's border.


@dataclass
class _Fates:
    """Why features may get no cell, with an entry per feature."""

    has_geometry: np.ndarray
    has_null: np.ndarray  # In a number that its burn needs.
    is_near: np.ndarray  # To the DEM. Those that were skipped with a warning of their own do not count as near.
    reported_count: int  # How many those are.

    @property
    def is_burned(self) -> np.ndarray:
        return self.is_near & ~self.has_null


class FeatureSurvey:
    """A `Survey`. It reads all features, but no cell of the DEM, except to judge a doubtful Z."""

    def __init__(self, plan: BurnPlan, regions: FeaturePlan, feedback: Feedback) -> None:
        self._plan, self._regions, self._feedback = plan, regions, feedback
        source, values = regions.source, regions.values
        feedback.phase("Reading the features", 0.1)
        self._copied_fields = source.attributes if plan.reports else []
        self._features = source.read(list(dict.fromkeys([*self._copied_fields, *values.fields])), feedback)
        self._count = len(self._features.geometries)
        amounts = values.amount.of(self._features)
        given_widths = values.width.of(self._features)

        own = shapes_of(self._features, with_z=plan.rule.method.needs_z)
        if plan.report_destination and plan.report_destination.is_converted:
            check_table(plan.report_destination, outline_of_features(self._features, self._copied_fields))
        has_lines = self._owning(own.paths[own.paths[:, PART] == OPEN])
        widths = self._widths(given_widths, has_lines, has_shapes=len(own.paths) > 0)
        has_null = np.isnan(amounts) | (np.isnan(given_widths) & has_lines)
        shapes, self._fates, polygon_heights = self._place(own, widths, has_null)
        plan.rule.warn_of_rounding(amounts[self._fates.is_near], plan.format.band, feedback)

        is_shared = _spans_tiles(shapes, self._count, plan.tiling)
        halo = 1 if plan.rule.samples_the_shore else 0
        self.shared_count = int(is_shared.sum())
        self.finder: Finder[Shapes] = FeatureFinder(
            extent=plan.dem.grid.window,
            lengths=widths.lengths,
            takes_touched=regions.takes_touched,
            halo=halo,
            amounts=amounts,
            radii=widths.radii,
            shared=shared_numbers(is_shared),
            polygon_heights=polygon_heights,
            highest_wins=plan.rule.highest_wins,
        )
        feedback.phase("Finding the tiles of the features", 0.02)
        self.tiles = plan.tiling.search(shapes, lambda window, parent: within(window.grown(halo), parent), feedback)
        self.shared_tiles = self._tiles_sampling(is_shared) if plan.rule.sample else []

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        fates, count, feedback = self._fates, self._count, self._feedback
        near_count = int(fates.is_near.sum())
        burned_count = int(fates.is_burned.sum())
        hint = "" if self._regions.takes_touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
        reasons = {
            "have no geometry": int((~fates.has_geometry).sum()),
            "have a NULL value, offset, width or Z": near_count - burned_count,
            f"got no cell: they lie outside the DEM or are too small{hint}": burned_count - with_cells,
        }
        for reason, skipped in reasons.items():
            if skipped:
                feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}.")

        far_count = int(fates.has_geometry.sum()) - near_count - fates.reported_count
        if not count:
            feedback.warn(f"'{self._regions.source.name}' has no features, so the output is a copy of the DEM.")
        elif far_count and not near_count:
            feedback.warn(
                f"{far_count:,} of {count:,} feature(s) were skipped because they got no cell: they lie outside the "
                "DEM, so the output is a copy of it. Check the CRS of both layers."
            )
        elif far_count:
            feedback.note(f"{far_count:,} of {count:,} feature(s) were skipped because they are far from the DEM.")
        return RegionCounts(count, count - with_cells + unsampled)

    def report(self, measured: Groups | None) -> Contents:
        return feature_report(self._plan, self._features, self._copied_fields, measured, self._feedback)

    def _owning(self, paths: np.ndarray) -> np.ndarray:
        """For each feature, whether it owns any of these paths."""
        return np.bincount(paths[:, OWNER], minlength=self._count) > 0

    def _widths(self, given: np.ndarray, has_lines: np.ndarray, has_shapes: bool) -> Widths:
        if has_shapes and not has_lines.any() and (given > 0).any():
            self._feedback.warn(
                f"WIDTH widens only lines and points, and '{self._regions.source.name}' has none. "
                "Buffer polygons beforehand."
            )
        radii = np.where(has_lines, np.nan_to_num(given) / 2, 0.0)
        earth = self._plan.earth
        return Widths(radii, earth.lengths(self._feedback) if radii.any() else earth.rough_lengths())

    def _place(self, own: Shapes, widths: Widths, has_null: np.ndarray) -> tuple[Shapes, _Fates, np.ndarray | None]:
        """The shapes that will be burned, in cells; each feature's fate; and the polygons' Z if the method needs it."""
        plan, name = self._plan, self._regions.source.name
        needs_z = plan.rule.method.needs_z
        has_geometry = self._owning(own.paths)
        if needs_z:
            # A line takes cells whose centre is beyond its radius, and a tile must know the nearest segment of each.
            widths = widths._replace(radii=widths.radii + widths.lengths.most_metres_to_corner())
        placer = Placer(self._features, name, plan.dem.grid, self._feedback, widths if widths.radii.any() else None)
        # Placing may overwrite the vertices, and Z is judged on the original ones.
        shapes, failed = placer.place(Shapes(own.points.copy(), own.paths) if needs_z else own)
        fates = _Fates(has_geometry, has_null, near_owners(shapes, plan.dem.grid, self._count), len(failed))

        polygon_heights = None
        if needs_z:
            heights = HeightJudge(plan, placer, name, self._feedback).judge(own, fates.is_near)
            polygon_heights = heights.polygon_levels
            fates.has_null |= heights.lacks_z
            fates.is_near &= ~heights.has_void
            fates.reported_count += int(heights.has_void.sum())
        burned_paths = np.flatnonzero(fates.is_burned[shapes.paths[:, OWNER]])
        return shapes.select(burned_paths), fates, polygon_heights

    def _tiles_sampling(self, is_shared: np.ndarray) -> list[Tile[Shapes]]:
        """The tiles that have shared features, with the shapes that measuring those takes."""
        found = []
        for tile in self.tiles:
            shared_paths = np.flatnonzero(is_shared[tile.payload.paths[:, OWNER]])
            if len(shared_paths) and self._plan.rule.samples_the_shore:
                found.append(tile)  # A shore leaves out the cells of every feature, so it needs them all.
            elif len(shared_paths):
                found.append(Tile(tile.index, tile.payload.select(shared_paths)))
        return found


def _spans_tiles(shapes: Shapes, count: int, tiling: Tiling) -> np.ndarray:
    """For each feature, whether its cells, with their shore, may lie in more than one tile."""
    owners = shapes.paths[:, OWNER]
    reach = shapes.paths[:, MARGIN] + SHORE_REACH
    boxes = shapes.boxes()
    spans = np.zeros(count, bool)
    for low, high, tile_side in ((LOW_X, HIGH_X, tiling.width), (LOW_Y, HIGH_Y, tiling.height)):
        lowest = lowest_by(owners, boxes[:, low] - reach, count)
        highest = -lowest_by(owners, -(boxes[:, high] + reach), count)
        spans |= lowest // tile_side < highest // tile_side
    return spans
