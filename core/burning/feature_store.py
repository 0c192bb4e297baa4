"""The placed features of all tiles, in a temporary file.

Each batch adds a *piece* to every tile that it reaches: a header, and then the bytes of its points, paths and records.
A header tells where the tile's previous piece is, so memory holds one offset per tile, however the layer is ordered.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import suppress
from tempfile import SpooledTemporaryFile

import numpy as np

from ..feedback import Feedback
from ..guard import writing
from ..kernels.shapes import OPEN, OWNER, PART, PATH_COLUMNS, Shapes, concatenated
from ..rasters.tiling import Tile
from ..writing.staging import Stage
from .feature_records import TileFeatures
from .regions import NOT_SHARED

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
