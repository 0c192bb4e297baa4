"""Two small generated landscapes, which the demo, the example models and the manual's recipes work on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from osgeo import gdal, gdal_array, ogr, osr
from scipy import ndimage

ROWS, COLUMNS, CELL = 400, 600, 5
LEFT, TOP = 500_000, 4_000_000
NODATA = -9999
LAND_COVER = ["", "Water", "Town", "Grass", "Forest"]  # By cell value.
CENSUS_CELLS = 20  # A cell of people is so many of the others across.


def write_samples(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(1)

    def hills(size: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(random.normal(size=(ROWS, COLUMNS)), size)
        return smooth / smooth.std()

    rows, columns = np.mgrid[:ROWS, :COLUMNS] + 0.5
    river = 200 + 45 * np.sin(columns / 55)
    dem = 300 - columns / 30 + np.abs(rows - river) / 6 + 3 * hills(22) + 0.7 * hills(6) + 0.12 * hills(1)
    lakes = [_blob(150, 215, 70, 0) - _blob(160, 205, 14, 1), _blob(430, 235, 55, 2), _blob(310, 70, 32, 4)]
    water = np.zeros((ROWS, COLUMNS), np.uint8)
    for lake, kind in zip(lakes, (1, 1, 2)):
        wet = shapely.contains_xy(lake, columns, rows)
        water[wet] = kind
        dem[wet] += random.normal(0, 0.4, wet.sum())  # Water is noisy in a DEM.
    streams = [
        shapely.linestrings(columns[0], river[0]),
        shapely.linestrings([310, 300, 280, 275], [70, 110, 130, 157]),
    ]
    corners = [(x, y) for x in range(470, 570, 16) for y in range(60, 130, 15)]
    counties = [shapely.box(x, y, x + 200, y + 200) for x in (0, 200, 400) for y in (0, 200)]
    cover = (55 + 25 * hills(12)).clip(0, 100)

    town = np.exp(-((columns - 515) ** 2 + (rows - 130) ** 2) / 90**2)
    land_cover = np.select([water > 0, town + 0.1 * hills(6) > 0.55, cover < 50], [1, 2, 3], 4)
    by_census_cell = (ROWS // CENSUS_CELLS, CENSUS_CELLS, -1, CENSUS_CELLS)
    people = ((water == 0) * (0.002 + 0.2 * town)).reshape(by_census_cell).sum(axis=(1, 3)).round()
    depth = (309 - columns / 30 - dem) / 4

    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        _raster(folder / "dem.tif", dem.astype(np.float32), NODATA)
        _raster(folder / "water.tif", water)
        _raster(folder / "cover.tif", cover.astype(np.uint8))
        _raster(folder / "biomass.tif", (cover * 0.006).astype(np.float32))
        _raster(folder / "year.tif", ((hills(4) > 0.8) * (11 + 5 * hills(15)).clip(1, 22)).astype(np.uint8))
        _raster(folder / "landcover.tif", land_cover.astype(np.uint8), categories=LAND_COVER)
        _raster(folder / "carbon.tif", (cover * 1.2).astype(np.float32))
        _raster(folder / "people.tif", people.astype(np.float32))
        _raster(folder / "depth.tif", np.where(depth > 0, depth, NODATA).astype(np.float32), NODATA)
        _write_rain(folder / "rain.nc", random)
        _write_report_inputs(folder, land_cover, cover)
        divide = shapely.Polygon([(0, 0), (330, 0), (280, 180), (320, ROWS), (0, ROWS)])
        _vector(
            folder / "catchments.gpkg", [divide, shapely.box(0, 0, COLUMNS, ROWS) - divide], name=["Upper", "Lower"]
        )
        sites = shapely.points([(150, 120), (330, 290), (480, 130)])
        _vector(folder / "sites.gpkg", sites, name=["Lakeside", "South Farm", "Market"])
        _vector(folder / "lakes.gpkg", lakes, name=["Island Lake", "East Lake", "Tarn"])
        _vector(folder / "streams.gpkg", streams, depth=[3.0, 1.5], width=[20.0, 8.0])
        houses = [shapely.box(x, y, x + 8, y + 6) for x, y in corners]
        _vector(folder / "buildings.gpkg", houses, height=random.uniform(4, 12, len(houses)).round(1).tolist())
        _vector(folder / "counties.gpkg", counties, state=["North", "South"] * 3, county=list("ABCDEF"))
        _write_districts(folder / "districts.gpkg")
        _write_valley(folder / "valley")
        (folder / "tiles").mkdir(exist_ok=True)
        for name, left in (("west", 0), ("east", COLUMNS // 2)):
            tile = str(folder / "tiles" / f"dem_{name}.tif")
            gdal.Translate(tile, str(folder / "dem.tif"), srcWin=[left, 0, COLUMNS // 2, ROWS]).Close()


def _write_report_inputs(folder: Path, land_cover: np.ndarray, cover: np.ndarray) -> None:
    """Daily rain, a satellite image with a cloud, an earlier land cover, and polygons to report by."""
    random = np.random.default_rng(4)
    rows, columns = np.mgrid[:ROWS, :COLUMNS] + 0.5
    (folder / "daily").mkdir(exist_ok=True)
    for day in np.arange("2024-05", "2024-07", dtype="M8[D]"):
        rain = random.gamma(0.5, 8) * random.uniform(0.6, 1.4, (8, 12))
        _raster(folder / "daily" / f"rain_{str(day).replace('-', '.')}.tif", rain.astype(np.float32), NODATA)

    is_cloudy = shapely.contains_xy(_blob(90, 330, 45, 3), columns, rows)
    classes = np.select([is_cloudy, land_cover == 1, land_cover == 2], [9, 6, 5], 4)  # Those of Sentinel-2.
    red, near_infrared = (np.where(is_cloudy, 6000, clear) for clear in (1200 - 8 * cover, 2000 + 25 * cover))
    _raster(folder / "s2.tif", np.array([red, near_infrared, classes], np.uint16), bands=("B04", "B08", "SCL"))
    fields = [shapely.box(x, y, x + 55, y + 45) for x in (20, 80, 140) for y in (290, 340)]
    _vector(folder / "fields.gpkg", fields, name=[f"Field {number}" for number in range(1, len(fields) + 1)])

    earlier = np.select([(land_cover == 2) & (columns < 490), (land_cover == 3) & (cover > 42)], [3, 4], land_cover)
    _raster(folder / "landcover_2000.tif", earlier.astype(np.uint8), categories=LAND_COVER)
    _vector(folder / "reserves.gpkg", [_blob(220, 110, 80, 5), _blob(420, 300, 70, 1)], kind=["Park", "Refuge"])
    corners = [(x, y) for x in range(0, COLUMNS, 100) for y in (0, 200)]
    _vector(
        folder / "admin.gpkg",
        [shapely.box(x, y, x + 100, y + 200) for x, y in corners],
        country=["West" if x < 400 else "East" for x, _ in corners],
        state=[f"State {x // 200 + 1}" for x, _ in corners],
        district=[f"District {number:02}" for number in range(1, len(corners) + 1)],
    )


def _write_rain(path: Path, random: np.random.Generator) -> None:
    """The days of June 2024, as a weather service gives them: on latitude and longitude, without a grid mapping."""
    june = (np.datetime64("2024-06-01", "h") - np.datetime64("1900-01-01", "h")).astype(float)
    axes = {
        "time": ("hours since 1900-01-01", june + 24 * np.arange(30)),
        "latitude": ("degrees_north", 36.155 - 0.01 * np.arange(5)),
        "longitude": ("degrees_east", -81.005 + 0.01 * np.arange(6)),
    }
    rain = random.gamma(0.5, 8, (30, 1, 1)) * random.uniform(0.6, 1.4, (30, 5, 6))
    path.unlink(missing_ok=True)
    with gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(path)) as dataset:
        group = dataset.GetRootGroup()
        dimensions = {name: group.CreateDimension(name, None, None, len(steps)) for name, (_, steps) in axes.items()}
        for name, (unit, values) in {**axes, "rain": ("mm", rain)}.items():
            own = [dimensions[name]] if name in axes else list(dimensions.values())
            variable = group.CreateMDArray(name, own, gdal.ExtendedDataType.Create(gdal.GDT_Float64))
            variable.SetUnit(unit)
            variable.Write(values)


def _write_districts(path: Path) -> None:
    """Irregular polygons of about equal size that cover the landscape."""
    random = np.random.default_rng(3)
    landscape = shapely.box(0, 0, COLUMNS, ROWS)
    centres = shapely.points(random.uniform(0, (COLUMNS, ROWS), (150, 2)))
    for _ in range(3):  # Moving each centre to the middle of its district evens out the sizes.
        cells = shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=landscape)
        districts = shapely.intersection(shapely.get_parts(cells), landscape)
        centres = shapely.centroid(districts)
    _vector(path, districts, name=[f"District {number}" for number in range(1, len(districts) + 1)])


def _write_valley(folder: Path) -> None:
    """A DEM as lidar gives it: a lake is rough and has holes, and roads dam every stream that passes under them."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(2)

    def bumps(size: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(random.normal(size=(ROWS, COLUMNS)), size)
        return smooth / smooth.std()

    def on_river(column: Any) -> Any:
        return 235 + 32 * np.sin(column / 48)

    def bed(column: Any) -> Any:
        return np.interp(column, [0, 130, 240, COLUMNS], [300, 294, 294, 280])  # It is level through the lake.

    def tributary(source: tuple[float, float], mouth_column: float) -> Any:
        shares = np.linspace(0, 1, 40)
        vertices = np.linspace(source, (mouth_column, on_river(mouth_column)), len(shares))
        vertices[:, 0] += 7 * np.sin(3 * np.pi * shares)
        return shapely.linestrings(vertices)

    def distance_from(shapes: Any) -> np.ndarray:
        """In cells, from the cells that lines pass through."""
        along = shapely.get_coordinates(shapely.segmentize(shapes, 0.5)).astype(int)
        is_apart = np.ones((ROWS, COLUMNS), bool)
        is_apart[along[:, 1].clip(0, ROWS - 1), along[:, 0].clip(0, COLUMNS - 1)] = False
        return ndimage.distance_transform_edt(is_apart)

    rows, columns = np.mgrid[:ROWS, :COLUMNS] + 0.5
    sources = {70: (30, 60), 340: (290, 30), 410: (350, 385), 540: (500, 380)}  # By the column of their mouth.
    junctions = [0, *sources, COLUMNS]
    reaches = [np.arange(start, end + 1, 2.0) for start, end in zip(junctions, junctions[1:])]
    main_river = [shapely.linestrings(reach, on_river(reach)) for reach in reaches]
    tributaries = [tributary(source, mouth) for mouth, source in sources.items()]
    gullies = [tributary((160, 30), 185), tributary((400, 30), 395), tributary((545, 30), 520)]  # They are on no map.
    lake = _blob(175, 228, 62, 1)
    is_wet = shapely.contains_xy(lake, columns, rows)

    from_water = np.minimum(distance_from(main_river), ndimage.distance_transform_edt(~is_wet))
    from_streams = np.minimum(from_water, distance_from([*tributaries, *gullies]))
    dem = bed(columns) + 0.09 * from_water + (7 + bumps(14)) * np.tanh(from_streams / 28)
    dem = ndimage.gaussian_filter(dem, 1.2) + 0.15 * bumps(4) + 0.04 * bumps(1)
    dem[is_wet] += random.normal(0, 0.25, is_wet.sum())
    from_roads = np.minimum(np.abs(rows - (100 + columns / 24)), np.abs(columns - (450 + rows / 16)))
    embankments = ndimage.gaussian_filter(dem, 12) + 1.5 - 1.6 * np.maximum(from_roads - 1.5, 0)
    dem = np.maximum(dem, embankments)
    dem[is_wet & (bumps(4) > 1)] = NODATA

    under_road = shapely.linestrings([0, COLUMNS], [100, 100 + COLUMNS / 24]).buffer(7)
    rivers = [*main_river, *tributaries]
    for drawn_upstream in (2, 6, 7):
        rivers[drawn_upstream] = rivers[drawn_upstream].reverse()
    _raster(folder / "dem.tif", dem.astype(np.float32), NODATA)
    _vector(folder / "lakes.gpkg", [lake], name=["Long Water"])
    _vector(folder / "culverts.gpkg", shapely.intersection(gullies, under_road))
    gauges = shapely.points([(300, on_river(300)), (580, on_river(580)), (309.5, 150)])
    _vector(folder / "gauges.gpkg", gauges, name=["Lake Foot", "Old Mill", "North Beck"])
    _vector(folder / "rivers.gpkg", rivers, width=[15.0] * len(main_river) + [5.0] * len(tributaries))
    _write_surveys(folder, dem, lake, shapely.line_merge(shapely.multilinestrings(main_river)))


def _write_surveys(folder: Path, dem: np.ndarray, lake: Any, river: Any) -> None:
    """Of the valley: soundings of its lake, cross sections below that, and the designs of a dam and a pond."""
    tracks = shapely.points([(column, row) for column in range(100, 250, 3) for row in range(170, 290, 8)])
    soundings = tracks[shapely.contains(lake, tracks)]
    depths = 9 * np.tanh(shapely.distance(lake.exterior, soundings) / 25)
    _vector(folder / "soundings.gpkg", soundings, depth=depths.round(2).tolist())

    reach = river & shapely.box(260, 0, 430, ROWS)
    across = np.array([-7, -4, -2, 0, 3, 5, 7])
    sections = []
    for station in np.linspace(0, reach.length, 5):
        before, middle, after = (complex(*reach.interpolate(max(station + step, 0)).coords[0]) for step in (-1, 0, 1))
        places = middle + across * 1j * (after - before) / abs(after - before)
        ground = dem[places.imag.astype(int), places.real.astype(int)]
        sections.append(shapely.linestrings(places.real, places.imag, ground - [0, 0.9, 2, 2.6, 1.5, 0.4, 0]))
    _vector(folder / "sections.gpkg", sections)
    _vector(folder / "channel.gpkg", [reach.buffer(7, cap_style="flat")])

    _vector(folder / "dam.gpkg", shapely.linestrings([[(375, 230), (375, 300)]]))
    rows, columns = np.mgrid[:ROWS, :COLUMNS] + 0.5
    from_pond = np.hypot(columns - 560, rows - 225)
    _raster(folder / "pond.tif", np.where(from_pond < 14, 279 + from_pond**2 / 50, NODATA).astype(np.float32), NODATA)


def _blob(column: float, row: float, radius: float, phase: float) -> Any:
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    reach = radius * (1 + 0.15 * np.sin(3 * angle + phase) + 0.07 * np.sin(7 * angle - phase))
    return shapely.polygons(np.column_stack([column + reach * np.cos(angle), row + 0.7 * reach * np.sin(angle)]))


def _crs() -> osr.SpatialReference:
    return osr.SpatialReference(osr.GetUserInputAsWKT("EPSG:32617"))


def _raster(
    path: Path,
    cells: np.ndarray,
    nodata: float | None = None,
    categories: Sequence[str] = (),
    bands: Sequence[str] = ("",),
) -> None:
    """It covers the landscape, however few its cells. `bands` are their descriptions."""
    height, width = cells.shape[-2:]
    cell = CELL * COLUMNS / width
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(cells.dtype)
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    with gdal.GetDriverByName("GTiff").Create(str(path), width, height, len(bands), kind, options) as dataset:
        dataset.SetGeoTransform((LEFT, cell, 0, TOP, 0, -cell))
        dataset.SetSpatialRef(_crs())
        for number, description in enumerate(bands, 1):
            dataset.GetRasterBand(number).SetDescription(description)
        if nodata is not None:
            dataset.GetRasterBand(1).SetNoDataValue(nodata)
        if categories:
            dataset.GetRasterBand(1).SetCategoryNames(list(categories))
        dataset.WriteArray(cells)


def _vector(path: Path, shapes: Sequence[Any], **fields: Sequence[Any]) -> None:
    """The shapes are in columns and rows."""
    placed = shapely.transform(shapes, lambda points: points * (CELL, -CELL, 1) + (LEFT, TOP, 0), include_z=True)
    geometries = [ogr.CreateGeometryFromWkb(shape.wkb) for shape in placed]
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as dataset:
        layer = dataset.CreateLayer(path.stem, _crs(), geometries[0].GetGeometryType())
        for name, values in fields.items():
            layer.CreateField(ogr.FieldDefn(name, ogr.OFTString if isinstance(values[0], str) else ogr.OFTReal))
        for number, geometry in enumerate(geometries):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(geometry)
            for name, values in fields.items():
                feature[name] = values[number]
            layer.CreateFeature(feature)
