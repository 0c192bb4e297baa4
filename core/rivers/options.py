"""The keywords of `burn_rivers` as the user gave them. `plan` checks them."""

from __future__ import annotations

from dataclasses import dataclass

from ..burning.dem_plan import DemOptions


@dataclass(frozen=True)
class RiverBurnOptions(DemOptions):
    rivers: object
    direction: object
    method: object
    depth: object
    min_slope: object
    max_cut: object
    width: object
    bank_width: object
    side_slope: object
    water: object
    regions: object
    profile: object
    chart: object
