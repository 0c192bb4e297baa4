"""A layer on a server, as a `FeatureSource`. Whatever may ask the server is `waited_for`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..feedback import Feedback, QuietFeedback, stop_if_over
from ..waiting import waited_for
from .ogr_layer import OgrLayer
from .source import Batches, BatchLimit, Extent, FeatureSource


class RemoteLayer(FeatureSource):
    def __init__(self, source: str) -> None:
        layer = self._layer = waited_for(partial(OgrLayer, source))
        self.name, self.title, self.files = layer.name, layer.title, layer.files
        self.attributes, self.computed = layer.attributes, layer.computed

    def extent(self) -> Extent | None:
        return waited_for(self._layer.extent)

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        told = QuietFeedback(lambda *_: stop_if_over())  # The host's feedback is for the run's own thread.
        batches = self._layer.batches(fields, told, limit)
        while batch := waited_for(partial(next, batches, None)):
            yield batch
        for warning in told.warnings:
            feedback.warn(warning)
