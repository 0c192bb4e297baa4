"""The features of each tile: where they wait, and the cells that they take there. They may overlap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.seams import NOT_SHARED
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.geometry import coverage, lines, polygons
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes, concatenated
from ..kernels.paint import rim_metres
from ..kernels.runs import cut_to, moved, no_runs, relabelled, union, without
from ..outputs.staging import Stage
from ..spill import SpilledLists
from .banks import TileSlopes
from .lines import Buffers, TileSegments, by_region
from .regions import TileRegions
from .topology import Topology
from .z_values import LineLevels, TileHeights

MOST_BYTES_IN_MEMORY = 2**25  # Of the features of all tiles.
_OWNER_FIELDS = ("radius", "reach", "is_outline")
_FIRST_OUTLINE = 2**62  # As an owner. Outlines follow all features, as they do within a batch.


class TileFeatures(NamedTuple):
    """All that a task is told of the features in its tile. The numbers of the owners only tell them apart.

    The attributes are a structured array with an entry per path, and these fields:

        radius, reach, is_outline    Of the owner, as in `Buffers`.
        region                       The number of the region in the whole layer.
        amount, shared               Of the region, as in `TileRegions`.
        bank_width, rise, taper      As in `TileSlopes`, if any feature of the layer has a bank or a taper.
        height                       The Z of the region's polygons, if the method needs Z.
        chain, network               As in `Topology`, if any lines are joined.
    """

    shapes: Shapes
    attributes: np.ndarray

    def select(self, index: np.ndarray) -> TileFeatures:
        """The paths at `index`, in that order."""
        return TileFeatures(self.shapes.select(index), self.attributes.take(index))

    def numbered_locally(self) -> tuple[Shapes, Buffers, dict[str, np.ndarray]]:
        """The shapes, their buffers, and a column for each field of the regions. Owners and regions count from 0."""
        attributes = self.attributes
        paths = self.shapes.paths.copy()
        _, path_of_owner, paths[:, OWNER] = np.unique(paths[:, OWNER], return_index=True, return_inverse=True)
        _, owner_of_region, regions = np.unique(
            attributes["region"][path_of_owner], return_index=True, return_inverse=True
        )
        buffers = Buffers(regions, *(attributes[name][path_of_owner] for name in _OWNER_FIELDS))
        path_of_region = path_of_owner[owner_of_region]
        region_fields = [name for name in attributes.dtype.names or () if name not in _OWNER_FIELDS]
        of_regions = {name: attributes[name][path_of_region] for name in region_fields}
        return Shapes(self.shapes.points, paths), buffers, of_regions


@dataclass
class Rasterizer:
    """Finds the cells of a tile's features, and of their banks and tapers. Picklable."""

    extent: Window
    lengths: Lengths
    takes_touched: bool
    halo: int  # 1 to see the cells just outside a tile, as shorelines must, and else 0.

    def regions_in(self, window: Window, payload: TileFeatures, shared_only: bool) -> TileRegions | None:
        shapes, buffers, of_regions = payload.numbered_locally()
        seen = window.grown(self.halo).overlap(self.extent) or window

        cells_of = coverage.touched if self.takes_touched else polygons.centres
        polygon_runs = by_region(cells_of(shapes, seen), buffers, seen)
        regions = TileRegions(polygon_runs, of_regions["amount"], of_regions["shared"], keys=[of_regions["region"]])
        has_slopes, has_heights = "taper" in of_regions, "height" in of_regions
        segments = self._segments(shapes, buffers, seen, lacks_z=has_slopes and not has_heights)
        line_runs = no_runs()
        if segments is not None:
            radii = np.where(buffers.is_outline, np.nan, buffers.radii)
            line_runs = segments.cells_within(radii, seen, self.takes_touched)
            regions.runs = union(np.concatenate([polygon_runs, line_runs]), seen.shape)

        topology = None
        if "chain" in of_regions:
            topology = Topology(_renumbered(of_regions["chain"]), _renumbered(of_regions["network"]))
        if has_slopes and segments is not None and not shared_only:
            centres = None
            if self.takes_touched and of_regions["taper"].any():
                centres = union(relabelled(polygons.centres(shapes, seen), buffers.regions), seen.shape)
            regions.slopes = TileSlopes(
                seen,
                segments,
                bank_widths=of_regions["bank_width"],
                rises=of_regions["rise"],
                tapers=of_regions["taper"],
                chains=topology.chains if topology else None,
                centres=centres,
                rim=rim_metres(self.lengths.most_metres_to_corner()),
            )
            regions.bank_runs = regions.slopes.bank_runs(regions.runs)
            regions.taper_runs = regions.slopes.taper_runs(without(regions.runs, line_runs))
        if regions.is_empty:
            return None
        if has_heights:
            line_levels = LineLevels(segments, shapes, topology) if segments else None
            regions.z = TileHeights(seen, polygon_runs.copy(), of_regions["height"], line_runs, line_levels)
        if self.halo:
            _move_halo_beyond(regions, seen, window)
        return regions

    def _segments(self, shapes: Shapes, buffers: Buffers, window: Window, lacks_z: bool) -> TileSegments | None:
        pieces = lines.segments(shapes)
        if not len(pieces):
            return None
        points = shapes.points
        if lacks_z:  # The search for the nearest place needs some Z.
            points = np.column_stack([points, np.zeros(len(points))])
        return TileSegments(points, pieces, self.lengths.metric(window, shapes.widest_margin()), buffers)


