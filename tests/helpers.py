"""Making and reading the files that tests work on. By default, cells are 1 m and a vertex (x, -y) is in cell (y, x)."""

import importlib.util
import os
from itertools import chain, product
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, gdal_array, ogr, osr

ROOT = Path(__file__).parents[1]
UTM = "EPSG:32617"
UNIT = (0, 1, 0, 0, 0, -1)
TILED = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16", "COMPRESS=DEFLATE"]
SMALL_TILES = [1, 2, 3, None]


def sweep(*values):
    """A test's parameters that only repeat a case, and so are left to `.ci/run`."""
    return pytest.param(*values, marks=pytest.mark.sweep)


def seeds(quick, wide):
    """The seeds of a property test: the first `quick` run always, and all `wide` in `.ci/run`."""
    return [*range(quick), *map(sweep, range(quick, wide))]


def combinations(*axes):
    """All combinations of the axes' values. The quick run has just enough of them to meet each value once."""
    axes = [list(axis) for axis in axes]
    quick = {tuple(step % len(axis) for axis in axes) for step in range(max(map(len, axes)))}
    all_places = product(*(range(len(axis)) for axis in axes))
    return [pytest.param(*row) if places in quick else sweep(*row) for places, row in zip(all_places, product(*axes))]


def each_value_once(test):
    """Goes above several `parametrize` marks, and runs their `combinations`."""
    marks = [mark for mark in test.pytestmark if mark.name == "parametrize"]
    test.pytestmark = [mark for mark in test.pytestmark if mark.name != "parametrize"]
    names, indirect, axes = [], [], []
    for mark in marks:
        own_names, values = mark.args
        if isinstance(own_names, str):
            own_names, values = [own_names], [(value,) for value in values]
        names += own_names
        indirect += own_names if mark.kwargs.get("indirect") else []
        axes.append(values)
    cases = [pytest.param(*chain(*case.values), marks=case.marks) for case in combinations(*axes)]
    return pytest.mark.parametrize(names, cases, indirect=indirect)(test)


# For a test that has no other parameter.
any_tiling = pytest.mark.parametrize("tile_size", [sweep(1), 2, sweep(3), sweep(None)])


def imported_anew(module):
    """A second copy of a module, which sees the tables that a test has added to."""
    copy = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(copy)
    return copy


def reference(crs):
    result = osr.SpatialReference()
    result.SetFromUserInput(crs)
    result.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return result


def raster(path, cells, dtype=None, nodata=None, transform=UNIT, crs=UTM, options=(), scale=None, valid=None):
    cells = np.array(cells, dtype, ndmin=3)
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(cells.dtype)
    with (
        gdal.ExceptionMgr(),
        gdal.GetDriverByName("GTiff").Create(str(path), *cells.shape[::-1], kind, options) as made,
    ):
        made.SetGeoTransform(transform)
        if crs:
            made.SetSpatialRef(reference(crs))
        for number, values in enumerate(cells, 1):
            band = made.GetRasterBand(number)
            if nodata is not None:
                band.SetNoDataValue(nodata)
            if scale:
                band.SetScale(scale[0])
                band.SetOffset(scale[1])
            band.WriteArray(values)
        if valid is not None:
            made.CreateMaskBand(gdal.GMF_PER_DATASET)
            made.GetRasterBand(1).GetMaskBand().WriteArray(np.array(valid, "u1", ndmin=2) * 255)
    return os.path.abspath(path)


