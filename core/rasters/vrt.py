"""The files that a VRT is made of, and where it shows them.

Only its XML tells that. GDAL parses it, since the QGIS plugin repository's scan with bandit refuses `xml.etree`.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from osgeo import gdal

from ..paths_and_urls import Address, file_in, with_file

# The usual formats of a mosaic's many files, which so need not be opened.
_SINGLE_FILE_DRIVERS = ("GTiff", "AAIGrid", "XYZ", "SRTMHGT", "DTED", "JP2OpenJPEG", "PNG", "JPEG", "netCDF", "GPKG")

_Node = list[Any]  # GDAL's own form of XML: the node's type, its name or text, and then its children.


class Rectangle(NamedTuple):
    """In cells, which a VRT may cut."""

    left: float
    top: float
    width: float
    height: float


class Part(NamedTuple):
    """A file that a VRT names itself."""

    address: Address
    kind: str  # The element that names it, such as SimpleSource.
    band: str  # A number, with "mask," before it for that band's mask.
    taken: Rectangle | None  # The file's cells that are shown; None if the VRT does not say.
    shown: Rectangle | None  # Where they are shown.

    @property
    def is_raster_on_disk(self) -> bool:
        path = self.address.path
        is_bare_cells = self.kind == "VRTRasterBand"
        # A colon after a drive letter's place marks a URL or a subdataset.
        is_plain_name = ":" not in path[2:] or os.path.exists(path)
        return is_plain_name and not path.startswith("/vsi") and not is_bare_cells


def parts_of(dataset: gdal.Dataset) -> list[Part]:
    """In the order of the document. A dataset that is no VRT has none."""
    text = xml_of(dataset)
    if not text:
        return []
    path = dataset.GetDescription()
    folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
    return list(_parts_in(gdal.ParseXMLString(text), folder))


def xml_of(dataset: gdal.Dataset) -> str:
    """Empty for a dataset that is no VRT."""
    texts = dataset.GetMetadata("xml:VRT") if dataset.GetDriver().ShortName == "VRT" else None
    text = texts[0] if texts else ""
    return text if isinstance(text, str) else text.decode(errors="replace")  # GDAL gives bytes for what is not UTF-8.


def _parts_in(tree: _Node, folder: str) -> Iterator[Part]:
    for element in _elements_in(tree):
        naming = _child(element, "SourceFilename") or _child(element, "SourceDataset")
        path = _text(naming)
        if not path:
            continue
        if _text(_child(naming, "relativeToVRT")) == "1":
            path = with_file(path, os.path.join(folder, file_in(path)))
        items = _elements_in(_child(element, "OpenOptions"))
        options = tuple(f"{_text(_child(item, 'key'))}={_text(item)}" for item in items)
        yield Part(
            Address(path, options),
            kind=element[1],
            band=_text(_child(element, "SourceBand")),
            taken=_rectangle(_child(element, "SrcRect")),
            shown=_rectangle(_child(element, "DstRect")),
        )


def _rectangle(element: _Node) -> Rectangle | None:
    if not element:
        return None
    numbers = (float(_text(_child(element, name)) or "nan") for name in ("xOff", "yOff", "xSize", "ySize"))
    rectangle = Rectangle(*numbers)
    is_usable = all(map(math.isfinite, rectangle)) and rectangle.width > 0 and rectangle.height > 0
    return rectangle if is_usable else None


def _elements_in(node: _Node) -> Iterator[_Node]:
    """At any depth, in the order of the document."""
    for element in node[2:]:
        if element[0] == gdal.CXT_Element:
            yield element
            yield from _elements_in(element)


def _child(node: _Node, name: str) -> _Node:
    """The first element or attribute of that name; empty if there is none."""
    return next((child for child in node[2:] if child[1] == name and child[0] != gdal.CXT_Text), [])


def _text(node: _Node) -> str:
    return "".join(child[1] for child in node[2:] if child[0] == gdal.CXT_Text)


def rasters_on_disk(parts: Sequence[Part]) -> list[str]:
    """In order, and each once."""
    return list(dict.fromkeys(part.address.path for part in parts if part.is_raster_on_disk))


def files_behind(parts: Sequence[Part], visit: Callable[[gdal.Dataset], None] = lambda _: None) -> set[str]:
    """The names of these parts, and of those of further VRTs at any depth. Each of those VRTs is given to `visit`.

    Raises if a file on disk is lost, which GDAL itself would report late, and without its name.
    """
    found: set[str] = set()
    visited: set[str] = set()  # By their real paths, since VRTs that refer to each other have ever longer names.
    unvisited = [parts]
    while unvisited:
        new_parts = [part for part in unvisited.pop() if part.address.path not in found]
        found.update(part.address.path for part in new_parts)
        for path in rasters_on_disk(new_parts):
            driver = _driver_of(path)
            if driver != "VRT":
                found.update(_side_files(path, driver))
            elif os.path.realpath(path) not in visited:
                visited.add(os.path.realpath(path))
                with gdal.Open(path) as dataset:
                    unvisited.append(parts_of(dataset))
                    visit(dataset)
    return found


def _side_files(path: str, driver: str) -> list[str]:
    """The files beside a raster that hold its cells or its mask, or say how to read them."""
    if driver in _SINGLE_FILE_DRIVERS:
        return [f"{path}.msk"] if os.path.exists(f"{path}.msk") else []
    with gdal.Open(path) as dataset:
        return list(dataset.GetFileList() or [])


def _driver_of(path: str) -> str:
    # Naming the siblings spares GDAL a listing of the folder for each of many thousand files.
    driver = gdal.IdentifyDriverEx(path, gdal.OF_RASTER, sibling_files=[os.path.basename(path)])
    if driver is None:  # Formats that need a second file are only known by opening them.
        driver = gdal.Open(path).GetDriver()
    return str(driver.ShortName)
