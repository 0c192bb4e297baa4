"""The files that a VRT is made of."""

from __future__ import annotations

import os
from collections.abc import Iterator

from osgeo import gdal

from ..xml_tree import Node, attribute, elements_in, name_of, text_of

_SOURCE_ELEMENTS = ("SourceFilename", "SourceDataset")


def files_behind(path: str) -> set[str]:
    """The local files that a VRT refers to, through further VRTs at any depth.

    Raises if one is lost, which GDAL itself would report late, and without its name.
    """
    found: set[str] = set()
    unvisited = [path]
    while unvisited:
        with gdal.Open(unvisited.pop()) as dataset:
            sources = set(local_sources(dataset)) - found
        found |= sources
        unvisited += [source for source in sources if _driver_of(source) == "VRT"]
    return found


def local_sources(dataset: gdal.Dataset) -> list[str]:
    """The rasters on disk that a VRT names itself, in order and each once."""
    texts = dataset.GetMetadata("xml:VRT")
    if not texts:
        return []
    elements = list(elements_in(gdal.ParseXMLString(texts[0])))
    if any(attribute(element, "subClass") == "VRTRawRasterBand" for element in elements):
        return []  # Its files are bare cells, which are no rasters by themselves.
    folder = os.path.dirname(dataset.GetDescription())
    return list(dict.fromkeys(_local_paths(elements, folder)))


def _local_paths(elements: list[Node], folder: str) -> Iterator[str]:
    for element in elements:
        name = text_of(element) if name_of(element) in _SOURCE_ELEMENTS else ""
        # A colon after a drive letter's place marks a URL or a subdataset.
        if name and ":" not in name[2:] and not name.startswith("/vsi"):
            is_relative = attribute(element, "relativeToVRT") == "1"
            yield os.path.join(folder, name) if is_relative else name


def _driver_of(path: str) -> str:
    # Naming the siblings spares GDAL a listing of the folder for each of many thousand files.
    driver = gdal.IdentifyDriverEx(path, gdal.OF_RASTER, sibling_files=[os.path.basename(path)])
    if driver is None:  # Formats that need a second file are only known by opening them.
        driver = gdal.Open(path).GetDriver()
    return str(driver.ShortName)