def vector(path, geometries, crs=UTM, layer_name="features", **fields):
    """Geometries are shapely's, WKT or None."""
    driver = ogr.GetDriverByName({".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".json": "GeoJSON"}[Path(path).suffix])
    with (
        ogr.ExceptionMgr(),
        ogr.Open(str(path), 1) if os.path.exists(path) else driver.CreateDataSource(str(path)) as made,
    ):
        shapes = [
            shape and ogr.CreateGeometryFromWkt(shape) if isinstance(shape, str) else shape for shape in geometries
        ]
        shapes = [ogr.CreateGeometryFromWkb(one.wkb) if isinstance(one, shapely.Geometry) else one for one in shapes]
        kinds = {shape.GetGeometryType() for shape in shapes if shape is not None}
        layer = made.CreateLayer(layer_name, crs and reference(crs), kinds.pop() if len(kinds) == 1 else ogr.wkbUnknown)
        for name, values in fields.items():
            example = next((value for value in values if value is not None), 0.0)
            kind = (
                ogr.OFTString
                if isinstance(example, str)
                else ogr.OFTReal
                if isinstance(example, float)
                else ogr.OFTInteger
            )
            layer.CreateField(ogr.FieldDefn(name, kind))
        for index, shape in enumerate(shapes):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(shape)
            for name, values in fields.items():
                feature[name] = values[index]
            layer.CreateFeature(feature)
    return os.path.abspath(path)


def legacy_shapefile(path, encoding, cpg=None, field="name", names=("Омск", "Тула")):
    """A point in each of the first cells. Only the .cpg file, if there is one, says what the encoding is."""
    with (
        ogr.ExceptionMgr(),
        gdal.config_option("SHAPE_ENCODING", encoding),
        ogr.GetDriverByName("ESRI Shapefile").CreateDataSource(path) as made,
    ):
        layer = made.CreateLayer("towns", reference(UTM), ogr.wkbPoint, [f"ENCODING={encoding}"])
        layer.CreateField(ogr.FieldDefn(field))
        for column, name in enumerate(names):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetField(0, name)
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POINT ({column}.5 -0.5)"))
            layer.CreateFeature(feature)
    Path(path).with_suffix(".cpg").unlink()
    if cpg:
        Path(path).with_suffix(".cpg").write_text(cpg)
    return os.path.abspath(path)


def drawing(path, *entities):
    Path(path).write_text(f"0\nSECTION\n2\nENTITIES\n{''.join(entities)}0\nENDSEC\n0\nEOF\n")
    return os.path.abspath(path)


def polyline(points, is_closed, elevation=0):
    """An entity for `drawing`."""
    vertices = "".join(f"10\n{x}\n20\n{y}\n" for x, y in points)
    return f"0\nLWPOLYLINE\n8\nLAKE\n90\n{len(points)}\n70\n{int(is_closed)}\n38\n{elevation}\n{vertices}"


def box(left, top, right, bottom):
    """In columns and rows."""
    return shapely.box(left, -bottom, right, -top)


def read(path):
    with gdal.ExceptionMgr(), gdal.Open(str(path)) as dataset:
        return dataset.ReadAsArray()


def info(path):
    with gdal.ExceptionMgr():
        return gdal.Info(str(path), format="json")


def rows(path):
    with ogr.ExceptionMgr(), ogr.Open(str(path)) as dataset:
        return [feature.items() for feature in dataset.GetLayer()]


def snapshot(folder="."):
    """Every file and folder, hidden ones too, with the files' content."""
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def burned(dem, mask, dtype="f4", dem_nodata=-9999, mask_type="u1", **keywords):
    """Burn arrays, and return the result as a list."""
    from terraburn.core import burn

    burn(raster("dem.tif", dem, dtype, dem_nodata), raster("mask.tif", mask, mask_type), "out.tif", **keywords)
    return read("out.tif").squeeze().tolist()


def burned_under(dem, geometries, fields=None, transform=UNIT, crs=UTM, **keywords):
    """Burn features into an array with -9999 for nodata. Returns the result and the summary."""
    from terraburn.core import burn_features

    Path("features.gpkg").unlink(missing_ok=True)
    features = vector("features.gpkg", geometries, crs, **(fields or {}))
    summary = burn_features(raster("dem.tif", dem, "f8", -9999, transform, crs), features, "out.tif", **keywords)
    return read("out.tif"), summary
