"""Reading a burn's features, placing them on the DEM, and finding the tiles of each."""

from __future__ import annotations

import numpy as np

from ..engine.geometry import shapes_of, within
from ..engine.groups import Groups
from ..engine.runner import Runner
from ..feedback import Feedback
from ..kernels.shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, MARGIN, OWNER, Shapes
from ..kernels.summaries import highest_by, lowest_by
from ..rasters.tiling import Tile, Tiling
from ..tables.contents import Contents
from ..writing.table_file import check_table
from .feature_groups import FeatureGroups
from .feature_placing import FeaturePlacer
from .feature_regions import FeatureFinder
from .feature_sizes import read_sizes
from .plan import BurnPlan, FeaturePlan
from .regions import Finder, RegionCounts, shared_numbers
from .report import feature_report
from .report_outline import outline_of_features
from .tile_slopes import Slopes

SHORE_REACH = 1.5  # In cells: one for the shore, and a half to spare for a vertex on a cell's border.


class FeatureSurvey:
    """A `Survey`. It reads all features, but of the DEM only the cells under a doubtful Z or the ends of lines."""

    def __init__(self, plan: BurnPlan, layer: FeaturePlan, runner: Runner, feedback: Feedback) -> None:
        self._plan, self._layer, self._feedback = plan, layer, feedback
        feedback.phase("Reading the features", 0.1)
        self._copied_fields = layer.reported_fields if plan.reports else []
        fields = dict.fromkeys([*self._copied_fields, *layer.region_fields, *layer.values.fields])
        features = layer.source.read(list(fields), feedback)
        runner.journal.depend_on(features)
        own = shapes_of(features, with_z=plan.rule.method.needs_z)
        groups = self._groups = FeatureGroups(features, layer.region_fields, feedback)
        sizes = read_sizes(plan, layer, features, own, groups, feedback)
        self._reported = groups.as_features(features) if plan.reports else features
        if plan.report_destination and plan.report_destination.is_converted:
            check_table(plan.report_destination, outline_of_features(self._reported, self._copied_fields))

        placed = FeaturePlacer(plan, layer, features, groups, sizes, runner, feedback).place(own)
        self._fates = placed.fates
        plan.rule.warn_of_rounding(sizes.amounts[groups.with_any(placed.fates.is_near)], plan.format.band, feedback)

        shapes = placed.shapes
        is_shared = _spans_tiles(shapes, placed.owners.regions, len(groups), plan.tiling)
        halo = 1 if plan.rule.samples_the_shore else 0
        self.shared_count = int(is_shared.sum())
        self.finder: Finder[Shapes] = FeatureFinder(
            extent=plan.dem.grid.window,
            lengths=placed.widths.lengths,
            takes_touched=layer.takes_touched,
            halo=halo,
            highest_wins=plan.rule.highest_wins,
            owners=placed.owners,
            amounts=sizes.amounts,
            shared=shared_numbers(is_shared),
            polygon_heights=placed.polygon_heights,
            joints=placed.joints,
            slopes=Slopes(sizes.bank_widths, sizes.rises, sizes.tapers) if sizes.has_slopes else None,
        )
        feedback.phase("Finding the tiles of the features", 0.02)
        self.tiles = plan.tiling.search(shapes, lambda window, parent: within(window.grown(halo), parent), feedback)
        self.shared_tiles = self._tiles_sampling(is_shared[placed.owners.regions]) if plan.rule.sample else []

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        fates, groups, feedback = self._fates, self._groups, self._feedback
        count = len(fates.is_near)
        near_count = int(fates.is_near.sum())
        reasons = {
            "have no geometry": int((~fates.has_geometry).sum()),
            "have a NULL value, offset, width or Z": near_count - int(fates.is_burned.sum()),
        }
        for reason, skipped in reasons.items():
            if skipped:
                feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}.")
        if without_cells := int(groups.with_any(fates.is_burned).sum()) - with_cells:
            unit = "region(s)" if groups.has_pieces else "feature(s)"
            hint = "" if self._layer.takes_touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
            feedback.warn(
                f"{without_cells:,} of {len(groups):,} {unit} were skipped because they got no cell: they lie outside "
                f"the DEM or are too small{hint}."
            )

        far_count = int(fates.has_geometry.sum()) - near_count - fates.reported_count
        if not count:
            feedback.warn(f"'{self._layer.source.name}' has no features, so the output is a copy of the DEM.")
        elif far_count and not near_count:
            feedback.warn(
                f"{far_count:,} of {count:,} feature(s) were skipped because they got no cell: they lie outside the "
                "DEM, so the output is a copy of it. Check the CRS of both layers."
            )
        elif far_count:
            feedback.note(f"{far_count:,} of {count:,} feature(s) were skipped because they are far from the DEM.")
        return RegionCounts(len(groups), len(groups) - with_cells + unsampled)

    def report(self, measured: Groups | None) -> Contents:
        return feature_report(self._plan, self._reported, self._copied_fields, measured, self._feedback)

    def _tiles_sampling(self, is_shared: np.ndarray) -> list[Tile[Shapes]]:
        """The tiles that have shared regions, with the shapes that measuring those takes. `is_shared` is by owner."""
        found = []
        for tile in self.tiles:
            shared_paths = np.flatnonzero(is_shared[tile.payload.paths[:, OWNER]])
            if len(shared_paths) and self._plan.rule.samples_the_shore:
                found.append(tile)  # A shore leaves out the cells of every feature, so it needs them all.
            elif len(shared_paths):
                found.append(Tile(tile.index, tile.payload.select(shared_paths), tile.tiling))
        return found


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
