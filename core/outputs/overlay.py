"""An overlay: changed tiles as files of their own, and a VRT that lays them over the DEM.

Where the DEM is an overlay itself, the new one takes over its tiles, and so stays whole if that is burned again.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import closed, reading, with_threads, writing
from ..geo.grid import NO_TRANSFORM, Window
from ..paths_and_urls import Address, file_in, with_file
from ..rasters.file_changes import TILES_SUFFIX, note_dem
from ..rasters.vrt import Part, parts_of, xml_of
from ..spill import SpillFolder
from .format import Base, RasterFormat
from .staging import Stage, check_files
from .tiff_blocks import check_tiff
from .tiles import Encode, EncodedTile, TileCells

_TILE_BLOCK_SHAPE = (256, 256)


class OverlaySink:
    """A `RasterSink` for a VRT. A draft is an overlay in the scratch folder, from which another format is copied."""

    finishing_share = 0.0
    alignment = (1, 1)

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
        if is_draft:  # Only its VRT reads these tiles, and a CRS takes longer to write than a small tile's cells.
            form = replace(form, options={}, grid=replace(form.grid, transform=NO_TRANSFORM, crs=""))
        self.encode: Encode = partial(_save_tile, form, stage, self._folder, checkpoint_spill)
        with writing(stage.name):
            self._folder.mkdir()

    def add(self, tile: EncodedTile) -> None:
        self._saved.append(tile.window)
        if self._checkpoint_spill and tile.spilled:
            path = self._folder / _tile_name(tile.window)
            with writing(self._stage.name):
                if not path.exists():  # An earlier run has made the tile.
                    path.write_bytes(self._checkpoint_spill.get(tile.spilled))

    def finish(self, share: float) -> None:
        sources, dem = self._base_sources()
        sources += [self._tile_source(_tile_name(window), window) for window in self._saved]
        with writing(self._stage.name):
            empty = self._form.create("VRT", "", self._form.grid.window, {})
            if dem:
                note_dem(empty, dem, self._folder)
            # The sources are added to the XML, since GDAL would open every tile and make the paths absolute.
            tree = gdal.ParseXMLString(empty.GetMetadata("xml:VRT")[0])
            for band, prefix in zip(_bands_in(tree), ("", "mask,")):  # The mask, if there is one, follows the band.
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
        base = _Source(self._base.file.address, self._base.band.number, self._form.grid.window)
        if self._is_draft:
            # Asked for statistics, a VRT without overlaps passes the question on, and GDAL saves them by the base.
            return [base] if self._saved else [base, base._replace(window=Window(0, 0, 1, 1))], None
        bottom, tiles = dem_and_tiles_of(base)
        earlier = [self._taking_over(tile, f"earlier_{number}.tile") for number, tile in enumerate(tiles)]
        return ([self._referring_to(bottom), *earlier], bottom.address) if bottom else (earlier, None)

    def _referring_to(self, dem: _Source) -> _Source:
        relative = _relative_name(dem.address, self._stage.destination.path.parent)
        return dem._replace(address=Address(relative, dem.address.open_options), is_relative=True) if relative else dem

    def _taking_over(self, tile: _Source, name: str) -> _Source:
        """A copy, since the tiles of another overlay change whenever that one is burned again."""
        self._feedback.advance()
        with writing(self._stage.name):
            shutil.copyfile(tile.address.path, self._folder / name)
        return self._tile_source(name, tile.window)

    def _tile_source(self, name: str, window: Window) -> _Source:
        return _Source(Address(f"{self._folder.name}/{name}"), 1, window, is_relative=True)


class _Source(NamedTuple):
    """A band of a file that a VRT shows in a window, cell for cell."""

    address: Address
    band: int
    window: Window
    is_relative: bool = False  # Whether its path counts from the VRT's folder.

    def as_xml(self, band_prefix: str) -> str:
        name = escape(self.address.path, quote=False)
        size = f'xSize="{self.window.width}" ySize="{self.window.height}"'
        pairs = (option.partition("=") for option in self.address.open_options)
        items = "".join(f'<OOI key="{escape(key)}">{escape(value, quote=False)}</OOI>' for key, _, value in pairs)
        options = f"<OpenOptions>{items}</OpenOptions>" if items else ""
        return (
            "<SimpleSource>"
            f'<SourceFilename relativeToVRT="{int(self.is_relative)}">{name}</SourceFilename>'
            f"{options}<SourceBand>{band_prefix}{self.band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{self.window.left}" yOff="{self.window.top}" {size}/>'
            "</SimpleSource>"
        )


def _save_tile(
    form: RasterFormat,
    stage: Stage,
    folder: Path,
    checkpoint_spill: SpillFolder | None,
    window: Window,
    cells: TileCells,
) -> EncodedTile:
    """Each task saves its own tile, on a thread or on a cluster's worker. Atomic, so that it may die or run twice."""
    draft = stage.scratch / uuid.uuid4().hex
    options = with_threads(form.geotiff_options(_TILE_BLOCK_SHAPE), threads=1)
    with writing(stage.name), gdal.config_option("GDAL_PAM_ENABLED", "NO"):
        with closed(form.create("GTiff", str(draft), window, options)) as dataset:
            cells.write_to(dataset)
        check_tiff(draft)
        spilled = checkpoint_spill.put(draft.read_bytes()) if checkpoint_spill else None
        os.replace(draft, folder / _tile_name(window))
    return EncodedTile(window, spilled=spilled)