def _move_halo_beyond(regions: TileRegions, seen: Window, window: Window) -> None:
    """Keep the runs that were found in `seen` to the tile itself. What lay around it counts only for shores."""
    shift = seen.top - window.top, seen.left - window.left
    shape_runs = moved(regions.runs, *shift)
    regions.beyond = relabelled(shape_runs, regions.shared)
    regions.runs = cut_to(shape_runs, window.shape)
    regions.bank_runs = cut_to(moved(regions.bank_runs, *shift), window.shape)
    regions.taper_runs = cut_to(moved(regions.taper_runs, *shift), window.shape)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    """From 0 without gaps, with equal numbers where they were equal."""
    _, dense = np.unique(numbers, return_inverse=True)
    return dense


class TileStore:
    """The placed features of all tiles, spilled to disk. Belongs to the run's own thread.

    Each batch adds a piece to every tile that it reaches. All batches must be added before a tile is asked for.
    """

    def __init__(self, stage: Stage) -> None:
        self._pieces = SpilledLists(stage.scratch, stage.name, MOST_BYTES_IN_MEMORY)
        self._with_shared: set[int] = set()
        self._attribute_type = np.dtype([])
        # Each batch numbers its owners and parts from 0. These are the first numbers that no batch has taken.
        self._next_owner = self._next_part = 0

    @property
    def indexes(self) -> list[int]:
        """Those of the tiles that have features, in order."""
        return self._pieces.numbers

    @property
    def shared_indexes(self) -> list[int]:
        """Those of the tiles that have shared regions, in order."""
        return sorted(self._with_shared)

    def add(
        self, tiles: Sequence[Tile[Shapes]], buffers: Buffers, of_regions: Mapping[str, np.ndarray], feedback: Feedback
    ) -> None:
        """Add the next batch. `of_regions` has the regions' fields of `TileFeatures`, the same in all batches."""
        of_owners = _attributes(buffers, of_regions)
        self._attribute_type = of_owners.dtype
        new_owners = self._next_owner + np.arange(len(of_owners)) + _FIRST_OUTLINE * buffers.is_outline
        self._next_owner += len(of_owners)
        first_part = self._next_part
        for tile in tiles:
            feedback.advance()
            points, old_paths = tile.payload
            paths = old_paths.copy()
            paths[:, OWNER] = new_owners[old_paths[:, OWNER]]
            paths[:, PART] += first_part * (old_paths[:, PART] != OPEN)
            self._next_part = max(self._next_part, int(paths[:, PART].max()) + 1)
            attributes = of_owners.take(old_paths[:, OWNER])
            if (attributes["shared"] != NOT_SHARED).any():
                self._with_shared.add(tile.index)
            self._pieces.append(tile.index, (points, paths, attributes.tobytes()))

    def tile_at(self, index: int, only_shared: bool) -> Tile[TileFeatures]:
        """With its features in the order of the layer."""
        shapes, attributes = [], []
        for points, paths, attribute_bytes in self._pieces[index]:
            shapes.append(Shapes(points, paths))
            attributes.append(np.frombuffer(attribute_bytes, self._attribute_type))
        features = TileFeatures(concatenated(shapes), np.concatenate(attributes))
        owners = features.shapes.paths[:, OWNER]
        if (owners[:-1] > owners[1:]).any():
            features = features.select(np.argsort(owners, kind="stable"))
        if only_shared:
            features = features.select(np.flatnonzero(features.attributes["shared"] != NOT_SHARED))
        return Tile(index, features)

    def close(self) -> None:
        self._pieces.close()


def _attributes(buffers: Buffers, of_regions: Mapping[str, np.ndarray]) -> np.ndarray:
    """An entry for each owner."""
    columns = dict(zip(_OWNER_FIELDS, (buffers.radii, buffers.reaches, buffers.is_outline)))
    columns |= {name: column[buffers.regions] for name, column in of_regions.items()}
    attributes = np.empty(len(buffers.regions), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        attributes[name] = column
    return attributes
