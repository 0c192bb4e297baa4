"""The files that a VRT is made of, and where it shows them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from osgeo import gdal

from ..address import Address
from ..gdal_utils import Node, attribute, child, elements_in, name_of, text_of

# The usual formats of a mosaic's many files, which so need not be opened.
_SINGLE_FILE_DRIVERS = ("GTiff", "AAIGrid", "XYZ", "SRTMHGT", "DTED", "JP2OpenJPEG", "PNG", "JPEG", "netCDF", "GPKG")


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


def file_in(name: str) -> str:
    """The file of a subdataset like NETCDF:"era5.nc":t2m. Any other name is returned as it is."""
    subdataset = gdal.GetSubdatasetInfo(name) if ":" in name[2:] else None
    if not subdataset:
        return name
    quoted = re.search(r':"([^"]+)"', name)  # GDAL cuts that at a colon, such as the one before a port.
    return quoted[1] if quoted else str(subdataset.GetPathComponent())


def with_file(name: str, file: str) -> str:
    """The name, with another file in the place of its `file_in`."""
    return name.replace(file_in(name), file, 1)


def _parts_in(tree: Node, folder: str) -> Iterator[Part]:
    for element in elements_in(tree):
        naming = child(element, "SourceFilename") or child(element, "SourceDataset")
        if naming is None or not text_of(naming):
            continue
        path = text_of(naming)
        if attribute(naming, "relativeToVRT") == "1":
            path = with_file(path, os.path.join(folder, file_in(path)))
        items = elements_in(child(element, "OpenOptions") or [])
        options = tuple(f"{attribute(item, 'key')}={text_of(item)}" for item in items)
        yield Part(
            Address(path, options),
            kind=name_of(element),
            band=text_of(child(element, "SourceBand") or []),
            taken=_rectangle(child(element, "SrcRect")),
            shown=_rectangle(child(element, "DstRect")),
        )


def _rectangle(element: Node | None) -> Rectangle | None:
    if element is None:
        return None
    rectangle = Rectangle(*(float(attribute(element, name) or "nan") for name in ("xOff", "yOff", "xSize", "ySize")))
    is_usable = all(map(math.isfinite, rectangle)) and rectangle.width > 0 and rectangle.height > 0
    return rectangle if is_usable else None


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