def _tile_name(window: Window) -> str:
    return f"{window.top}_{window.left}.tile"


def _bands_in(node: list[Any]) -> Iterator[list[Any]]:
    """At any depth of a tree from `gdal.ParseXMLString`, whose nodes hold a type, a name and then their children."""
    for child in node[2:]:
        if child[:2] == [gdal.CXT_Element, "VRTRasterBand"]:
            yield child
        else:
            yield from _bands_in(child)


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


def dem_and_tiles_of(raster: _Source) -> tuple[_Source | None, list[_Source]]:
    """The DEM under all the overlays that a raster is made of, and their tiles, of which later ones hide earlier ones.

    A raster that is no overlay is its own DEM. There is none if the lowest overlay's tiles cover all.
    """
    bottom: _Source | None = raster
    tiles: list[_Source] = []
    visited = set()
    while bottom and (overlay := _as_overlay(bottom)):
        path = os.path.realpath(bottom.address.path)
        if path in visited:
            raise TerraburnError(f"The overlay '{path}' lies on itself. Burn it again from its DEM.")
        visited.add(path)
        bottom, lower_tiles = overlay
        tiles = lower_tiles + tiles
    last_in_window = {tile.window: tile for tile in tiles}
    return bottom, [tile for tile in tiles if last_in_window[tile.window] is tile]


def _as_overlay(raster: _Source) -> tuple[_Source | None, list[_Source]] | None:
    """What it lies on, and its tiles. None unless it is an overlay just as it was written."""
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
    sources = [source for source in map(_as_source, parts) if source]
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
    return (bottom, sources) if is_wide_enough else None


def _data_type(raster: _Source) -> int:
    with raster.address.reading(), raster.address.open(gdal.OF_RASTER) as dataset:
        band = dataset.GetRasterBand(raster.band)
        if band is None:
            raise RuntimeError(f"it has no band {raster.band}")
        return int(band.DataType)


def _as_source(part: Part) -> _Source | None:
    if part.kind != "SimpleSource" or not part.band.isdecimal() or part.shown is None:
        return None
    left, top, width, height = map(int, part.shown)
    is_cell_for_cell = part.shown == (left, top, width, height) and part.taken == (0, 0, width, height)
    return _Source(part.address, int(part.band), Window(top, left, height, width)) if is_cell_for_cell else None


def _is_tile(source: _Source) -> bool:
    return os.path.dirname(source.address.path).endswith(TILES_SUFFIX)
