"""Which of GDAL's drivers writes a file."""

from __future__ import annotations

from pathlib import Path

from osgeo import gdal

from ..guard import guarded


def writable_driver(path: Path, capability: str, named: str | None = None) -> str | None:
    """The driver with that name, or else the first for the path's extension, if it can write."""
    with guarded("list GDAL's formats"):
        for driver in map(gdal.GetDriver, range(gdal.GetDriverCount())):
            matches = driver.ShortName.lower() == named.lower() if named else _has_extension(driver, path)
            can_write = driver.GetMetadataItem(gdal.DCAP_CREATE) or driver.GetMetadataItem(gdal.DCAP_CREATECOPY)
            if matches and can_write and driver.GetMetadataItem(capability):
                return str(driver.ShortName)
    return None


def _has_extension(driver: gdal.Driver, path: Path) -> bool:
    extensions = (driver.GetMetadataItem(gdal.DMD_EXTENSIONS) or "").split()
    return path.name.lower().endswith(tuple(f".{extension}" for extension in extensions))  # Such as .gpkg.zip.
