"""From what a user gives as features to a `FeatureSource`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Union

from ..parsing import file_name
from ..remote import is_remote
from .geodataframe import GeoPandasLayer
from .ogr_layer import OgrLayer
from .remote_layer import RemoteLayer
from .source import FeatureSource

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

FeatureInput = Union[str, "os.PathLike[str]", "GeoDataFrame", "GeoSeries", FeatureSource]


def open_features(given: object) -> FeatureSource:
    if GeoPandasLayer.accepts(given):
        return GeoPandasLayer(given)
    if isinstance(given, FeatureSource):
        return given
    source = file_name("A vector layer", given)
    return RemoteLayer(source) if is_remote(source) else OgrLayer(source)
