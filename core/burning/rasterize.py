"""The features of each tile, and the cells that they take there."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..engine.tiling import Tile
from ..feedback import Feedback
from ..gdal_utils import writing
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.geometry import coverage, lines, polygons
from ..kernels.geometry.shapes import OPEN, OWNER, PART, PATH_COLUMNS, Shapes, concatenated
from ..kernels.paint import rim_metres
from ..kernels.runs import cut_to, moved, no_runs, relabelled, union, without
from ..outputs.staging import Stage
from .banks import Owners, Slopes, TileSegments, TileSlopes, by_region
from .heights import Joints, LineLevels, TileHeights
from .regions import NOT_SHARED, TileRegions

if TYPE_CHECKING:
    from .dimensions import FeatureSizes
    from .features import PlacedFeatures


## What a task is told of the features in its tile: their paths, each with a *record* of its owner and its region.
##
## Records are a structured array, with these fields:
##
##     radius, reach, is_outline    Of the owner, as in `Owners`.
##     region                       The number of the region in the whole layer.
##     amount, shared               Of the region, as in `TileRegions`.
##     bank_width, rise, taper      As in `Slopes`, if any feature of the layer has a bank or a taper.
##     height                       The Z of the region's polygons, if the method needs Z. Lines have theirs in vertices.
##     chain, network               As in `Joints`, if any lines are joined.


_OWNER_FIELDS = ("radius", "reach", "is_outline")


class TileFeatures(NamedTuple):
    """A tile's payload. The numbers of its owners only tell them apart."""

    shapes: Shapes
    records: np.ndarray  # An entry per path.

    def select(self, index: np.ndarray) -> TileFeatures:
        """The paths at `index`, in that order."""
        return TileFeatures(self.shapes.select(index), self.records.take(index))

    def only_shared(self) -> TileFeatures:
        return self.select(np.flatnonzero(self.records["shared"] != NOT_SHARED))

    def numbered_locally(self) -> tuple[Shapes, Owners, dict[str, np.ndarray]]:
        """The shapes, their owners, and a column for each field of the regions. Owners and regions count from 0."""
        records = self.records
        paths = self.shapes.paths.copy()
        _, path_of_owner, paths[:, OWNER] = np.unique(paths[:, OWNER], return_index=True, return_inverse=True)
        _, owner_of_region, regions = np.unique(
            records["region"][path_of_owner], return_index=True, return_inverse=True
        )
        owners = Owners(regions, *(records[name][path_of_owner] for name in _OWNER_FIELDS))
        path_of_region = path_of_owner[owner_of_region]
        region_fields = [name for name in records.dtype.names or () if name not in _OWNER_FIELDS]
        of_regions = {name: records[name][path_of_region] for name in region_fields}
        return Shapes(self.shapes.points, paths), owners, of_regions


def records_of(
    placed: PlacedFeatures, sizes: FeatureSizes, with_slopes: bool, shared: np.ndarray, first_region: int
) -> np.ndarray:
    """A record for each owner in a batch. `shared` has an entry per region, and those count from `first_region`."""
    of_regions = {"region": first_region + np.arange(len(shared)), "amount": sizes.amounts, "shared": shared}
    if with_slopes:
        of_regions |= {"bank_width": sizes.bank_widths, "rise": sizes.rises, "taper": sizes.tapers}
    if placed.polygon_heights is not None:
        of_regions["height"] = placed.polygon_heights
    if placed.joints is not None:
        of_regions |= {"chain": placed.joints.chains, "network": placed.joints.networks}

    owners = placed.owners
    columns = dict(zip(_OWNER_FIELDS, (owners.radii, owners.reaches, owners.is_outline)))
    columns |= {name: column[owners.regions] for name, column in of_regions.items()}
    records = np.empty(len(owners.regions), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    return records


## The placed features of all tiles, in a temporary file.
##
## Each batch adds a *piece* to every tile that it reaches: a header, and then the bytes of its points, paths and records.
## A header tells where the tile's previous piece is, so memory holds one offset per tile, however the layer is ordered.


MOST_BYTES_IN_MEMORY = 2**25
_HEADER = struct.Struct("4q")  # The offset of the previous piece, and the numbers of vertices, their axes, and paths.
_NO_PIECE = -1
_FIRST_OUTLINE = 2**62  # As an owner. Outlines follow all features, as they do within a batch.


class TileStore:
    """Belongs to the run's own thread. All batches must be added before a tile is asked for."""

    def __init__(self, stage: Stage) -> None:
        self._output_name = stage.name
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY, dir=str(stage.scratch))  # noqa: SIM115
        self._last_pieces: dict[int, int] = {}  # By the index of the tile.
        self._with_shared: set[int] = set()
        self._record_type = np.dtype([])
        # Each batch numbers its owners and parts from 0. These are the first numbers that no batch has taken.
        self._next_owner = self._next_part = 0

    @property
    def indexes(self) -> list[int]:
        """Those of the tiles that have features, in order."""
        return sorted(self._last_pieces)

    @property
    def shared_indexes(self) -> list[int]:
        """Those of the tiles that have shared regions, in order."""
        return sorted(self._with_shared)

    def add(self, tiles: Sequence[Tile[Shapes]], records: np.ndarray, feedback: Feedback) -> None:
        """Add the next batch. It has a record for each of its owners, with the same fields as all other batches."""
        self._record_type = records.dtype
        new_owners = self._next_owner + np.arange(len(records)) + _FIRST_OUTLINE * records["is_outline"]
        self._next_owner += len(records)
        first_part = self._next_part
        for tile in tiles:
            feedback.advance()
            points, old_paths = tile.payload
            paths = old_paths.copy()
            paths[:, OWNER] = new_owners[old_paths[:, OWNER]]
            paths[:, PART] += first_part * (old_paths[:, PART] != OPEN)
            self._next_part = max(self._next_part, int(paths[:, PART].max()) + 1)
            piece = TileFeatures(Shapes(points, paths), records.take(old_paths[:, OWNER]))
            if (piece.records["shared"] != NOT_SHARED).any():
                self._with_shared.add(tile.index)
            self._write(tile.index, piece)

    def features_in(self, index: int) -> TileFeatures:
        """Those of one tile, in the order of the layer."""
        pieces = []
        offset = self._last_pieces[index]
        with writing(self._output_name):
            while offset != _NO_PIECE:
                piece, offset = self._read(offset)
                pieces.append(piece)
        pieces.reverse()
        shapes = concatenated([piece.shapes for piece in pieces])
        features = TileFeatures(shapes, np.concatenate([piece.records for piece in pieces]))
        owners = shapes.paths[:, OWNER]
        is_sorted = (owners[:-1] <= owners[1:]).all()
        return features if is_sorted else features.select(np.argsort(owners, kind="stable"))

    def close(self) -> None:
        with suppress(OSError):  # What could not be written has been reported, and is no longer needed.
            self._file.close()

    def _write(self, index: int, piece: TileFeatures) -> None:
        (points, paths), records = piece
        header = _HEADER.pack(self._last_pieces.get(index, _NO_PIECE), *points.shape, len(paths))
        with writing(self._output_name):
            self._last_pieces[index] = self._file.tell()
            for data in (header, points.tobytes(), paths.tobytes(), records.tobytes()):
                self._file.write(data)

    def _read(self, offset: int) -> tuple[TileFeatures, int]:
        """A piece, which is read-only, and the offset of the one before it."""
        self._file.seek(offset)
        previous, vertex_count, axis_count, path_count = _HEADER.unpack(self._file.read(_HEADER.size))
        points = self._array(np.dtype(np.float64), vertex_count * axis_count).reshape(vertex_count, axis_count)
        paths = self._array(np.dtype(np.int64), path_count * PATH_COLUMNS).reshape(path_count, PATH_COLUMNS)
        return TileFeatures(Shapes(points, paths), self._array(self._record_type, path_count)), previous

    def _array(self, dtype: np.dtype, count: int) -> np.ndarray:
        return np.frombuffer(self._file.read(count * dtype.itemsize), dtype, count)


