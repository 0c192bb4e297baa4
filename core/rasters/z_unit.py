"""The unit of a DEM's heights."""

from __future__ import annotations

import re
from itertools import takewhile

from ..earth import crs
from ..feedback import Feedback
from .source import RasterSource

METRES_IN = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "dm": 0.1, "mm": 0.001}
# How bands spell these, in lower case and without spaces or punctuation.
_SPELLINGS = {
    "m": ("m", "metre", "metres", "meter", "meters"),
    "ft": ("ft", "foot", "feet", "internationalfoot", "internationalfeet"),
    "us-ft": ("usft", "ftus", "footus", "feetus", "usfoot", "usfeet", "ussurveyfoot", "ussurveyfeet"),
    "cm": ("cm", "centimetre", "centimetres", "centimeter", "centimeters"),
    "dm": ("dm", "decimetre", "decimetres", "decimeter", "decimeters"),
    "mm": ("mm", "millimetre", "millimetres", "millimeter", "millimeters"),
}


def metres_per_height(z_unit: str, dem: RasterSource, feedback: Feedback) -> float:
    """The metres in one unit of height. Call it only where that matters, since it warns if it has to guess."""
    if z_unit != "auto":
        return METRES_IN[z_unit]
    declared = dem.bands[0].unit.strip()
    if unit := _unit_named(declared):
        return METRES_IN[unit]
    reference = crs.as_reference(dem.grid.crs) if dem.grid.crs else None
    if reference and reference.IsVertical():
        return reference.GetTargetLinearUnits("VERT_CS")
    guess = "They are taken for metres. Set Z_UNIT to say what they are."
    if declared:
        feedback.warn(f"The heights of '{dem.name}' are in '{declared}', which is not a known unit of length. {guess}")
    elif abs(crs.metres_per_unit(dem.grid.crs) - METRES_IN["ft"]) < 1e-4:
        feedback.warn(f"The CRS of '{dem.name}' is in feet, and nothing gives the unit of its heights. {guess}")
    return 1.0


def _unit_named(text: str) -> str | None:
    words = re.findall("[a-z]+", text.lower())
    # The unit may be followed by its datum, as in "Meters above sea level".
    before_datum = takewhile(lambda word: word not in ("above", "asl", "amsl", "msl"), words)
    letters = "".join(before_datum)
    return next((unit for unit, spellings in _SPELLINGS.items() if letters in spellings), None)
