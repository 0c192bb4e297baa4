"""Random combinations of all that shapes a zonal run, against pandas, also on a cluster."""

import itertools

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from cubes import PLACE, cube, days
from osgeo import gdal

from terraburn.core import zonal_statistics
from terraburn.core.statistics import STATISTICS

import oracles
from arrays import placed
from helpers import UTM, box, raster, seeds, sweep, vector

BAND_COUNT = 3


def as_mosaic(name, cells, size):
    split = cells.shape[-1] // 2
    raster(f"{name}_1.tif", cells[..., :split], transform=(0, size, 0, 0, 0, -size))
    raster(f"{name}_2.tif", cells[..., split:], transform=(split * size, size, 0, 0, 0, -size))
    return f"{name}_*.tif"


def as_array(name, cells, size):
    array = placed(cells, name)
    declared = array.assign_coords(x=array.x * size, y=array.y * size)
    return declared.isel(y=slice(None, None, -1)).transpose("x", ...)


def as_file(name, cells, size):
    return raster(f"{name}.tif", cells, transform=(0, size, 0, 0, 0, -size))


PORTABLE_HOLDERS = [as_file, as_mosaic, as_array, lambda *given: as_array(*given).chunk({"x": 3, "y": 5})]
HOLDERS = [*PORTABLE_HOLDERS, lambda *given: gdal.Open(as_file(*given))]


def with_gaps(random, cells):
    return np.where(random.random(cells.shape) < 0.15, np.nan, cells)


def random_zones(random, shape, cell_rule):
    """Geometries, and the share of each cell that each takes. The last one is off the grid."""
    polygons = [oracles.random_polygon(random, shape) | box(0.3, 0.3, 2.6, 2.6) for _ in range(2)]
    if cell_rule == "auto":
        cell_rule = "fraction"
        polygons.append(box(1.2, 3.7, 2.4, 4.9))
    shares = [oracles.coverage(polygon, shape, cell_rule) for polygon in polygons]
    others = []
    if random.random() < 0.5:
        vertices = random.uniform(0, 1, (4, 2)) * (shape[1], -shape[0])
        others = [shapely.LineString(vertices[:3]), shapely.Point(vertices[3])]
        shares += [shapely.intersects(oracles.cell_boxes(shape), other) * 1.0 for other in others]
    return [*polygons, *others, box(-9, -9, -8, -8)], [*shares, np.zeros(shape)]


def expected_rows(values, labels, zone_shares, weights, keywords, ranks_by_fraction, share_of_source):
    """A row for each zone, combination of labels and band. `values` has the chosen bands by their numbers."""
    frames = []
    for zone, shares in enumerate(zone_shares):
        cells = pd.DataFrame({name: own.ravel() for name, own in labels.items()})
        cells = cells.assign(zone=zone, part=shares.ravel(), weight=(shares * weights).ravel())
        cells = cells[cells.part > 0]
        frames.append(cells if keywords["keep_missing"] else cells.dropna(subset=list(labels)))
    cells = pd.concat(frames)
    area_of_zone = cells.groupby("zone").part.sum()
    if keywords["group_values"]:
        cells = cells[cells.g.isin([1, 3])]
    rows = []
    for keys, group in cells.groupby(["zone", *labels], dropna=False):
        row = dict(zip(["zone", *labels], keys))
        row |= {"cells": group.part.sum(), "area_m2": group.part.sum()}
        row["share"] = row["cells"] / area_of_zone[row["zone"]]
        for band, own in values.items():
            in_group = np.where(group.weight.isna(), np.nan, own.ravel()[group.index])
            found = oracles.statistics_of(in_group, group.weight.to_numpy(), group.part.to_numpy())
            if ranks_by_fraction:
                found |= oracles.ranks_by_fraction(in_group, group.part.to_numpy())
            found |= {name: found[name] * share_of_source for name in ("sum", "count")}
            rows.append(row | {"band": band} | found)
    return pd.DataFrame(rows)


