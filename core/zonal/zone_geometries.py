"""The geometries that KEEP_GEOMETRY gives the zones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..features.dissolving import dissolved
from ..features.source import Features
from ..feedback import Feedback
from ..tables.columns import side_by_side
from ..tables.contents import Contents
from ..tables.geometries import Geometries
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table
from .result import Zones


def with_geometries(
    zones: Zones,
    features: Features,
    zone_of_feature: np.ndarray,
    failed: np.ndarray,
    destination: TableDestination | None,
    feedback: Feedback,
) -> Zones:
    """Refuses a file that cannot hold them. The `failed` features lie nowhere, so they are not united with others."""
    wkbs = features.geometries
    if not zones.are_features:
        feedback.phase("Dissolving the zones", 0.1)
        usable = np.setdiff1d(np.arange(len(wkbs)), failed)
        wkbs = dissolved([wkbs[one] for one in usable], zone_of_feature[usable], zones.count, feedback.advance)
    geometries = Geometries(wkbs, features.crs)
    if destination:
        columns = side_by_side(zones.columns, {"cells": np.zeros(zones.count)})
        check_table(destination, Contents(columns, geometries=geometries))
    return replace(zones, geometries=geometries)
