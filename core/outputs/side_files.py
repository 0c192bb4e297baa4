"""Which of the files beside an output belong to it, and which to another dataset with the same stem.

GDAL lists the files that it reads. It passes over some that other programs read, such as the world file of a GeoTIFF
that has its own georeferencing, and it cannot list those of a damaged file. So their names count too.
"""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..gdal_utils import without_exceptions
from ..rasters.file_changes import TILES_SUFFIX
from .format import writable_driver

# Added to the whole name of a file: statistics, overviews, masks, attribute tables, and the logs of SQLite.
_ADDED = (
    *(".aux.xml", ".aux", ".rrd", ".ovr", ".ovr.aux.xml", ".msk", ".msk.aux.xml", ".msk.ovr", ".vat.dbf", ".vat.cpg"),
    *("-wal", "-shm", "-journal", TILES_SUFFIX),
)
# In place of a file's own ending.
_BY_FORMAT = {
    ".shp": (".shx", ".dbf", ".cpg", ".qix", ".sbn", ".sbx", ".prj", ".qpj"),
    ".img": (".rrd", ".rde", ".ige"),
    ".asc": (".prj",),
    ".bil": (".prj", ".stx"),
}
_OF_ANY_RASTER = (".aux", ".rrd", ".prj", ".wld", ".tab")
_OF_QGIS = (".qml", ".qmd", ".qlr", ".qgs", ".qgz", ".sld")  # They are no datasets, and have no side files.
_DRIVERS_OF_REFERENCES = ("VRT", "OGR_VRT", "GTI")  # They list their sources among their files.
# They have no side files, and opening one reads all of it.
_DRIVERS_OF_ONE_TEXT = ("GeoJSON", "GeoJSONSeq", "JSONFG", "KML", "LIBKML", "GPX", "DXF", "XLSX", "ODS")
# GDAL takes any file beside a .hdr for the cells that it describes, but only these are likely to be.
_RAW = (".bil", ".bip", ".bsq", ".flt", ".dat", ".img", ".raw", ".bin", ".dem", ".envi")
_TAB_BYTES = 4096  # Enough for the head of one.


class _Listing(NamedTuple):
    """What GDAL makes of a file."""

    files: frozenset[Path] = frozenset()  # Empty unless it is the main file of a dataset.
    is_raster: bool = False


class SideFiles:
    """Those of one path, as they are when this is made. There need be no file at the path itself."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._namesakes = _namesakes(path)
        self._listing = cache(_listing)
        self._candidates = [file for file in self._namesakes if self._may_be_own(file)]
        self._others = [file for file in self._namesakes if file not in self._candidates]

    def own(self) -> list[Path]:
        """Those that must go with the file. In doubt, one that GDAL does not read with it stays."""
        return [file for file in self._candidates if self._is_surely_own(file) and not self.other_owner(file)]

    def other_owner(self, file: Path) -> Path | None:
        """Another dataset that needs a file."""
        if is_added_to(file, self._path):
            return None
        if stated := self._stated_owner(file):
            return None if stated == self._path else stated
        for other in self._others:
            if other != file and (_is_named_for(file, other) or self._is_read_with(file, other)):
                return other
        return None

    def read_by_gdal(self) -> list[Path]:
        """Those that GDAL takes for a part of the file, rightly or not."""
        return [file for file in self._candidates if self._is_read_with(file, self._path)]

    def _may_be_own(self, file: Path) -> bool:
        if _is_named_for(file, self._path):
            return True
        if not file.is_file():
            return False
        if self._is_read_with(file, self._path):
            files = self._listing(file).files  # A label may refer to what is a dataset in itself.
            return not files or self._path in files or _is_aux(file)
        is_layer = file.suffix.lower() == ".tab" and not _raster_in_tab(file)
        return _has_stem_of(file, self._path) and file.suffix.lower() in _OF_ANY_RASTER and not is_layer

    def _is_surely_own(self, file: Path) -> bool:
        if _is_named_for(file, self._path) or self._is_read_with(file, self._path) or self._stated_owner(file):
            return True
        has_rival = any(_has_stem_of(one, self._path) and one.suffix.lower() not in _OF_QGIS for one in self._others)
        return self._listing(self._path).is_raster and not has_rival

    def _is_read_with(self, file: Path, dataset: Path) -> bool:
        return file != self._path and _has_stem_of(dataset, self._path) and file in self._listing(dataset).files

    def _stated_owner(self, file: Path) -> Path | None:
        """Erdas pyramids and MapInfo's registrations name their raster. None if that is gone, as after renaming it."""
        if file.suffix.lower() == ".rrd":  # GDAL opens it only through its .aux.
            file = next((aux for aux in self._candidates if _is_aux(aux) and self._is_read_with(file, aux)), file)
        name = _name_in(file)
        if name and file.with_name(name).exists() and not _is_same(file.with_name(name), self._path):
            return file.with_name(name)
        return self._path if name.lower() == self._path.name.lower() else None


