"""The parameters that describe the zones, checked before any feature is read."""

from __future__ import annotations

from dataclasses import dataclass

from .. import choices
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource, find_field
from ..feedback import Feedback
from ..parsing import choice, names, switch
from .options import ZonalOptions


@dataclass(frozen=True)
class ZonesPlan:
    source: FeatureSource
    fields: tuple[str, ...]  # Features that share these form one zone. Without any, each feature is one.
    cell_rule: str
    keeps_geometry: bool


def plan_zones(options: ZonalOptions, feedback: Feedback) -> ZonesPlan | None:
    cell_rule = choice("CELL_RULE", options.cell_rule, choices.ZONAL_CELL_RULES)
    given_fields = names(options.zone_fields)
    if options.zones is None:
        if given_fields:
            raise TerraburnError("ZONE_FIELDS needs ZONES. Choose a polygon layer, or clear the fields.")
        return None
    source = open_features(options.zones)
    fields = [find_field(source, "ZONE_FIELDS", name) for name in given_fields]
    return ZonesPlan(source, tuple(dict.fromkeys(fields)), cell_rule, switch("KEEP_GEOMETRY", options.keep_geometry))
