"""The floors and the other tools. Each prepares, and returns the call to time, and imports only what it uses."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from . import server, whitebox
from .dataset import read_dataset
from .inputs import GROUPERS
from .measure import THREADS
from .rows import RICHDEM
from .workloads import OPTIONS

Timed = Callable[[], object]
CODEC = [*OPTIONS, "PREDICTOR=3", f"NUM_THREADS={THREADS}"]
LABELS = (np.arange(23), np.arange(1, 6), np.arange(1, 8), np.arange(248), np.arange(86), np.arange(854))
gdal.UseExceptions()


def translate(dem: str = "dem") -> Timed:
    return lambda: gdal.Translate("out/dem.tif", f"{dem}.tif", creationOptions=CODEC).Close() or None


def gdal_grid() -> Timed:
    """It only interpolates the soundings onto the cells of the patch, and puts nothing into the DEM."""
    with gdal.Open("patch.tif") as patch:
        left, _, _, top, _, _ = patch.GetGeoTransform()
        side = patch.RasterXSize
    options = {"width": side, "height": side, "outputBounds": (left, top, left + side, top - side)}

    def run() -> None:
        with gdal.config_option("GDAL_NUM_THREADS", str(THREADS)):
            gdal.Grid("out/grid.tif", "soundings.gpkg", algorithm="linear:radius=0", **options).Close()

    return run


def translate_lzw() -> Timed:
    options = ["TILED=YES", "BLOCKXSIZE=512", "BLOCKYSIZE=512", "COMPRESS=LZW", f"NUM_THREADS={THREADS}"]
    return lambda: gdal.Translate("out/dem.tif", "dem_lzw.tif", creationOptions=options).Close() or None


def import_libraries() -> Timed:
    """For a new process, whose clock has started before this module imported GDAL."""
    return lambda: importlib.import_module("numba") and None


def read_rasters(names: Sequence[str] = ("areas", *GROUPERS)) -> Timed:
    """Each thread decodes its share of the 1024-cell windows of all the rasters, and does nothing with them."""

    def read(share: int) -> None:
        rasters = [gdal.Open(f"{name}.tif") for name in names]
        starts = range(0, rasters[0].RasterXSize, 1024)
        for left, top in [(left, top) for top in starts for left in starts][share::THREADS]:
            for raster in rasters:
                raster.GetRasterBand(1).ReadAsArray(left, top, 1024, 1024)
                raster.FlushCache()

    def run() -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(read, range(THREADS)))

    return run


def read_files(folder: str, is_placed: bool = True) -> Timed:
    """Each thread opens and reads its share of the files. If they are placed, it asks for their grids too."""

    def read(path: Path) -> None:
        with gdal.Open(str(path)) as raster:
            if is_placed:
                raster.GetGeoTransform()
                raster.GetSpatialRef()
            raster.ReadAsArray()

    def run() -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(read, sorted(Path(folder).glob("*.tif"))))

    return run


def read_blocks(path: str) -> Timed:
    """Each strip once, on one thread."""

    def run() -> None:
        with gdal.Open(path) as raster:
            band = raster.GetRasterBand(1)
            _, height = band.GetBlockSize()
            for strip in range(raster.RasterYSize // height):
                band.ReadBlock(0, strip)

    return run


def read_stack(path: str) -> Timed:
    """All bands in one call, on one thread."""

    def read_bands() -> None:
        with gdal.Open(path) as stack:
            stack.ReadAsArray()

    def read_variable() -> None:
        # Read as bands, a netCDF chunk of many days is decoded again for each day, and that would be no floor.
        with gdal.OpenEx(path, gdal.OF_MULTIDIM_RASTER) as stack:
            stack.GetRootGroup().OpenMDArray("daily").ReadAsArray()

    return read_variable if path.endswith(".nc") else read_bands


def scipy_burn(mask: str) -> Timed:
    from scipy import ndimage

    def run() -> int:
        source = gdal.Open("dem.tif")
        dem, classes, regions = source.ReadAsArray(), gdal.Open(f"{mask}.tif").ReadAsArray(), 0
        for value in range(1, classes.max() + 1):
            labels, count = ndimage.label(classes == value, np.ones((3, 3)))
            inside = (labels > 0) & (dem != -9999)
            # Several times faster than ndimage.minimum, which sorts.
            levels = np.full(count + 1, np.inf, dem.dtype)
            np.minimum.at(levels, labels[inside], dem[inside])
            dem[inside] = levels[labels[inside]]
            regions += count
        with gdal.GetDriverByName("GTiff").Create("out/dem.tif", *dem.shape, 1, gdal.GDT_Float32, CODEC) as output:
            output.WriteArray(dem)
        return regions

    return run


def overflow_burn(mask: str) -> Timed:
    import overflow

    values = "1" if mask == "buildings" else "1,2"
    return lambda: overflow.burn(
        "dem.tif", f"{mask}.tif", "out/dem.tif", "statistic", mask_values=values, statistic="min"
    )


def whitebox_fill_burn() -> Timed:
    """It reads neither ZSTD nor a GeoPackage, so it has its own copies of the inputs."""
    return lambda: whitebox.fill_burn(Path("plain.tif"), Path("rivers.shp"), Path("out/dem.tif"))


def whitebox_depressions(dem: str, method: str) -> Timed:
    """It is given an uncompressed copy of the DEM. Its searches are as long as ours, and flats stay level."""
    source, output = Path(f"{dem}_uncompressed.tif"), Path("out/dem.tif")
    gdal.Translate(str(source), f"{dem}.tif").Close()
    if method == "fill":
        return lambda: whitebox.run("FillDepressions", source, output)
    return lambda: whitebox.run("BreachDepressionsLeastCost", source, output, "--dist=100", "--fill")


def overflow_depressions(dem: str, method: str) -> Timed:
    import overflow

    def breach_and_fill() -> None:
        overflow.breach(f"{dem}.tif", "out/breached.tif", search_radius=100)
        overflow.fill("out/breached.tif", "out/dem.tif")

    return breach_and_fill if method == "breach" else lambda: overflow.fill(f"{dem}.tif", "out/dem.tif")


def whitebox_flow(dem: str) -> Timed:
    """D8Pointer crosses no flat, so it is given a copy of the DEM on which Whitebox has tilted them."""
    source, tilted, pointers = Path(f"{dem}_uncompressed.tif"), Path(f"{dem}_tilted.tif"), Path("out/direction.tif")
    if not tilted.exists():
        gdal.Translate(str(source), f"{dem}.tif").Close()
        whitebox.run("FillDepressions", source, tilted, "--fix_flats")

    def route() -> None:
        whitebox.run("D8Pointer", tilted, pointers)
        whitebox.run("D8FlowAccumulation", pointers, Path("out/accumulation.tif"), "--pntr")

    return route


def overflow_flow(dem: str) -> Timed:
    import overflow

    def route() -> None:
        overflow.flow_direction(f"{dem}.tif", "out/direction.tif")
        overflow.accumulation("out/direction.tif", "out/accumulation.tif")

    return route


def pyflwdir_flow(dem: str) -> Timed:
    """It works in memory, so GDAL reads and writes for it."""
    import pyflwdir

    def route() -> None:
        with gdal.Open(f"{dem}.tif") as source:
            flow = pyflwdir.from_dem(source.ReadAsArray(), source.GetRasterBand(1).GetNoDataValue())
        for name, cells in (("direction", flow.to_array()), ("accumulation", flow.upstream_area("cell"))):
            options = [option for option in CODEC if not option.startswith("PREDICTOR")]
            gdal.Translate(f"out/{name}.tif", gdal_array.OpenArray(cells), creationOptions=options).Close()

    return route


def richdem_fill(dem: str) -> Timed:
    """It has a conda environment of its own, with its own GDAL and PROJ."""
    prefix = Path(shutil.which(RICHDEM) or "").resolve().parents[1]
    environment = {"PATH": os.environ["PATH"], "PROJ_DATA": str(prefix / "share" / "proj"), "PROJ_NETWORK": "OFF"}
    command = [RICHDEM, f"{dem}.tif", "out/dem.tif"]
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True).returncode or None


def qgis_fill(dem: str) -> Timed:
    """Fill sinks (Wang & Liu), which QGIS has from 3.44."""
    given = [f"INPUT={dem}.tif", "MIN_SLOPE=0", "OUTPUT_FILLED_DEM=out/dem.tif"]
    command = ["qgis_process", "--no-python", "run", "native:fillsinkswangliu", "--", *given]
    return lambda: subprocess.run(command, check=True, capture_output=True).returncode or None


def flox_sum() -> Timed:
    """The computation alone: the rasters are in memory before the clock starts."""
    import dask.array
    from flox import ReindexArrayType, ReindexStrategy, groupby_reduce

    areas, *groupers = (
        dask.array.from_array(gdal.Open(f"{name}.tif").ReadAsArray(), 2048, name=False) for name in ("areas", *GROUPERS)
    )
    sparse = ReindexStrategy(blockwise=False, array_type=ReindexArrayType.SPARSE_COO)

    def run() -> int:
        sums = groupby_reduce(areas, *groupers, func="sum", expected_groups=LABELS, reindex=sparse, fill_value=0)[0]
        return int(sums.compute(scheduler="threads", num_workers=THREADS).nnz)

    return run


def flox_dataset(dtype: str | None = None) -> Timed:
    """The Dataset is cut into chunks before the clock starts, since flox needs them to use more than one thread."""
    from flox import ReindexArrayType, ReindexStrategy
    from flox.xarray import xarray_reduce

    dataset = read_dataset(dtype).chunk(2048)
    groupers = [dataset[name] for name in GROUPERS]
    sparse = ReindexStrategy(blockwise=False, array_type=ReindexArrayType.SPARSE_COO)

    def run() -> int:
        sums = xarray_reduce(
            dataset["areas"], *groupers, func="sum", expected_groups=LABELS, reindex=sparse, fill_value=0
        )
        return int(sums.compute(scheduler="threads", num_workers=THREADS).data.nnz)

    return run


def gdal_zonal() -> Timed:
    command = "gdal raster zonal-stats areas.tif out/table.csv --zones admin.gpkg --stat sum --overwrite --quiet"
    return lambda: subprocess.run(command.split(), check=True).returncode or None


def exactextract_sum() -> Timed:
    from exactextract import exact_extract

    return lambda: len(exact_extract("areas.tif", "admin.gpkg", "sum"))


def exactextract_bands(path: str, statistic: str) -> Timed:
    from exactextract import exact_extract

    zones = _countries()
    return lambda: len(exact_extract(path, zones, statistic))


def exactextract_files(folder: str) -> Timed:
    """A file at a time, since it keeps all the rasters of a call open."""
    from exactextract import exact_extract

    zones = _countries()
    return lambda: sum(len(exact_extract(str(path), zones, "mean")) for path in sorted(Path(folder).glob("*.tif")))


def exactextract_served(names: list[str]) -> Timed:
    from exactextract import exact_extract

    def run() -> str:
        gdal.VSICurlClearCache()
        exact_extract([f"/vsicurl/{server.url_of(name)}.tif" for name in names], "plots.gpkg", "mean")
        return server.traffic()

    return run


def _countries() -> str:
    """The polygons are dissolved into the 225 zones before the clock starts, since exactextract cannot do that."""
    query = "SELECT adm0, ST_Union(geom) AS geom FROM admin GROUP BY adm0"
    zones = f"/vsimem/{Path.cwd().name}.gpkg"
    gdal.VectorTranslate(zones, "admin.gpkg", SQLStatement=query, SQLDialect="SQLITE").Close()
    return zones
