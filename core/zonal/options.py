"""The keywords of a zonal run as the user gave them."""

from __future__ import annotations

from dataclasses import dataclass

from ..jobs import Options


@dataclass(frozen=True)
class ZonalOptions(Options):
    values: object
    groupers: object
    zones: object
    zone_fields: object
    cell_rule: object
    width: object
    weights: object
    area_weight: object
    statistics: object
    percentiles: object
    group_values: object
    bins: object
    keep_missing: object
    nodata: object
    bands: object
    band_layout: object
    shares: object
    pivot: object
    keep_geometry: object
    align: object
    resampling: object
    reference: object
    output: object
