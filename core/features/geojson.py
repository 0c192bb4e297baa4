"""Noticing the features of a GeoJSON that GDAL leaves out without a word, since their type is not "Feature"."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from osgeo import gdal

from ..address import Address
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import without_exceptions
from .text import opened_text

_BYTES_AT_ONCE = 2**20
_GEOMETRY, _FEATURE = re.compile(r'"geometry"\s*:'), re.compile(r'"type"\s*:\s*"Feature"')


def refuse_mistyped_features(address: Address, name: str, feedback: Feedback) -> None:
    with address.reading():
        with without_exceptions(gdal):
            is_file = gdal.VSIStatL(address.path) is not None  # GDAL also takes a service, or the text itself.
        if not is_file or not _has_more_geometries_than_features(address.path, feedback):
            return
        with opened_text(address.path) as file:
            text = file.read()
    features = []
    with suppress(json.JSONDecodeError):  # GDAL forgives more than JSON does.
        features = json.JSONDecoder(object_hook=_outline).raw_decode(text, text.find("{"))[0].get("features", [])
    for number, feature in enumerate(features, 1):
        if isinstance(feature, dict) and feature.get("type") != "Feature":
            raise TerraburnError(
                f"""Feature number {number} of '{name}' lacks "type": "Feature", and so cannot be read. Give each """
                "feature that member, spelled just so."
            )


def _has_more_geometries_than_features(path: str, feedback: Feedback) -> bool:
    """By the words alone, which takes no memory. It may also be so because a property is named "geometry"."""
    surplus, rest = 0, ""
    with opened_text(path) as file:
        while piece := file.read(_BYTES_AT_ONCE):
            text, _, rest = (rest + piece).rpartition(",")  # Neither pattern has a comma.
            surplus += len(_GEOMETRY.findall(text)) - len(_FEATURE.findall(text))
            feedback.advance()
    return surplus + len(_GEOMETRY.findall(rest)) - len(_FEATURE.findall(rest)) > 0


def _outline(members: dict[str, Any]) -> dict[str, Any]:
    """So that coordinates and properties are dropped as soon as they are parsed."""
    return {key: members[key] for key in ("type", "features") if key in members}