## Regions from features: polygons, lines and points, which may overlap.


@dataclass
class FeatureFinder:
    """A `Finder`, whose payload holds all that it must know of the features in a tile."""

    extent: Window
    lengths: Lengths
    takes_touched: bool
    halo: int  # 1 to see the cells just outside a tile, as shorelines must, and else 0.
    regions_overlap = True

    def find(self, window: Window, payload: TileFeatures, shared_only: bool) -> TileRegions | None:
        shapes, owners, of_regions = payload.numbered_locally()
        seen = window.grown(self.halo).overlap(self.extent) or window

        polygon_runs = by_region(self._polygon_runs(shapes, seen), owners, seen)
        regions = TileRegions(polygon_runs, of_regions["amount"], of_regions["shared"], keys=[of_regions["region"]])
        has_slopes, has_heights = "taper" in of_regions, "height" in of_regions
        segments = self._segments(shapes, owners, seen, lacks_z=has_slopes and not has_heights)
        line_runs = no_runs()
        if segments is not None:
            radii = np.where(owners.is_outline, np.nan, owners.radii)
            line_runs = segments.cells_within(radii, seen, self.takes_touched)
            regions.runs = union(np.concatenate([polygon_runs, line_runs]), seen.shape)

        joints = None
        if "chain" in of_regions:
            joints = Joints(_renumbered(of_regions["chain"]), _renumbered(of_regions["network"]))
        if has_slopes and segments is not None and not shared_only:
            sizes = Slopes(of_regions["bank_width"], of_regions["rise"], of_regions["taper"])
            centres = self._centres(shapes, owners, seen) if self.takes_touched and sizes.tapers.any() else None
            rim = rim_metres(self.lengths.most_metres_to_corner())
            regions.slopes = TileSlopes(seen, segments, sizes, joints.chains if joints else None, centres, rim)
            regions.bank_runs = regions.slopes.bank_runs(regions.runs)
            regions.taper_runs = regions.slopes.taper_runs(without(regions.runs, line_runs))
        if regions.is_empty:
            return None
        if has_heights:
            line_levels = LineLevels(segments, shapes, joints) if segments else None
            levels = of_regions["height"]
            regions.z = TileHeights(seen, polygon_runs.copy(), levels, line_runs, line_levels)
        if self.halo:
            self._move_halo_beyond(regions, seen, window)
        return regions

    def _polygon_runs(self, shapes: Shapes, window: Window) -> np.ndarray:
        if self.takes_touched:
            return coverage.touched(shapes, window)
        return polygons.centres(shapes, window)

    @staticmethod
    def _centres(shapes: Shapes, owners: Owners, window: Window) -> np.ndarray:
        return union(relabelled(polygons.centres(shapes, window), owners.regions), window.shape)

    def _segments(self, shapes: Shapes, owners: Owners, window: Window, lacks_z: bool) -> TileSegments | None:
        pieces = lines.segments(shapes)
        if not len(pieces):
            return None
        points = shapes.points
        if lacks_z:  # The search for the nearest place needs some Z.
            points = np.column_stack([points, np.zeros(len(points))])
        return TileSegments(points, pieces, self.lengths.ruler(window, shapes.widest_margin()), owners)

    @staticmethod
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
