"""From what a user gives as features to a `FeatureSource`."""

from __future__ import annotations

import os
from typing import Union

from ..parsing import file_name
from .source import FeatureSource
from .vector_file import VectorFile

FeatureInput = Union[str, "os.PathLike[str]", FeatureSource]


def open_features(given: object) -> FeatureSource:
    if isinstance(given, FeatureSource):
        return given
    return VectorFile(file_name("A vector layer", given))
