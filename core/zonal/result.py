"""From merged groups to the named columns that users get."""

from __future__ import annotations

import numpy as np

from ..engine.groups import Groups
from ..table import Table
from ..tables.columns import distinct_names, with_nulls
from .request import Request
from .zones import Zones

Column = tuple[str, np.ndarray]


def make_table(request: Request, zones: Zones | None, found: Groups, statistics: list[dict[str, np.ndarray]]) -> Table:
    """`statistics` has, for each value band, its columns by suffix."""
    weighted = zones is not None and request.cell_rule == "fraction"
    counts = np.float64 if weighted else np.int64
    zone_of_row = found.keys[0] if zones else np.empty(0, np.int32)
    empty_zones = np.flatnonzero(np.bincount(zone_of_row, minlength=zones.count if zones else 0) == 0)
    gaps = np.searchsorted(zone_of_row, empty_zones)
    if zones and zones.count and not len(found):
        request.feedback.warn("No zone has a cell. Check that the zones lie on the rasters, and their CRS.")

    def padded(column: np.ndarray, fill: float | None) -> np.ndarray:
        """With a row for each zone that has no cell."""
        if not len(gaps):
            return column
        absent = np.insert(np.ma.getmaskarray(column), gaps, fill is None)
        return with_nulls(np.insert(np.ma.getdata(column), gaps, fill or 0), absent)

    labels: list[Column] = []
    dimensions: list[int] = []  # The labels that tell rows apart.
    if zones:
        zone_of_row = np.insert(zone_of_row, gaps, empty_zones)
        labels += [(name, column[zone_of_row]) for name, column in zones.columns.items()]
        dimensions += range(len(request.zone_fields))
    keys = iter(found.keys[1:] if zones else found.keys)
    for grouper in request.groupers:
        own, names = grouper.columns([next(keys) for _ in range(grouper.key_count)])
        dimensions.append(len(labels))
        labels.append((grouper.name, padded(own, None)))
        labels += [] if names is None else [(f"{grouper.name}_label", padded(names, None))]

    measures = {
        "cells": padded(found.summaries["cells", "sum"].astype(counts), 0),
        "area_m2": padded(found.summaries["area", "sum"], 0 if request.reference.grid.crs else None),
    }
    for band_name, columns in zip(_band_names(request), statistics):
        for suffix, column in columns.items():
            column = column.astype(counts) if suffix == "count" else column
            (name,) = distinct_names([f"{band_name}_{suffix}"], measures)
            measures[name] = padded(column, 0 if suffix in ("count", "variety") else None)

    titles = distinct_names((name for name, _ in labels), measures)
    table = dict(zip(titles, (column for _, column in labels))) | measures
    axes = {titles[place]: labels[place][1] for place in dimensions}
    if zones and not request.zone_fields:
        axes = {distinct_names(["feature"], table)[0]: zone_of_row + 1} | axes
    return Table(table, request.inputs, request.feedback.warnings, axes)


def _band_names(request: Request) -> list[str]:
    titles = distinct_names(source.raster.name for source in request.values)
    return [
        f"{title}_b{band.number}" if len(source.raster.bands) > 1 else title
        for title, source in zip(titles, request.values)
        for band in source.raster.bands
    ]