def is_added_to(file: Path, dataset: Path) -> bool:
    """Whether its name is the dataset's whole name with an ending, which no other dataset can share."""
    return file.name.startswith(dataset.name) and file.name[len(dataset.name) :].lower() in _ADDED


def _namesakes(path: Path) -> list[Path]:
    """All beside the file that begins with its stem. Case does not count, as it does not for GDAL."""
    stem = "".join(f"[{sign.lower()}{sign.upper()}]" if _has_case(sign) else glob.escape(sign) for sign in path.stem)
    found = {*path.parent.glob(f"{stem}.*"), *(path.with_name(path.name + ending) for ending in _ADDED)}
    return sorted(file for file in found if os.path.lexists(file) and not _is_same(file, path))


def _has_case(sign: str) -> bool:
    return sign.isascii() and sign.isalpha()


def _is_same(file: Path, path: Path) -> bool:
    """Whether they are one name, on a disk that may ignore case."""
    with suppress(OSError):
        return file.name.lower() == path.name.lower() and file.samefile(path)
    return False


def _has_stem_of(file: Path, dataset: Path) -> bool:
    return file.stem.lower() == dataset.stem.lower()


def _is_aux(file: Path) -> bool:
    return file.suffix.lower() == ".aux" and file.is_file()


def _is_named_for(file: Path, dataset: Path) -> bool:
    """Whether its name is one that this dataset's format gives to a side file."""
    name, ending = file.name.lower(), dataset.suffix.lower()
    if name in [dataset.name.lower() + added for added in _ADDED]:
        return True
    if not _has_stem_of(file, dataset) or not file.is_file():
        return False
    world_files = (f"{ending[:2]}{ending[-1:]}w", f"{ending}w", f"{ending[:2]}{ending[-1:]}wx")
    if file.suffix.lower() in world_files:
        return writable_driver(dataset, gdal.DCAP_RASTER) is not None
    return file.suffix.lower() in _BY_FORMAT.get(ending, ())


def _listing(path: Path) -> _Listing:
    if not path.is_file():
        return _Listing()
    with without_exceptions(gdal), gdal.quiet_errors():
        driver = gdal.IdentifyDriver(str(path))
        if driver and driver.ShortName in _DRIVERS_OF_ONE_TEXT:
            return _Listing()
        # The option keeps GDAL from leaving a file beside a GML.
        dataset = gdal.OpenEx(str(path), gdal.OF_RASTER | gdal.OF_VECTOR, open_options=["@WRITE_GFS=NO"])
        if dataset is None:
            return _Listing()
        with dataset:
            files = [Path(name) for name in dataset.GetFileList() or []]
            is_mistaken = path.suffix.lower() not in _RAW and any(file.suffix.lower() == ".hdr" for file in files)
            if is_mistaken or files[:1] != [path] or dataset.GetDriver().ShortName in _DRIVERS_OF_REFERENCES:
                files = []
            return _Listing(frozenset(files), dataset.RasterCount > 0)


def _name_in(file: Path) -> str:
    """That of the file for which this one says that it was made, without its folder. Empty if it says nothing."""
    name = ""
    if file.suffix.lower() == ".tab" and file.is_file():
        name = _raster_in_tab(file)
    elif _is_aux(file):
        with without_exceptions(gdal), gdal.quiet_errors():
            if dataset := gdal.OpenEx(str(file), gdal.OF_RASTER, ["HFA"]):
                with dataset:
                    name = dataset.GetMetadataItem("HFA_DEPENDENT_FILE", "HFA") or ""
    return re.split(r"[/\\:]", name)[-1].strip(".")


def _raster_in_tab(file: Path) -> str:
    """Empty for a table of features, which is a dataset of its own."""
    with suppress(OSError), file.open("rb") as tab:
        if found := re.search(rb'File\s+"([^"\0]+)"\s+Type\s+"RASTER"', tab.read(_TAB_BYTES), re.IGNORECASE):
            return found[1].decode(errors="replace")
    return ""
