"""Noticing damaged features, which GDAL and QGIS leave out, or hand over with no geometry or with a part of one."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import Message, collected_warnings, messages_to, quoted, reading, without_exceptions
from ..geo.geometry import whole_geometry
from ..kernels.geometry.validity import doubtful_owners
from ..kernels.geometry.wkb import from_simple_wkb
from ..paths_and_urls import Address
from .encoding import opened_text

_FEATURES_PER_QUERY = 10_000
# The bytes before the WKB of a GeoPackage's geometry, by the last hexadecimal digit of its flags.
_HEADER_BYTES = dict(zip("0123456789", (8, 8, 40, 40, 56, 56, 56, 56, 72, 72)))
_ODD_GEOMETRIES = """
    SELECT column1 AS id, hex({geometry}) AS stored
    FROM (VALUES {sizes}) JOIN {table} AS layer ON layer.{key} = column1
    WHERE {geometry} IS NOT NULL
    AND length({geometry}) - column2 IS NOT CASE substr(hex(substr({geometry}, 4, 1)), 2) {headers} END
"""
_BYTES_AT_ONCE = 2**20
_GEOMETRY, _FEATURE = re.compile(r'"geometry"\s*:'), re.compile(r'"type"\s*:\s*"Feature"')


def read_failures(failures: list[str]) -> AbstractContextManager[None]:
    """Add to a list what GDAL fails to read on this thread, as it happens."""

    def collect(message: Message) -> None:
        is_geojson_geometry = message.text.startswith("OGRGeoJSONRead")  # It drops one with no more than a warning.
        if message.is_failure or is_geojson_geometry:
            failures.append(message.text)

    return messages_to(collect)


def damaged_geometry(source: str, number: int, feature_id: int, cause: str = "") -> TerraburnError:
    """`number` counts the features that were read, from 1."""
    detail = f" ({cause.strip().rstrip('.')})" if cause else ""
    return TerraburnError(
        f"The geometry of feature number {number} (id {feature_id}) of '{source}' is damaged{detail}. "
        "Draw it again or delete the feature, or go back to a whole copy of the file."
    )


def doubtful_geometries(wkbs: Sequence[bytes | None], are_points: bool) -> list[int] | None:
    """The places of those that may be invalid. None if any is damaged, open, curved or a collection."""
    shapes = from_simple_wkb(wkbs, 2)
    return None if shapes is None else doubtful_owners(shapes, are_points).tolist()


def damaged_in_geopackage(path: str, layer_name: str, sizes: Mapping[int, int]) -> int | None:
    """The id of a feature whose stored geometry is damaged, if there is one.

    `sizes` has the bytes of WKB that were read for each id. Only what is stored in another size is looked at.
    """
    pairs = [f"({feature_id},{size})" for feature_id, size in sizes.items()]
    with reading(path), collected_warnings(), gdal.OpenEx(path, gdal.OF_VECTOR) as dataset:
        layer = dataset.GetLayerByName(layer_name)
        if layer is None or not layer.GetFIDColumn() or not layer.GetGeometryColumn():
            return None  # A view may have no ids to look its rows up by.
        for start in range(0, len(pairs), _FEATURES_PER_QUERY):
            with dataset.ExecuteSQL(_query(layer, pairs[start : start + _FEATURES_PER_QUERY])) as odd:
                for row in odd:
                    if not _is_whole(bytes.fromhex(row["stored"])):
                        return int(row["id"])
    return None


def _query(layer: ogr.Layer, pairs: list[str]) -> str:
    names = (layer.GetName(), layer.GetFIDColumn(), layer.GetGeometryColumn())
    table, key, geometry = map(quoted, names)
    headers = " ".join(f"WHEN '{digit}' THEN {size}" for digit, size in _HEADER_BYTES.items())
    return _ODD_GEOMETRIES.format(
        table=table, key=key, geometry=f"layer.{geometry}", sizes=",".join(pairs), headers=headers
    )


def _is_whole(blob: bytes) -> bool:
    header_bytes = _HEADER_BYTES.get(blob[3:4].hex()[1:])
    return blob.startswith(b"GP") and header_bytes is not None and whole_geometry(blob[header_bytes:]) is not None


def refuse_mistyped_features(address: Address, name: str, feedback: Feedback) -> None:
    """GDAL leaves the features of a GeoJSON out without a word if their type is not "Feature"."""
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
