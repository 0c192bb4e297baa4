"""An overlay: changed tiles as files of their own, and a VRT that lays them over the base."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..earth.grid import Window
from ..guard import closed, writing
from ..xml_tree import elements_in, name_of
from .raster_format import Base, RasterFormat
from .raster_tiles import Parcel, TileCells, write_cells
from .staging import TILES_SUFFIX, Stage

TILE_BLOCK_SHAPE = (256, 256)


class _Source(NamedTuple):
    """A file that the VRT shows in a window."""

    name: str
    is_relative: bool
    band: int
    window: Window

    def as_xml(self, band_prefix: str) -> str:
        size = f'xSize="{self.window.width}" ySize="{self.window.height}"'
        return (
            "<SimpleSource>"
            f'<SourceFilename relativeToVRT="{int(self.is_relative)}">{escape(self.name, quote=False)}</SourceFilename>'
            f"<SourceBand>{band_prefix}{self.band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{self.window.left}" yOff="{self.window.top}" {size}/>'
            "</SimpleSource>"
        )


@dataclass(frozen=True)
class _TileSaver:
    """Picklable: each task saves its own tile, on a thread or on a cluster's worker."""

    form: RasterFormat
    options: Mapping[str, str]
    stage: Stage
    folder: Path

    def __call__(self, window: Window, cells: TileCells) -> Parcel:
        """Atomic, so that a task may die or run twice."""
        draft = self.stage.scratch / uuid.uuid4().hex
        with writing(self.stage.name), gdal.config_option("GDAL_PAM_ENABLED", "NO"):
            with closed(self.form.create("GTiff", str(draft), window, self.options)) as dataset:
                write_cells(dataset, 0, 0, cells)
            os.replace(draft, self.folder / _tile_name(window))
        return Parcel(window, None)


class OverlaySink:
    """A `RasterSink` for a VRT. A draft is an overlay in the scratch folder, from which another format is copied."""

    finishing_share = 0.0

    def __init__(self, form: RasterFormat, stage: Stage, is_draft: bool = False) -> None:
        self._form, self._stage, self._is_draft = form, stage, is_draft
        self.path = stage.scratch / "overlay" if is_draft else stage.path
        self._folder = self.path.with_name(self.path.name + TILES_SUFFIX)
        self._saved: list[Window] = []
        self._base = form.base if form.base and self._can_show(form.base) else None
        self.needs_all_tiles = self._base is None
        options = form.geotiff_options(TILE_BLOCK_SHAPE, users={} if is_draft else form.options)
        self.pack: Callable[[Window, TileCells], Parcel] = _TileSaver(form, options, stage, self._folder)
        with writing(stage.name):
            self._folder.mkdir()

    def add(self, parcel: Parcel) -> None:
        self._saved.append(parcel.window)

    def finish(self, share: float) -> None:
        sources = self._base_sources()
        sources += [_Source(f"{self._folder.name}/{_tile_name(window)}", True, 1, window) for window in self._saved]
        with writing(self._stage.name):
            empty = self._form.create("VRT", "", self._form.grid.window, {})
            # The sources are added to the XML, since GDAL would open every tile and make the paths absolute.
            tree = gdal.ParseXMLString(empty.GetMetadata("xml:VRT")[0])
            bands = [element for element in elements_in(tree) if name_of(element) == "VRTRasterBand"]
            for band, prefix in zip(bands, ("", "mask,")):  # The mask, if there is one, follows the band.
                band.extend(gdal.ParseXMLString(source.as_xml(prefix)) for source in sources)
            self.path.write_text(gdal.SerializeXMLTree(tree), encoding="utf-8")

    def close(self) -> None:
        """No file is kept open."""

    def _can_show(self, base: Base) -> bool:
        """A VRT cannot refer to a file that will be gone, check a narrowing conversion, or make a mask of alpha."""
        will_be_gone = base.file.is_temporary and not self._is_draft
        theirs, ours = base.band.dtype, self._form.band.dtype
        converts_exactly = theirs == ours or theirs.itemsize < ours.itemsize
        return converts_exactly and not will_be_gone and not base.file.has_alpha

    def _base_sources(self) -> list[_Source]:
        if self._base is None:
            return []
        path = Path(self._base.file.path)
        folder = self._stage.destination.path.parent
        moves_with_the_vrt = folder in path.parents and not self._is_draft
        name = path.relative_to(folder).as_posix() if moves_with_the_vrt else self._base.file.path
        whole = _Source(name, moves_with_the_vrt, self._base.band.number, self._form.grid.window)
        if self._is_draft and not self._saved:
            # Asked for statistics, a VRT without overlaps passes the question on, and GDAL saves them by the base.
            return [whole, whole._replace(window=Window(0, 0, 1, 1))]
        return [whole]


def _tile_name(window: Window) -> str:
    return f"{window.top}_{window.left}.tile"
