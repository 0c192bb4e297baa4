"""Changed tiles as files of their own, and a VRT that lays them over the DEM. Other formats are copied from that."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal

from ..earth.grid import Window
from ..errors import Cancelled
from ..guard import close, closed, collected_warnings, gdal_progress, guarded, writing
from .raster_format import RasterFormat, as_list, write_cells
from .staging import TILES_SUFFIX, Stage


class Overlay:
    """Picklable: each task writes its own tile, on a thread or on a cluster's worker."""

    def __init__(self, form: RasterFormat, stage: Stage) -> None:
        self._form, self._stage = form, stage
        self.is_final = form.driver == "VRT"
        self.path = stage.path if self.is_final else stage.scratch / "overlay"
        self._tiles = self.path.with_name(self.path.name + TILES_SUFFIX)
        # A VRT cannot refer to a file that will be gone, nor check a narrowing conversion.
        fleeting = self.is_final and (form.dem.layer.is_temporary or form.dem.path.startswith("/vsimem/"))
        exact = form.dtype == form.band.dtype or form.band.dtype.itemsize < form.dtype.itemsize
        self.needs_all_tiles = fleeting or not exact or (form.band.alpha is not None)
        with writing(stage.name):
            self._tiles.mkdir()

    def write(self, window: Window, stored: np.ndarray, masked: np.ndarray | None) -> None:
        """Atomic, so that a task may die or run twice."""
        draft = self._stage.scratch / uuid.uuid4().hex
        options = self._form.geotiff_options((256, 256), own=not self.is_final)
        with writing(self._stage.name), gdal.config_option("GDAL_PAM_ENABLED", "NO"):
            with closed(self._form.create("GTiff", str(draft), window, options)) as dataset:
                write_cells(dataset, 0, 0, stored, masked)
            os.replace(draft, self._tiles / _tile_name(window))

    def finish(self, written: Sequence[Window]) -> None:
        dem = self._form.dem
        sources = [(f"{self._tiles.name}/{_tile_name(window)}", True, 1, window) for window in written]
        if not self.needs_all_tiles:
            # Relative where the DEM can move together with the VRT.
            folder = self._stage.destination.path.parent
            relative = self.is_final and folder in Path(dem.path).parents
            name = Path(dem.path).relative_to(folder).as_posix() if relative else dem.path
            sources.insert(0, (name, relative, self._form.band.number, dem.grid.window))
            if not written and not self.is_final:
                # Asked for statistics, a VRT without overlaps passes the question on, and GDAL saves them by the DEM.
                sources.append((*sources[0][:3], Window(0, 0, 1, 1)))
        with writing(self._stage.name):
            text = self._form.create("VRT", "", dem.grid.window, {}).GetMetadata("xml:VRT")[0]
            # As text, since GDAL would open every tile and make the paths absolute.
            tree = gdal.ParseXMLString(text)
            for band, prefix in zip(_bands(tree), ("", "mask,")):
                band.extend(gdal.ParseXMLString(_source(*source, prefix)) for source in sources)
            self.path.write_text(gdal.SerializeXMLTree(tree), encoding="utf-8")

    def convert(self, threads: int, progress: Callable[[float], None]) -> list[str]:
        """Copy the overlay into the output's format, and return GDAL's warnings."""
        form = self._form
        options = form.options
        if form.driver == "GTiff":
            options = {"NUM_THREADS": str(threads), **form.geotiff_options((512, 512), own=False)}
        elif form.driver == "COG":
            codec = form.codec["COMPRESS"].replace("PACKBITS", "DEFLATE")
            predictor = {"PREDICTOR": "YES"} if "PREDICTOR" in form.codec and "COMPRESS" not in options else {}
            options = {"NUM_THREADS": str(threads), "BIGTIFF": "IF_SAFER", "COMPRESS": codec, **predictor, **options}
        elif form.driver == "JP2OpenJPEG" and "QUALITY" not in options:
            options = {"REVERSIBLE": "YES", "QUALITY": "100", **options}

        def advance(fraction: float) -> None:
            if not self._stage.scratch.exists():  # How a cluster's worker learns that the run is over.
                raise Cancelled
            progress(fraction)

        cure = "Check the disk, and that the format can hold this DATA_TYPE, this grid and these CREATION_OPTIONS."
        with (
            guarded(f"write '{self._stage.name}' as {form.driver}", cure),
            gdal_progress(advance) as callback,
            collected_warnings() as warnings,
            gdal.Open(str(self.path)) as overlay,
        ):
            driver = gdal.GetDriverByName(form.driver)
            copy = driver.CreateCopy(str(self._stage.path), overlay, True, as_list(options), callback)
            if copy is not None:
                close(copy)
        return warnings


def _tile_name(window: Window) -> str:
    return f"{window.top}_{window.left}.tile"


def _bands(node: list[Any]) -> list[list[Any]]:
    """The band's element in GDAL's XML tree, then the mask's."""
    children = [child for child in node[2:] if child[0] == gdal.CXT_Element]
    own = [child for child in children if child[1] == "VRTRasterBand"]
    return own + [band for child in children for band in _bands(child)]


def _source(name: str, relative: bool, band: int, window: Window, prefix: str) -> str:
    size = f'xSize="{window.width}" ySize="{window.height}"'
    return (
        f'<SimpleSource><SourceFilename relativeToVRT="{int(relative)}">{escape(name, quote=False)}</SourceFilename>'
        f'<SourceBand>{prefix}{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
        f'<DstRect xOff="{window.left}" yOff="{window.top}" {size}/></SimpleSource>'
    )
