"""The keywords of the burn functions as the user gave them. `plan` checks them."""

from __future__ import annotations

from dataclasses import dataclass

from .dem_plan import DemOptions


@dataclass(frozen=True)
class BurnOptions(DemOptions):
    method: object
    statistic: object
    percentile: object
    sample: object
    offset: object
    apply: object
    regions: object


@dataclass(frozen=True)
class MaskBurnOptions(BurnOptions):
    mask: object
    mask_band: int
    mask_values: object
    burn_values: object
    connectivity: object
    align: object


@dataclass(frozen=True)
class FeatureBurnOptions(BurnOptions):
    features: object
    burn_value: object
    cell_rule: object
    width: object
    region_fields: object
    end_radius: object
    bank_width: object
    side_slope: object
    taper: object
