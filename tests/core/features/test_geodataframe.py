"""A frame gives what a file of the same features gives."""

from datetime import date, datetime
from decimal import Decimal

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from terraburn.core import TerraburnError, burn_features, burn_rivers, zonal_statistics
from terraburn.core.features.opening import open_features
from terraburn.core.tables.columns import python_values

from helpers import SMALL_TILES, UTM, box, each_value_once, raster, read, rows, vector

BOXES = [box(0, 0, 1, 1), box(1, 0, 3, 1), box(3, 0, 4, 1)]


@pytest.fixture
def dem():
    return raster("v.tif", [[1, 2, 3, 4]], "f4")


def frame(geometries=BOXES, crs=UTM, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(geometries), crs=crs)


def lists(table):
    return {name: python_values(table[name]) for name in table.columns}


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_as_from_a_file(dem, crs, tile_size):
    shapes = [*BOXES[:2], shapely.force_3d(BOXES[2], 7), None, shapely.Polygon()]
    zones = frame(shapes, name=list("abcde")).to_crs(crs)
    vector("zones.gpkg", list(zones.geometry), crs, name=list("abcde"))
    keywords = {"zone_fields": "name", "tile_size": tile_size}
    found, expected = (zonal_statistics(dem, zones=given, **keywords) for given in (zones, "zones.gpkg"))
    assert lists(found) == lists(expected)
    assert found["v_sum"][:3].tolist() == [1, 5, 4]


NOON = datetime(2020, 6, 1, 12)
COLUMNS = [
    (pd.array([2**60 + 1, None, 3], "Int64"), [2**60 + 1, None, 3]),
    (pd.array([1, None, 3], "UInt8"), [1, None, 3]),
    (pd.array([0.5, None, 3], "Float32"), [0.5, None, 3]),
    (np.array([0.5, np.nan, 3], "f2"), [0.5, None, 3]),
    (pd.array([True, None, False], "boolean"), [True, None, False]),
    (pd.array(["é", None, "1"], "string"), ["é", None, "1"]),
    (np.array(["a", np.nan, 1], object), ["a", None, "1"]),
    (np.array([1, pd.NA, 3], object), [1, None, 3]),
    ([2**70, None, 3], [str(2**70), None, "3"]),
    ([Decimal("0.5"), None, Decimal(2)], [0.5, None, 2]),
    ([[1], None, [2]], ["[1]", None, "[2]"]),
    ([None, None, None], [None, None, None]),
    (pd.Categorical(["b", None, "a"]), ["b", None, "a"]),
    (pd.Categorical([7, None, 5]), [7, None, 5]),
    ([date(2020, 6, 1), None, date(1500, 1, 1)], [date(2020, 6, 1), None, date(1500, 1, 1)]),
    (pd.to_datetime([NOON, None, NOON]), [NOON, None, NOON]),
    (
        pd.to_datetime([NOON, None, NOON]).tz_localize("Europe/Paris"),
        [NOON.replace(hour=10), None, NOON.replace(hour=10)],
    ),
]


@pytest.mark.parametrize(("column", "expected"), COLUMNS)
def test_types(dem, column, expected):
    zones = frame(kind=pd.Series(column, dtype=object if isinstance(column, list) else None))
    before = zones.copy()
    table = zonal_statistics(dem, zones=zones, output="out.gpkg")
    assert python_values(table["kind"]) == expected
    assert [row["kind"] is None for row in rows("out.gpkg")] == [item is None for item in expected]
    assert set(python_values(zonal_statistics(dem, zones=zones, zone_fields="kind")["kind"])) == set(expected)
    pd.testing.assert_frame_equal(zones, before)


def test_which_fields_there_are():
    zones = frame(a=[1, 2, 3], b=list("xyz"))
    assert open_features(zones.iloc[::-1]).attributes == ["a", "b"]
    assert open_features(zones.set_index("b")).attributes == ["b", "a"]
    assert open_features(zones.set_index("b", drop=False)).attributes == ["a", "b"]
    assert open_features(zones.set_index(["b", "a"])).attributes == ["b", "a"]
    assert open_features(zones.set_axis(list("pqr"))).attributes == ["index", "a", "b"]
    assert open_features(zones.rename(columns={"a": 2020, "b": ("x", "y")})).attributes == ["2020", "x_y"]
    assert open_features(zones.rename(columns={"b": "a"})).attributes == ["a", "a_2"]
    assert open_features(zones.set_index("b").geometry).attributes == ["b"]


def test_the_active_geometry_counts(dem):
    zones = frame(name=list("abc")).assign(other=geopandas.GeoSeries(BOXES[::-1], crs=UTM)).set_geometry("other")
    table = zonal_statistics(dem, zones=zones.set_index("name"), zone_fields="name")
    assert (table["name"].tolist(), table["v_sum"].tolist()) == (["a", "b", "c"], [4, 5, 1])
    with pytest.raises(TerraburnError, match="set_geometry"):
        zonal_statistics(dem, zones=geopandas.GeoDataFrame({"a": [1]}))


def test_a_series_without_a_crs(dem):
    table = zonal_statistics(dem, zones=geopandas.GeoSeries(BOXES))
    assert table["v_sum"].tolist() == [1, 5, 4]
    assert "has a CRS" in table.warnings[0]


def test_no_rows(dem):
    assert len(zonal_statistics(dem, zones=frame(name=list("abc")).iloc[:0])) == 0


def test_heights_and_rivers(dem):
    line = frame([shapely.LineString([(0.5, -0.5, 10), (3.5, -0.5, 40)])], depth=[0.5])
    burn_features(dem, line, "z.tif", method="z")
    assert read("z.tif").tolist() == [[10, 20, 30, 40]]
    wide = raster("wide.tif", [[1, 2, 3, 4], [9, 9, 9, 9]], "f4")
    burn_rivers(wide, line, "r.tif", direction="drawn", depth=line["depth"], water=frame([box(0, 0, 2, 2)]))
    assert read("r.tif").tolist() == [[0.5] * 4, [0.5, 0.5, 9, 9]]


def test_a_series_of_numbers_goes_by_its_index(dem):
    features = frame(level=pd.array([10, None, 30], "Int64"))
    for some, levels in [(features.iloc[::-1], features["level"]), (features.iloc[::2], features["level"])]:
        burn_features(dem, some, "out.tif", method="constant", burn_value=levels)
        assert read("out.tif").tolist() == [[10, 2, 3, 30]]
    with pytest.raises(TerraburnError, match="to_numpy"):
        burn_features(dem, features, "out.tif", method="constant", burn_value=pd.Series([1, 2, 3], list("abc")))
