from pathlib import Path

import numpy as np
import pytest
import shapely
from pyproj import Geod
from scipy.ndimage import binary_dilation, binary_erosion
from surfaces import centres, layer

from terraburn.core import TerraburnError, remove_depressions, storage_curves

from helpers import any_tiling, raster, rows, seeds

X, Y = centres((30, 40))
BOWL = np.hypot(X - 20, Y - 15) / 4 + 100
EIGHT = np.ones((3, 3), bool)


def curves(dem, zones=None, fields=None, dtype="f8", file=None, **keywords):
    zones = zones and layer("zones", zones, **fields or {})
    return storage_curves(raster("dem.tif", dem, dtype, -9999, **file or {}), zones, **keywords)


@any_tiling
def test_areas_and_volumes_below_two_levels(tile_size):
    table = curves([[3, 1, 2, 3]], levels=[2, 3], tile_size=tile_size)
    expected = {"level": [2, 3], "depth": [1, 2], "area_m2": [1, 2], "volume_m3": [1, 3]}
    assert (table.to_pandas().to_dict("list"), table.warnings) == (expected, [])


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_volumes_are_a_plain_sum_and_curves_end_where_they_spill(seed):
    random = np.random.default_rng(seed)
    dem = (BOWL + random.normal(0, 0.4, BOWL.shape)).round(1)
    dem[random.random(dem.shape) < 0.02] = np.nan
    zones = [shapely.Point(random.uniform(0, (40, 30))).buffer(random.uniform(1.5, 14)) for _ in range(8)]
    keywords = [{}, {"step": 0.3}, {"levels": "99,100.5,100.6,104,900"}, {"max_level": 103.33}][seed % 4]
    table = curves(dem, zones, {"n": range(8)}, tile_size=[16, 5, None][seed % 3], **keywords).to_pandas()
    assert table.n.unique().tolist() == list(range(8))
    for zone, curve in table.groupby("n"):
        is_inside = shapely.contains_xy(zones[zone], X, Y)
        heights = dem[is_inside & ~np.isnan(dem)]
        depths = (curve.level.to_numpy()[:, None] - heights).clip(0)
        np.testing.assert_allclose(curve.volume_m3, depths.sum(axis=1), rtol=1e-11)
        np.testing.assert_array_equal(curve.area_m2, (depths > 0).sum(axis=1))
        np.testing.assert_allclose(curve.depth, depths.max(axis=1))
        if not keywords:
            edges = is_inside & ~binary_erosion(is_inside, EIGHT), binary_dilation(is_inside, EIGHT) & ~is_inside
            spill = max(np.nanmin(dem[edge]) for edge in edges)
            assert curve.level.max() == pytest.approx(spill if spill > heights.min() else heights.max())
            assert 30 <= len(curve) <= 82


def test_a_step_gives_its_multiples():
    table = curves([[9, 9, 9], [9, 0.27, 0.75], [9, 9, 9]], step=0.1)
    assert table["level"].tolist() == [0.3, 0.4, 0.5, 0.6, 0.7]
    assert curves([[0.27, 0.5]], step=0.25, max_level=1)["level"].tolist() == [0.5, 0.75, 1]
    assert curves([[0.27, 0.5]], step=5)["level"].tolist() == [0.5]


@pytest.mark.parametrize(("cells", "dtype", "file"), [([0.2, 0.7], "f4", {}), ([2, 7], "i2", {"scale": (0.1, 0)})])
def test_a_level_surface_is_not_below_its_own_level(cells, dtype, file):
    table = curves([cells], dtype=dtype, file=file, step=0.1)
    assert table["level"].tolist() == [0.2, 0.3, 0.4, 0.5, 0.6, 0.7] and table["area_m2"].tolist() == [0] + [1] * 5


def test_the_pool_behind_a_dam_fills_to_its_crest():
    valley = abs(Y - 15) / 2 + X / 10
    valley[:, 8] = np.maximum(valley[:, 8], 3)
    pools = remove_depressions(
        raster("dam.tif", valley), "full.tif", method="fill", depressions="pools.gpkg"
    ).depressions
    table = storage_curves("dam.tif", "pools.gpkg", tile_size=16)
    for column in ("level", "area_m2", "volume_m3"):
        assert table[column][-1] == pytest.approx(pools[column][0])


@any_tiling
def test_no_water_leaves_by_an_island(tile_size):
    lake = shapely.Point(20, 15).buffer(12)
    table = curves(BOWL, [lake, lake - shapely.box(21, 14, 24, 17)], tile_size=tile_size).to_pandas()
    assert table.groupby("fid")["level"].max().tolist() == [pytest.approx(103, abs=0.02)] * 2


def test_fields_join_features_into_zones():
    zones = [shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1), shapely.box(3, 0, 4, 1)]
    curves([[1, 1, 1, 0]], zones, {"lake": ["b", "b", "a"]}, zone_fields="lake", levels=2, output="curves.gpkg")
    assert [(row["lake"], row["volume_m3"]) for row in rows("curves.gpkg")] == [("a", 2), ("b", 3)]


def test_volumes_are_in_cubic_metres():
    feet = curves([[0]], file={"crs": "EPSG:2264"}, levels=10, z_unit="us-ft")
    assert (feet["depth"][0], feet["volume_m3"][0]) == (10, pytest.approx(10 * (1200 / 3937) ** 3))
    degrees = curves([[1], [0]], file={"crs": "EPSG:4326", "transform": (0, 0.01, 0, 60.01, 0, -0.01)}, levels=1)
    area, _ = Geod(ellps="WGS84").polygon_area_perimeter([0, 0.01, 0.01, 0], [59.99, 59.99, 60, 60])
    assert degrees["volume_m3"][0] == pytest.approx(area)


def test_zones_whose_curves_fall_short_are_named():
    dem = np.where(X < 10, 7, BOWL)
    dem[15, 20] = -9999
    zones = [shapely.box(*bounds) for bounds in ((2, 2, 6, 6), (15, 9, 25, 20), (35, 9, 50, 20), (90, 0, 99, 9))]
    warnings = curves(dem, zones).warnings
    assert [(text.split()[2:4], text[-2]) for text in warnings] == [
        (["have", "no"], "4"),
        (["reach", "beyond"], "3"),
        (["have", "missing"], "2"),
        (["are", "level,"], "1"),
    ]


def test_the_chart_has_the_largest_zones_and_their_names_as_text():
    zones = [shapely.Point(20, 15).buffer(3 + number / 3) for number in range(22)]
    curves(BOWL, zones, {"name": [f"<b>{number}" for number in range(22)]}, zone_fields="name", chart="chart.html")
    page = Path("chart.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 40 and "the 20 largest of 22 zones" in page
    assert "<h2>name &lt;b&gt;21</h2>" in page and "<b>" not in page


def test_zones_that_all_miss_the_dem_give_an_empty_table():
    table = curves(BOWL, [shapely.box(90, 0, 99, 9)], chart="chart.html", output="curves.csv")
    assert len(table) == 0 and table.warnings[0].startswith("The table is empty")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"levels": 1, "step": 1}, "Give either LEVELS, or STEP and MAX_LEVEL"),
        ({"step": 0}, "STEP is 0"),
        ({"step": 1e-12}, "over 20,000,000 rows"),
        ({"zone_fields": "name"}, "ZONE_FIELDS needs ZONES"),
        ({"zones": [shapely.Point(3, 3)]}, "ZONES takes polygons"),
        ({"file": {"crs": None}}, "has no CRS"),
        ({"file": {"crs": "EPSG:2264"}}, "Set Z_UNIT"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        curves(BOWL, **keywords)
