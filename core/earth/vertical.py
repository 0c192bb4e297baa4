"""What a CRS says of heights."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from .crs import as_reference

ELLIPSOID = "the ellipsoid"


class VerticalAxis(NamedTuple):
    unit: str
    metres: float  # In the unit.
    is_depth: bool
    datum: str  # Empty if it is not known.
    is_of_lat_lon: bool  # The third axis of latitude and longitude, which GDAL gives to any GeoJSON with Z.

    def has_other_datum_than(self, other: VerticalAxis) -> bool:
        first, second = (re.sub(r"[\W_]", "", axis.datum.lower()) for axis in (self, other))
        return bool(first and second and first != second)


def vertical_axis(crs: str) -> VerticalAxis | None:
    """None if the CRS has only two axes."""
    return _axis_in(json.loads(as_reference(crs).ExportToPROJJSON())) if crs else None


def _axis_in(system: dict[str, Any]) -> VerticalAxis | None:
    if "source_crs" in system:  # It is bound to a transformation, such as a geoid's grid.
        return _axis_in(system["source_crs"])
    if "components" in system:
        return next(filter(None, map(_axis_in, system["components"])), None)
    for axis in system.get("coordinate_system", {}).get("axis", []):
        if axis["direction"] in ("up", "down"):
            unit = axis["unit"]  # Of the lengths, only the metre is given by its bare name.
            name, metres = (unit, 1) if isinstance(unit, str) else (unit["name"], unit["conversion_factor"])
            is_of_lat_lon = system["type"] == "GeographicCRS"
            return VerticalAxis(name, float(metres), axis["direction"] == "down", _datum_of(system), is_of_lat_lon)
    return None


def _datum_of(system: dict[str, Any]) -> str:
    if system["type"] in ("GeographicCRS", "ProjectedCRS"):
        return ELLIPSOID
    name = str((system.get("datum") or system.get("datum_ensemble") or {}).get("name", ""))
    return "" if name.lower().startswith("unknown") else name.removesuffix(" ensemble")
