"""Burn streams into a DEM in several ways, and print how well each result drains as Markdown tables."""

from __future__ import annotations

import argparse
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from osgeo import gdal, ogr, osr
from scipy import ndimage

from ... import core
from . import hydrology, whitebox

SEED = 0
DEPTH = 2


class Burned(NamedTuple):
    name: str
    dem: Path
    lines: Path  # The streams, each running the way that it is judged to flow.


class Scores(NamedTuple):
    river_cells: int
    share_in_pits: float
    uphill_steps: int
    cut_m3: float
    fill_m3: float
    share_followed: float


def burns(dem: Path, streams: Path, folder: Path) -> Iterator[Burned]:
    """Each result is good only until the next is made."""
    output, regions, shuffled = folder / "burned.tif", folder / "regions.gpkg", folder / "shuffled.gpkg"
    _reverse_half(streams, shuffled)

    def burn_rivers(name: str, lines: Path, **options: Any) -> Burned:
        core.burn_rivers(dem, lines, output, regions=regions, **options)
        return Burned(name, output, regions)

    yield Burned("none", dem, streams)
    for method in ("cut", "fit"):
        yield burn_rivers(f"`{method}`", streams, method=method)
        yield burn_rivers(f"`{method}`, half of the lines reversed", shuffled, method=method)
    yield burn_rivers(f"`cut`, `DEPTH` {DEPTH}", streams, depth=DEPTH)
    core.burn_features(dem, streams, output, method="relative", burn_value=DEPTH)
    yield Burned(f"`burnfeatures`, `relative` {DEPTH}", output, streams)
    if whitebox.is_installed():
        yield Burned("Whitebox FillBurn", _fill_burn(dem, streams, folder), streams)


def scores(original: Path, burned: Burned) -> Scores:
    before, after = _heights(original), _heights(burned.dem)
    with gdal.Open(str(original)) as dataset:
        walk = hydrology.walk(_lines_in_cells(burned.lines, dataset), before.shape)
        cell_area = _cell_area(dataset)
    heights = after.ravel()
    cells = walk.cells[~np.isnan(heights[walk.cells])]
    flood = hydrology.flood(after)
    receivers = hydrology.d8_receivers(flood).ravel()[cells]
    volumes = (after - before) * cell_area
    return Scores(
        river_cells=len(cells),
        share_in_pits=float(np.mean(flood.filled.ravel()[cells] > heights[cells])),
        uphill_steps=int(np.count_nonzero(heights[walk.steps[:, 1]] > heights[walk.steps[:, 0]])),
        cut_m3=float(np.abs(volumes[volumes < 0]).sum()),
        fill_m3=float(volumes[volumes > 0].sum()),
        share_followed=float(np.mean(np.isin(receivers[receivers != hydrology.OUT], cells))),
    )


