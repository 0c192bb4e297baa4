"""The batches of a layer between reading and placing, which wait on disk."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..features.source import Features
from ..feedback import Feedback
from ..guard import writing
from ..kernels.shapes import Shapes
from ..writing.staging import Stage
from .feature_groups import FeatureGroups
from .feature_sizes import FeatureSizes


class Batch(NamedTuple):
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
        self._newest: list[Batch] = []  # One at the most.

    def __len__(self) -> int:
        return len(self._saved) + len(self._newest)

    def add(self, batch: Batch) -> None:
        if self._newest:
            self._save(self._newest.pop())
        self._newest.append(batch)

    def take(self, feedback: Feedback) -> Batch:
        """Remove the oldest batch, and its file."""
        return self._load(*self._saved.popleft(), feedback) if self._saved else self._newest.pop()

    def _save(self, batch: Batch) -> None:
        features, own, _, sizes = batch
        wkbs = [features.geometries[tapered] or b"" for tapered in np.flatnonzero(sizes.tapers).tolist()]
        wkb_stops = np.cumsum(list(map(len, wkbs)), dtype=np.int64)
        path = self._stage.scratch / f"features-{next(self._numbers)}"
        with writing(self._stage.name), path.open("wb") as file:
            for array in (*own, *sizes, np.frombuffer(b"".join(wkbs), np.uint8), wkb_stops):
                np.save(file, array, allow_pickle=False)
        self._saved.append((replace(features, geometries=[], columns={}, ids=None), path))

    def _load(self, features: Features, path: Path, feedback: Feedback) -> Batch:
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
        return Batch(features, own, FeatureGroups(features, [], feedback), sizes)
