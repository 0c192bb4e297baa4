"""A Zarr store: where it begins, how it is read from a server, and the attributes that GDAL does not hand over."""

from __future__ import annotations

import base64
import json
import posixpath
import re
import struct
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from osgeo import gdal

from ...errors import TerraburnError, some_of
from ...gdal_utils import VirtualFile, without_exceptions
from ...paths_and_urls import Address
from ...remote import URL, forget, is_remote
from ...waiting import side_by_side
from .variable import zarrs_missing_value

_GROUP_2, _ATTRIBUTES_2, _NODE_3 = ".zgroup", ".zattrs", "zarr.json"
_MOST_NAMED = 20
_DESCRIPTIONS = (_NODE_3, _GROUP_2, ".zmetadata", ".zarray")


class ZarrStore(NamedTuple):
    folder: str
    is_version_3: bool
    is_one_array: bool

    @staticmethod
    def around(description: str) -> tuple[ZarrStore, str]:
        """From the file that describes an array: the outermost group, which has its coordinates, and its name there."""
        refuse_signed_store(description)
        folder = array = posixpath.dirname(description.replace("\\", "/"))
        while (parent := posixpath.dirname(folder)) != folder and _is_group(parent):
            folder = parent
        name = array[len(folder) :] or posixpath.splitext(posixpath.basename(array))[0]
        return ZarrStore(folder, description.endswith(_NODE_3), folder == array), name

    @property
    def name(self) -> str:
        """GDAL streams chunks from a server, and takes one that fails for one that was never written, without a word.

        Through its cache it asks for them as for any file, so that a failure is retried and reported.
        """
        folder = f"/vsicached?file={quote(self.folder, safe='/:@')}" if is_remote(self.folder) else self.folder
        return f'ZARR:"{folder}"'

    def written_attributes(self, full_name: str) -> Any:
        if self.is_version_3:
            return _json_in(f"{self.folder}{full_name}/{_NODE_3}").get("attributes", {})
        return _json_in(f"{self.folder}{full_name}/{_ATTRIBUTES_2}")

    def all_attributes(self, array: gdal.MDArray, shown: dict[str, Any]) -> dict[str, Any]:
        """GDAL drops those that it has understood, and gives only some of them back. The array's file has all."""
        written = self.written_attributes("" if self.is_one_array else array.GetFullName())
        fill = array.GetNoDataValue() if array.GetDataType().GetClass() == gdal.GEDTC_NUMERIC else None
        if self.is_version_3:
            fill = zarrs_missing_value(fill, written)
        understood = {
            "units": array.GetUnit() or None,
            "scale_factor": array.GetScale(),
            "add_offset": array.GetOffset(),
        }
        attributes = {"_FillValue": fill, **understood, **shown, **written}
        if isinstance(text := attributes["_FillValue"], str) and text.endswith("="):  # As xarray writes a float.
            (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(text))
        return {key: value for key, value in attributes.items() if value is not None}


def as_store(address: Address) -> Address:
    """GDAL knows a store by its folder, and a web server need not tell that a URL is one."""
    folder = address.path.removeprefix("/vsicurl/").rstrip("/")
    if not URL.match(folder) or "?" in folder or posixpath.basename(folder) in _DESCRIPTIONS:
        return address
    is_named_so = address.path.endswith("/") or re.search(r"(?i)\.zarr(/|$)", folder)
    if not is_named_so and address.exists(f"/vsicurl/{folder}"):  # Some servers answer for any path below a file.
        return address
    descriptions = [f"/vsicurl/{folder}/{name}" for name in _DESCRIPTIONS]
    forget(f"/vsicurl/{folder}/")
    is_version_3, *are_there = side_by_side(partial(address.exists, path) for path in descriptions)
    if is_version_3:
        folder += _only_map(address, descriptions[0])
    return replace(address, path=f'ZARR:"/vsicurl/{folder}"') if is_version_3 or any(are_there) else address


def _only_map(address: Address, description: str) -> str:
    """The path of the one array of maps in a group of Zarr 3, if that lists its arrays. GDAL does not read the list."""
    with address.reading():
        try:
            members = (_json_in(description).get("consolidated_metadata") or {}).get("metadata", {})
        except ValueError as error:
            raise RuntimeError(f"its {_NODE_3} is damaged: {error}") from None
    maps = sorted(name for name, member in members.items() if len(member.get("shape", ())) >= 2)
    if len(maps) > 1:
        raise TerraburnError(
            f"'{address}' has several arrays: {some_of(maps, _MOST_NAMED)}. Add one to the URL, after a slash."
        )
    return f"/{maps[0]}" if maps else ""


def refuse_signed_store(name: str) -> None:
    """Of a store, or a file in one. GDAL can only stream the chunks behind a query: see `ZarrStore.name`."""
    if is_remote(name) and re.search(r"(?i)(^zarr:|\.zarr\b|\.zarray|zarr\.json).*\?", name):
        raise TerraburnError(
            f"'{name}' is a Zarr store behind a signed URL. From those, GDAL reads a chunk that the server fails to "
            "give as an empty one. Download the store, give its bucket with |credential:, or open it with xarray."
        )


def _is_group(folder: str) -> bool:
    with without_exceptions(gdal):
        return any(gdal.VSIStatL(f"{folder}/{name}") for name in (_GROUP_2, _NODE_3, ".zmetadata"))


def _json_in(path: str) -> Any:
    """Empty if there is no such file."""
    status = gdal.VSIStatL(path)
    if status is None:
        return {}
    with VirtualFile(path) as file:
        return json.loads(file.read(status.size))