def routings(dem: Path, streams: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each with its D8 directions, which are good only until the next is made."""
    burned, drained, directions = (folder / f"{name}.tif" for name in ("burned", "drained", "directions"))
    core.burn_rivers(dem, streams, burned, depth=DEPTH, creation_options="COMPRESS=NONE")
    core.route_flow(burned, direction=directions)
    yield "`burnrivers`, `routeflow`", directions
    core.remove_depressions(burned, drained)
    core.route_flow(drained, direction=directions)
    yield "`burnrivers`, `removedepressions`, `routeflow`", directions
    if whitebox.is_installed():
        whitebox.run("BreachDepressionsLeastCost", burned, drained, "--dist=100", "--fill")
        whitebox.run("D8Pointer", drained, directions, "--esri_pntr")
        yield "`burnrivers`, Whitebox BreachDepressionsLeastCost, D8Pointer", directions


def share_followed(dem: Path, streams: Path, directions: Path) -> tuple[float, int]:
    """Of the river cells off the DEM's edge, and how many of all cells there drain nowhere."""
    with gdal.Open(str(dem)) as dataset, gdal.Open(str(directions)) as routed:
        codes = routed.ReadAsArray()
        cells = hydrology.walk(_lines_in_cells(streams, dataset), codes.shape).cells
    is_inner = ndimage.binary_erosion(~np.isnan(_heights(dem)), np.ones((3, 3)))
    inner = cells[is_inner.ravel()[cells]]
    receivers = hydrology.receivers_of(codes).ravel()[inner]
    return float(np.isin(receivers, cells).mean()), int(np.count_nonzero(is_inner & (codes == 0)))


def _heights(path: Path) -> np.ndarray:
    with gdal.Open(str(path)) as dataset:
        band = dataset.GetRasterBand(1)
        heights = band.ReadAsArray().astype(float) * (band.GetScale() or 1) + (band.GetOffset() or 0)
        return np.where(band.GetMaskBand().ReadAsArray() > 0, heights, np.nan)


def _cell_area(dem: gdal.Dataset) -> float:
    crs = dem.GetSpatialRef()
    if crs is None or not crs.IsProjected():
        raise SystemExit("The DEM must be in a projected CRS, since its cells are taken to be alike. Warp it first.")
    _, across_x, down_x, _, across_y, down_y = dem.GetGeoTransform()
    return float(abs(across_x * down_y - down_x * across_y) * crs.GetLinearUnits() ** 2)


def _lines_in(path: Path, crs: osr.SpatialReference) -> list[Any]:
    """Each part of each feature as a shapely line in another CRS."""
    with ogr.Open(str(path)) as dataset:
        geometries = [feature.geometry().Clone() for feature in dataset.GetLayer() if feature.geometry()]
    transformation = osr.CoordinateTransformation(geometries[0].GetSpatialReference() or crs, crs)
    for geometry in geometries:
        geometry.Transform(transformation)
    parts = shapely.get_parts(shapely.from_wkb([bytes(geometry.ExportToWkb()) for geometry in geometries]))
    return [part for part in parts if not part.is_empty]


def _lines_in_cells(path: Path, dem: gdal.Dataset) -> list[np.ndarray]:
    """The fractional column and row of each vertex of each line."""
    to_cells = np.reshape(gdal.InvGeoTransform(dem.GetGeoTransform()), (2, 3))
    lines = map(shapely.get_coordinates, _lines_in(path, dem.GetSpatialRef()))
    return [to_cells[:, 0] + vertices @ to_cells[:, 1:].T for vertices in lines]


def _fill_burn(dem: Path, streams: Path, folder: Path) -> Path:
    """Whitebox reads only plain GeoTIFFs and shapefiles, and transforms no coordinates."""
    plain, shapefile, output = folder / "plain.tif", folder / "streams.shp", folder / "whitebox.tif"
    with gdal.Translate(str(plain), str(dem), bandList=[1]) as copy:
        crs = copy.GetSpatialRef()
    with ogr.GetDriverByName("ESRI Shapefile").CreateDataSource(str(shapefile)) as dataset:
        layer = dataset.CreateLayer("streams", crs, ogr.wkbLineString)
        for line in _lines_in(streams, crs):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkb(line.wkb))
            layer.CreateFeature(feature)
    whitebox.fill_burn(plain, shapefile, output)
    return output


def _reverse_half(streams: Path, target: Path) -> None:
    gdal.VectorTranslate(str(target), str(streams))
    with ogr.Open(str(target), update=True) as dataset:
        layer = dataset.GetLayer()
        features = [feature for feature in layer if feature.geometry()]
        layer.StartTransaction()
        for number in np.random.default_rng(SEED).permutation(len(features))[::2]:
            feature = features[number]
            turned = shapely.from_wkb(bytes(feature.geometry().ExportToWkb())).reverse()
            feature.SetGeometry(ogr.CreateGeometryFromWkb(turned.wkb))
            layer.SetFeature(feature)
        layer.CommitTransaction()


def print_table(dem: Path, streams: Path) -> None:
    print("| Burn | River cells | In pits | Steps uphill | Cut, million m³ | Fill, million m³ | D8 follows |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for burned in burns(dem, streams, Path(folder)):
            found = scores(dem, burned)
            drainage = f"{found.river_cells:,} | {found.share_in_pits:.2%} | {found.uphill_steps:,}"
            volumes = f"{found.cut_m3 / 1e6:,.2f} | {found.fill_m3 / 1e6:,.2f}"
            print(f"| {burned.name} | {drainage} | {volumes} | {found.share_followed:.1%} |", flush=True)


def print_routings(dem: Path, streams: Path) -> None:
    print("| Steps | Flow follows | Dead ends |")
    print("|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, directions in routings(dem, streams, Path(folder)):
            share, dead_ends = share_followed(dem, streams, directions)
            print(f"| {name} | {share:.1%} | {dead_ends:,} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m terraburn.tools.benchmark.drainage", description=__doc__)
    parser.add_argument("dem", type=Path, help="in a projected CRS, with heights in metres; it is held in memory")
    parser.add_argument("streams", type=Path, help="a file with one layer of lines, drawn downstream, in any CRS")
    options = parser.parse_args()
    gdal.UseExceptions()
    logging.disable(logging.WARNING)
    print_table(options.dem, options.streams)
    print()
    print_routings(options.dem, options.streams)


if __name__ == "__main__":
    main()