def check_combination(seed, holders, **engine):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    def held(name, cells, size=1):
        return pick(*holders)(name, cells, size)

    shape = tuple(2 * random.integers(4, 9, 2))
    resampling = pick(None, None, "auto", "auto", "nearest", "average", "sum")
    size = 2 if resampling else 1
    stored = with_gaps(random, random.integers(-4, 9, (BAND_COUNT, shape[0] // size, shape[1] // size)))
    on_the_grid = stored.repeat(size, 1).repeat(size, 2) / (4 if resampling == "sum" else 1)
    bands = pick([1, 2, 3], [3, 1], [2])
    classes = with_gaps(random, random.integers(1, 4, shape))
    heights = with_gaps(random, random.normal(0, 5, shape))
    labels = {"g": classes, "h": np.select([heights < 1, heights >= 1], [-np.inf, 1], np.nan)}
    statistics = list(random.choice(list(STATISTICS), 4, replace=False))
    keywords = {
        "values": held("v", stored, size),
        "groupers": [held("g", classes), held("h", heights)],
        "bands": {"v": bands},
        "bins": "h=-inf,1,inf",
        "group_values": pick(None, "g=1,3"),
        "statistics": statistics,
        "keep_missing": pick(False, True),
        "band_layout": pick("columns", "rows"),
        "shares": pick(False, True),
        "pivot": pick(None, "g"),
        "area_weight": "auto" if resampling == "sum" else pick("auto", "none", "ha"),
        "tile_size": pick(3, 5, None),
    }
    if resampling:
        keywords |= {"align": True, "resampling": resampling, "reference": pick(None, keywords["groupers"][0])}
    weights = 1e-4 if keywords["area_weight"] == "ha" else 1.0
    if pick(False, True):
        own_weights = with_gaps(random, random.integers(0, 5, shape))
        keywords["weights"] = held("w", own_weights)
        weights = weights * own_weights
    geometries, zone_shares = [], [np.ones(shape)]
    if cell_rule := pick(None, "auto", "center", "touched", "fraction"):
        geometries, zone_shares = random_zones(random, shape, cell_rule)
        numbers = list(range(len(geometries)))
        frame = geopandas.GeoDataFrame({"zone": numbers}, geometry=geometries, crs=UTM)
        keywords |= {"zones": pick(frame, vector("z.gpkg", geometries, zone=numbers)), "cell_rule": cell_rule}
        keywords |= {"zone_fields": pick(None, "zone"), "keep_geometry": pick(False, True)}

    table = zonal_statistics(**keywords, **engine)

    values = {band: on_the_grid[band - 1] for band in bands}
    are_amounts = resampling == "auto" and keywords["area_weight"] != "ha" and "weights" not in keywords
    expected = expected_rows(
        values, labels, zone_shares, weights, keywords, cell_rule == "auto", 1 / 4 if are_amounts else 1
    )
    measures = ["cells", "area_m2", *["share"] * keywords["shares"]]
    found = table.to_pandas()
    if not geometries:
        found["zone"] = 0
    assert set(found.zone) == set(range(len(zone_shares)))
    if keywords.get("keep_geometry"):
        assert shapely.equals(table.to_geopandas().geometry.values, np.array(geometries)[found.zone]).all()
    keys = ["zone", "g", "h", "band"]
    found = as_long(found, keywords, measures, statistics, bands, expected.g.unique())
    pd.testing.assert_frame_equal(
        found.astype(float).sort_values(keys, ignore_index=True)[[*keys, *measures, *statistics]],
        expected.astype(float).sort_values(keys, ignore_index=True)[[*keys, *measures, *statistics]],
        rtol=1e-9,
        atol=1e-11,
    )


def as_long(table, keywords, measures, statistics, bands, classes):
    """Any layout, as a row for each zone, combination of labels and band that has cells."""
    are_rows = keywords["band_layout"] == "rows"
    parts = []
    for band, label in itertools.product(bands, classes if keywords["pivot"] else [None]):
        ending = "" if label is None else "_null" if np.isnan(label) else f"_{label:g}"
        start = "v_" if are_rows else f"v_b{band}_"
        names = {name + ending: name for name in measures} | {start + name + ending: name for name in statistics}
        part = table[table.band == band] if are_rows else table
        parts.append(part.rename(columns=names).assign(band=band, g=part.g if label is None else label))
    rows = pd.concat(parts)
    return rows[rows.cells > 0]


@pytest.mark.parametrize("seed", seeds(10, 100))
def test_equals_pandas(seed):
    check_combination(seed, HOLDERS)


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_equals_pandas_on_a_cluster(seed, cluster):
    check_combination(100 + seed, PORTABLE_HOLDERS, scheduler=cluster.client)


def random_raster(random, name, cells, size=1.0, shift=0.0, crs=UTM):
    """Of a random extent around the middle of 12 x 12 units, with gaps. In a VRT, its margin is known to be empty."""
    top, left = random.integers(0, 4, 2) // size * size + shift
    shape = tuple(np.ceil((random.integers(8, 13, 2) - [top, left]) / size).astype(int))
    stored = with_gaps(random, random.choice(cells, shape))
    path = raster(f"{name}.tif", stored, nodata=np.nan, transform=(left, size, 0, -top, 0, -size), crs=crs)
    if size != 1 or shift or random.random() < 0.5:
        return path
    gdal.BuildVRT(f"{name}.vrt", [path], outputBounds=(0, -12, 12, 0))
    return f"{name}.vrt"


def random_settings(random, crs):
    keywords = {"shares": True, "keep_missing": random.random() < 0.5, "group_values": None, "bins": None}
    keywords |= [{}, {"group_values": "g=1,3"}, {"bins": "g=2,3,4"}][random.integers(3)]
    if random.random() < 0.6:
        polygons = [oracles.random_polygon(random, (12, 12)) for _ in range(3)]
        keywords["zones"] = geopandas.GeoDataFrame(geometry=polygons, crs=crs)
    return keywords


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_a_value_raster_on_the_same_grid_changes_no_row_and_no_size(seed):
    random = np.random.default_rng(seed)
    crs = [UTM, "EPSG:4326"][seed % 2]
    keywords = random_settings(random, crs)
    keywords["groupers"] = [random_raster(random, name, [1, 2, 3], crs=crs) for name in "gh"[: 1 + seed // 2 % 2]]
    if keywords["keep_missing"]:  # It also keeps what a value raster has beyond the groupers, so one spans them all.
        keywords["groupers"].append(raster("whole.tif", np.ones((12, 12)), crs=crs))
    values = [random_raster(random, name, [1.5, 7, np.nan], crs=crs) for name in "vw"]
    without = zonal_statistics(**keywords).to_pandas()
    for some in (values[:1], values):
        table = zonal_statistics(some, **keywords, tile_size=random.choice([1, 2, 3, 64])).to_pandas()
        pd.testing.assert_frame_equal(table[without.columns], without, rtol=1e-9, check_dtype=False)


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_the_order_of_the_inputs_changes_no_number(seed):
    random = np.random.default_rng(seed)
    keywords = random_settings(random, UTM) | {"align": seed % 4 > 0, "statistics": list(STATISTICS)}
    # Cell sizes, shifts and systems. Several are equally fine.
    grids = [(1, 0, UTM), (1, 0.4, UTM), (1, 0.7, UTM), (1, 0, "EPSG:26917"), (2, 0, UTM), (2.5, 0.4, UTM)]
    own_grids = [grids[place] for place in random.integers(len(grids) if keywords["align"] else 1, size=5)]
    rasters = [random_raster(random, name, [1, 2, 3], *grid) for name, grid in zip("ghuvw", own_grids)]
    groupers, values = rasters[:2], rasters[2:]
    if "zones" in keywords and seed % 3 == 0:
        groupers, keywords = [], keywords | {"group_values": None, "bins": None, "shares": False}
    first = zonal_statistics(values, groupers, **keywords).to_pandas()
    second = zonal_statistics([values[2], values[0], values[1]], groupers[::-1], **keywords).to_pandas()
    keys = [name for name in ("zone", "g", "h") if name in first]
    pd.testing.assert_frame_equal(second[first.columns].sort_values(keys, ignore_index=True), first, rtol=1e-12)


@pytest.mark.parametrize("tile_size", [2, sweep(1), sweep(3), sweep(None)])
def test_a_frame_and_a_turned_array_give_what_their_files_give(tile_size):
    cells = np.random.default_rng(0).random((3, 4, 5)).astype("f4")
    zones = geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=[box(0, 0, 2.5, 3), box(2, 1, 5, 4)])
    zones = zones.set_crs(PLACE["crs"])
    array = placed(cells, crs=PLACE["crs"]).assign_coords(time=pd.date_range("2020-01-01", periods=3))
    turned = array.isel(y=slice(None, None, -1)).transpose("x", "time", "y")
    keywords = {"zone_fields": "name", "band_layout": "rows", "cell_rule": "fraction", "tile_size": tile_size}
    files = cube("v.nc", cells, time=days(0, 1, 2)), vector("z.gpkg", zones.geometry, PLACE["crs"], name=["a", "b"])
    table = zonal_statistics(turned, zones=zones, **keywords)
    pd.testing.assert_frame_equal(table.to_pandas(), zonal_statistics(files[0], zones=files[1], **keywords).to_pandas())
    assert (table.to_xarray().time == array.time).all()


def test_chosen_bands_on_a_cluster(cluster):
    cells, labels = np.random.default_rng(0).integers(1, 4, (12, 5, 7)), np.arange(35).reshape(5, 7) % 3
    options = {"bands": "v=9,2", "band_layout": "rows", "statistics": "sum,median", "tile_size": 3}
    files = raster("v.tif", cells, "i2"), raster("g.tif", labels, "u1")
    table = zonal_statistics(*files, scheduler=cluster.address, **options)
    assert table["v_sum"].tolist() == [cells[band][labels == label].sum() for label in range(3) for band in (8, 1)]


def test_resampling_on_a_cluster(cluster):
    people, grouper = (
        raster("v.tif", [[100]], "i2", transform=(0, 2, 0, 0, 0, -2)),
        raster("g.tif", [[1, 1], [1, 2]], "u1"),
    )
    table = zonal_statistics(people, grouper, reference=grouper, align=True, resampling="sum", scheduler=cluster.client)
    assert table["v_sum"].tolist() == [75, 25]


def test_a_geodataframe_on_a_cluster(cluster):
    zones = geopandas.GeoDataFrame(geometry=[box(0, 0, 1, 1), box(1, 0, 3, 1), box(3, 0, 4, 1)], crs=UTM)
    table = zonal_statistics(raster("v.tif", [1, 2, 3, 4], "f4"), zones=zones, scheduler=cluster.client)
    assert table["v_sum"].tolist() == [1, 5, 4]


@pytest.mark.parametrize("cell_rule", oracles.CELL_RULES)
def test_lines_and_points_on_a_cluster(cluster, cell_rule):
    values = raster("v.tif", np.arange(64).reshape(8, 8))
    zones = vector("z.gpkg", ["POINT (3 -3)", "LINESTRING (0 -1.2, 7 -6)"])
    keywords = {"zones": zones, "width": [3, 0], "cell_rule": cell_rule, "tile_size": 4}
    there = zonal_statistics(values, scheduler=cluster.address, **keywords)
    assert there["v_sum"].tolist() == zonal_statistics(values, **keywords)["v_sum"].tolist()
