"""An overlay: changed tiles as files of their own, and a VRT that lays them over the base."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..address import Address
from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import closed, elements_in, name_of, reading, with_threads, writing
from ..geo.grid import Window
from ..rasters.changes import TILES_SUFFIX, note_dem
from ..rasters.vrt import Part, file_in, parts_of, with_file, xml_of
from ..spill import SpillFolder
from .format import Base, EncodedTile, Pack, RasterFormat, TileCells, write_cells
from .staging import Stage
from .tiff_blocks import check_files, check_tiff

## An overlay as the DEM of another. The new one takes over its tiles, and so stays whole if it is burned again.


class Shown(NamedTuple):
    """A band of a file that a VRT shows in a window, cell for cell."""

    address: Address
    band: int
    window: Window


class Stack(NamedTuple):
    """A raster as the overlays that it is made of."""

    bottom: Shown | None  # What the lowest overlay lies on; None if its tiles cover all.
    tiles: list[Shown]  # Later ones hide earlier ones.


def stack_of(raster: Shown) -> Stack:
    """A raster that is no overlay is the bottom of a stack without tiles."""
    stack = Stack(raster, [])
    visited = set()
    while stack.bottom and (layer := _as_overlay(stack.bottom)):
        path = os.path.realpath(stack.bottom.address.path)
        if path in visited:
            raise TerraburnError(f"The overlay '{path}' lies on itself. Burn it again from its DEM.")
        visited.add(path)
        stack = Stack(layer.bottom, layer.tiles + stack.tiles)
    last_in_window = {tile.window: tile for tile in stack.tiles}
    return stack._replace(tiles=[tile for tile in stack.tiles if last_in_window[tile.window] is tile])


def _as_overlay(raster: Shown) -> Stack | None:
    """None unless it is an overlay just as it was written."""
    path = raster.address.path
    if raster.address.open_options or not os.path.isdir(path + TILES_SUFFIX):
        return None
    with reading(path), gdal.Open(path) as dataset:
        is_alike = dataset.RasterCount == 1 and (dataset.RasterYSize, dataset.RasterXSize) == raster.window.shape
        is_plain_band = is_alike and "subClass" not in xml_of(dataset)
        all_parts = parts_of(dataset)
    parts = [part for part in all_parts if not part.band.startswith("mask,")]
    of_the_mask = [part._replace(band=f"mask,{part.band}") for part in parts]
    if not is_plain_band or all_parts not in (parts, parts + of_the_mask):
        return None
    sources = [source for source in map(_as_shown, parts) if source]
    if not sources or len(sources) < len(parts):
        return None
    bottom = None if _is_tile(sources[0]) else sources.pop(0)
    if not all(_is_tile(source) and source.band == 1 for source in sources):
        return None
    if bottom and bottom.window != raster.window:
        return None
    # A type that was narrowed by hand would change the cells on their way through.
    data_type = _data_type(raster)
    below = [bottom, *sources[:1]] if bottom else sources[:1]
    is_wide_enough = all(gdal.DataTypeUnion(_data_type(source), data_type) == data_type for source in below)
    return Stack(bottom, sources) if is_wide_enough else None


def _data_type(raster: Shown) -> int:
    with raster.address.reading(), raster.address.open(gdal.OF_RASTER) as dataset:
        band = dataset.GetRasterBand(raster.band)
        if band is None:
            raise RuntimeError(f"it has no band {raster.band}")
        return int(band.DataType)


def _as_shown(part: Part) -> Shown | None:
    if part.kind != "SimpleSource" or not part.band.isdecimal() or part.shown is None:
        return None
    left, top, width, height = map(int, part.shown)
    is_cell_for_cell = part.shown == (left, top, width, height) and part.taken == (0, 0, width, height)
    return Shown(part.address, int(part.band), Window(top, left, height, width)) if is_cell_for_cell else None


def _is_tile(source: Shown) -> bool:
    return os.path.dirname(source.address.path).endswith(TILES_SUFFIX)


TILE_BLOCK_SHAPE = (256, 256)


class _Source(NamedTuple):
    """A file that the VRT shows in a window."""

    name: str
    is_relative: bool
    band: int
    window: Window
    open_options: tuple[str, ...] = ()

    def as_xml(self, band_prefix: str) -> str:
        size = f'xSize="{self.window.width}" ySize="{self.window.height}"'
        pairs = (option.partition("=") for option in self.open_options)
        items = "".join(f'<OOI key="{escape(key)}">{escape(value, quote=False)}</OOI>' for key, _, value in pairs)
        options = f"<OpenOptions>{items}</OpenOptions>" if items else ""
        return (
            "<SimpleSource>"
            f'<SourceFilename relativeToVRT="{int(self.is_relative)}">{escape(self.name, quote=False)}</SourceFilename>'
            f"{options}<SourceBand>{band_prefix}{self.band}</SourceBand>"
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
    checkpoint_spill: SpillFolder | None

    def __call__(self, window: Window, cells: TileCells) -> EncodedTile:
        """Atomic, so that a task may die or run twice."""
        draft = self.stage.scratch / uuid.uuid4().hex
        with writing(self.stage.name), gdal.config_option("GDAL_PAM_ENABLED", "NO"):
            with closed(self.form.create("GTiff", str(draft), window, self.options)) as dataset:
                write_cells(dataset, 0, 0, cells)
            check_tiff(draft)
            shelved = self.checkpoint_spill.put(draft.read_bytes()) if self.checkpoint_spill else None
            os.replace(draft, self.folder / _tile_name(window))
        return EncodedTile(window, shelved=shelved)


class OverlaySink:
    """A `RasterSink` for a VRT. A draft is an overlay in the scratch folder, from which another format is copied."""

    finishing_share = 0.0
    grain = (1, 1)

    def __init__(
        self,
        form: RasterFormat,
        stage: Stage,
        checkpoint_spill: SpillFolder | None,
        feedback: Feedback,
        is_draft: bool = False,
    ) -> None:
        self._checkpoint_spill = checkpoint_spill
        self._form, self._stage, self._feedback, self._is_draft = form, stage, feedback, is_draft
        self.path = stage.scratch / "overlay" if is_draft else stage.path
        self._folder = self.path.with_name(self.path.name + TILES_SUFFIX)
        self._saved: list[Window] = []
        base = form.unchanged_base
        self._base = base if base and self._can_show(base) else None
        self.needs_all_tiles = self._base is None and not form.starts_missing
        users_options = {} if is_draft else form.options
        options = with_threads(form.geotiff_options(TILE_BLOCK_SHAPE, users_options), threads=1)
        self.pack: Pack = _TileSaver(form, options, stage, self._folder, checkpoint_spill)
        with writing(stage.name):
            self._folder.mkdir()

    def add(self, parcel: EncodedTile) -> None:
        self._saved.append(parcel.window)
        if self._checkpoint_spill and parcel.shelved:
            path = self._folder / _tile_name(parcel.window)
            with writing(self._stage.name):
                if not path.exists():  # An earlier run has made the tile.
                    path.write_bytes(self._checkpoint_spill.get(parcel.shelved))

    def finish(self, share: float) -> None:
        sources, dem = self._base_sources()
        sources += [self._tile_source(_tile_name(window), window) for window in self._saved]
        with writing(self._stage.name):
            empty = self._form.create("VRT", "", self._form.grid.window, {})
            if dem:
                note_dem(empty, dem, self._folder)
            # The sources are added to the XML, since GDAL would open every tile and make the paths absolute.
            tree = gdal.ParseXMLString(empty.GetMetadata("xml:VRT")[0])
            bands = [element for element in elements_in(tree) if name_of(element) == "VRTRasterBand"]
            for band, prefix in zip(bands, ("", "mask,")):  # The mask, if there is one, follows the band.
                band.extend(gdal.ParseXMLString(source.as_xml(prefix)) for source in sources)
            self.path.write_text(gdal.SerializeXMLTree(tree), encoding="utf-8")
            if not self._is_draft:
                check_files(self._stage.finished)

    def close(self) -> None:
        """No file is kept open."""

    def _can_show(self, base: Base) -> bool:
        """A VRT cannot refer to a file that will be gone, check a narrowing conversion, or show other cells than GDAL.

        Nor may it hold the secret that opens a file, or rely on a GeoPackage, which changes with each of its other
        layers. If it cannot show the base, it gets all the tiles.
        """
        will_change = (base.file.is_temporary or base.file.driver == "GPKG") and not self._is_draft
        theirs, ours = base.band.dtype, self._form.band.dtype
        converts_exactly = theirs == ours or theirs.itemsize < ours.itemsize
        looks_otherwise = base.file.has_alpha or base.band.invalid or not base.file.is_shown_as_read
        if will_change or not converts_exactly or looks_otherwise or base.file.address.has_secrets:
            return False
        # GDAL's copy of a draft could decode a huge block again for every few rows.
        return not (self._is_draft and base.file.huge_blocks.within(self._form.grid.window))

    def _base_sources(self) -> tuple[list[_Source], Address | None]:
        """Those that go under the new tiles, and the DEM that a lasting overlay then relies on."""
        if self._base is None:
            return [], None
        base = Shown(self._base.file.address, self._base.band.number, self._form.grid.window)
        if self._is_draft:
            whole = _Source(base.address.path, False, base.band, base.window, base.address.open_options)
            # Asked for statistics, a VRT without overlaps passes the question on, and GDAL saves them by the base.
            return [whole] if self._saved else [whole, whole._replace(window=Window(0, 0, 1, 1))], None
        bottom, tiles = stack_of(base)
        earlier = [self._taking_over(tile, f"earlier_{number}.tile") for number, tile in enumerate(tiles)]
        return ([self._referring_to(bottom), *earlier], bottom.address) if bottom else (earlier, None)

    def _referring_to(self, shown: Shown) -> _Source:
        relative = _relative_name(shown.address, self._stage.destination.path.parent)
        name = relative or shown.address.path
        return _Source(name, relative is not None, shown.band, shown.window, shown.address.open_options)

    def _taking_over(self, tile: Shown, name: str) -> _Source:
        """A copy, since the tiles of another overlay change whenever that one is burned again."""
        self._feedback.advance()
        with writing(self._stage.name):
            shutil.copyfile(tile.address.path, self._folder / name)
        return self._tile_source(name, tile.window)

    def _tile_source(self, name: str, window: Window) -> _Source:
        return _Source(f"{self._folder.name}/{name}", True, 1, window)


def _relative_name(address: Address, folder: Path) -> str | None:
    """How a VRT in the folder names a file that is likely to move with it; None for any other file."""
    file = Path(os.path.normpath(file_in(address.path)))
    lies_above = file.parent in folder.parents and _may_be_a_project(file.parent)
    lies_beside = folder.parent in file.parents and _may_be_a_project(folder.parent)
    if not (folder in file.parents or lies_above or lies_beside):
        return None
    relative = Path(os.path.relpath(file, folder))
    if (folder / relative).resolve() != file.resolve():  # From a linked folder, ".." leads elsewhere.
        return None
    return with_file(address.path, relative.as_posix())


def _may_be_a_project(folder: Path) -> bool:
    """A folder that holds everything is never moved as a whole."""
    home = Path(os.path.expanduser("~"))
    return folder not in (Path(folder.anchor), home, *home.parents, Path(tempfile.gettempdir()))


def _tile_name(window: Window) -> str:
    return f"{window.top}_{window.left}.tile"
