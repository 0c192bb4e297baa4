"""GROUP_LAYER: polygons as a grouper. They are rasterized by cell centres, a tile at a time, as the tile is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine.checkpoint import Checkpoint
from ..engine.tiling import Tiling
from ..errors import TerraburnError, some_of
from ..features.dxf import with_areas
from ..features.opening import open_features
from ..features.placing import Placer, shapes_of
from ..features.source import FeatureSource, find_field
from ..feedback import Feedback, QuietFeedback
from ..geo.grid import Grid, Window
from ..kernels.geometry.shapes import OPEN, PART, Shapes, reowned
from ..kernels.runs import ID, lower_to_ids
from ..parameters import Options
from ..parsing import intervals, is_empty, names
from ..rasters.align import AlignedRaster
from ..rasters.band import Band, Cells
from ..rasters.derived import DerivedRaster
from ..rasters.nodata import ValueSet
from ..rasters.source import Block
from ..tables.columns import distinct_names, nulls, python_values, ranks, with_nulls
from .groupers import Grouper, Labels
from .names import by_grouper
from .rasterize import PlacedZones, PolygonZones

_MOST_NAMED = 20


@dataclass(frozen=True)
class GroupLayer:
    """The parameters that describe it, checked before any feature is read."""

    source: FeatureSource
    field: str | None
    title: str
    only: str | None  # Its entry in GROUP_VALUES.


def plan_group_layer(options: Options, raster_titles: Sequence[str]) -> GroupLayer | None:
    """`raster_titles` are those of the other groupers, which come before it."""
    if options.group_layer is None:
        if not is_empty(options.group_field):
            raise TerraburnError("GROUP_FIELD needs GROUP_LAYER. Choose a layer of polygons, or clear the field.")
        return None
    source = open_features(options.group_layer)
    field = None if is_empty(options.group_field) else find_field(source, "GROUP_FIELD", str(options.group_field))
    (title,) = distinct_names([field or source.title], taken=raster_titles)
    only = by_grouper("GROUP_VALUES", options.group_values, [*raster_titles, title]).get(len(raster_titles))
    return GroupLayer(source, field, title, None if only is None else ",".join(names(only)))


def read_group_layer(
    layer: GroupLayer, grid: Grid, tiling: Tiling, checkpoint: Checkpoint, feedback: Feedback
) -> Grouper:
    name = layer.source.name
    feedback.phase("Reading the layer to group by", 0.05)
    features = layer.source.read([layer.field] if layer.field else [], feedback)
    checkpoint.depend_on(features)
    features = with_areas(features, None, name, feedback)
    unplaced = _polygons_among(shapes_of(features, with_z=False), name, feedback)
    shapes, _ = Placer(features, name, grid, feedback).place(unplaced)
    if layer.field:
        codes, labels = _coded(features.columns[layer.field])
        outside = len(labels) - 1
    else:
        codes, labels, outside = np.ones(len(features.geometries), np.int64), np.arange(2), 0

    feedback.phase("Placing the layer to group by", 0.02)
    whole: PlacedZones = PolygonZones(reowned(shapes, codes), "center")
    tiles = tiling.search(whole, lambda window, polygons: polygons.within(window), feedback)
    if not tiles:
        feedback.warn(f"No polygon of the GROUP_LAYER '{name}' lies on the rasters. Check its extent and its CRS.")
    polygons_by_tile = {tile.index: tile.payload for tile in tiles}
    return _LayerGrouper(layer, _RasterizedLayer(name, grid, tiling, polygons_by_tile, len(labels), outside), labels)


def _polygons_among(shapes: Shapes, name: str, feedback: Feedback) -> Shapes:
    is_ring = shapes.paths[:, PART] != OPEN
    if is_ring.all():
        return shapes
    if not is_ring.any():
        raise TerraburnError(f"GROUP_LAYER takes polygons, and '{name}' has only lines or points. Buffer them first.")
    feedback.warn(f"GROUP_LAYER takes polygons, so the lines and points of '{name}' are left out.")
    return shapes.where(is_ring)


def _coded(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry its place among the distinct values, and those in their order, with NULL last."""
    codes = ranks(column)
    _, firsts = np.unique(codes, return_index=True)
    distinct = np.ma.getdata(column)[firsts[~nulls(column)[firsts]]]
    labels = np.concatenate([distinct, np.zeros(1, distinct.dtype)])
    return codes, with_nulls(labels, np.arange(len(labels)) == len(distinct))


class _RasterizedLayer(DerivedRaster):
    """Each cell has the lowest code of the polygons that hold its centre. A read must lie within one tile."""

    def __init__(
        self,
        name: str,
        grid: Grid,
        tiling: Tiling,
        polygons_by_tile: dict[int, PlacedZones],
        code_count: int,
        outside: int,
    ) -> None:
        """`outside` is the code of the other cells."""
        super().__init__(name, grid, Block(1, 1), [Band(1, np.dtype(np.int32))])
        self._tiling = tiling
        self._polygons_by_tile, self._code_count, self._outside = polygons_by_tile, code_count, outside

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        (index,) = self._tiling.indexes_under(window)
        tile, polygons = self._tiling.window(index), self._polygons_by_tile.get(index)
        codes = np.full(tile.shape, self._code_count, np.int32)
        for covered in polygons.runs(tile) if polygons else ():
            covered.runs[:, ID] = covered.keys[0]
            lower_to_ids(codes, covered.runs)
        np.putmask(codes, codes == self._code_count, self._outside)
        return [Cells(np.ascontiguousarray(codes[window.slices_in(tile)]), None, None)]


class _LayerGrouper(Grouper):
    def __init__(self, layer: GroupLayer, codes: _RasterizedLayer, labels: np.ndarray) -> None:
        """`labels` has an entry for each code."""
        only = None if layer.only is None else _wanted_codes(layer.title, layer.only, labels)
        raster = AlignedRaster(codes, codes, align=False, feedback=QuietFeedback())
        super().__init__(layer.title, raster, only, bins=None, keep_missing=False, has_shares=False)
        self._labels = labels

    def labels(self, keys: list[np.ndarray]) -> Labels:
        return Labels(self.title, self._labels[keys[-1]], None)


def _wanted_codes(title: str, only: str, labels: np.ndarray) -> list[int]:
    """Numbers may be given as ranges. Any other label is given as it is written."""
    if labels.dtype.kind in "iuf":
        wanted = ValueSet(intervals(f"GROUP_VALUES of '{title}'", only), labels.dtype)
        return np.flatnonzero(wanted.contains(np.ma.getdata(labels)) & ~nulls(labels)).tolist()
    codes = {str(label).strip(): code for code, label in enumerate(python_values(labels)) if label is not None}
    if unknown := [name for name in names(only) if name not in codes]:
        raise TerraburnError(
            f"GROUP_VALUES of '{title}' has '{unknown[0]}', which no polygon of GROUP_LAYER has. Choose from: "
            f"{some_of(list(codes), _MOST_NAMED)}."
        )
    return [codes[name] for name in names(only)]
