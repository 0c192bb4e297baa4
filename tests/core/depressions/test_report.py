import numpy as np
import pytest
import shapely
from osgeo import ogr
from scipy import ndimage

from terraburn.core import burn_features

import oracles
from drained import ND, assert_drains, drained, drained_row, scene
from helpers import any_tiling, read, rows, seeds


def as_rows(table):
    frame = table.to_geopandas()
    return [(*row[:-1], row[-1].wkt) for row in frame.itertuples(index=False)]


@any_tiling
def test_a_breach_runs_downstream_from_one_side_of_its_dam_to_the_other(tile_size):
    _, summary = drained_row([2, 3, 7, 6, 5, 5, 5, 99], breaches="breaches.gpkg", tile_size=tile_size)
    assert rows("breaches.gpkg") == [{"length_m": 3, "max_cut": 2, "level_start": 5, "level_end": 3}]
    assert as_rows(summary.breaches)[0][-1] == "LINESTRING (4.5 -1.5, 3.5 -1.5, 2.5 -1.5, 1.5 -1.5)"


def test_a_breach_at_the_edge_ends_there():
    _, summary = drained_row([99, 5, 5, 5, 7], breaches=True)
    assert as_rows(summary.breaches) == [(1, 2, 5, 5, "LINESTRING (3.5 -1.5, 4.5 -1.5)")]


def test_pits_that_leave_through_one_dam_give_one_breach():
    _, summary = drained_row([99, *[5] * 6, 5.25, *[5] * 6, 8, 3, 2], breaches=True)
    assert summary.breaches["max_cut"].tolist() == [3]


def test_a_cut_that_filling_has_undone_is_not_reported():
    row, summary = drained_row([99, 5, 5, 5, 7, 4, 4, 4, 8, 8, 8, 8, 0], max_length=2, breaches=True)
    assert (row, len(summary.breaches)) == ([99, *[8] * 11, 0], 0)


def test_breaches_open_the_dams_as_culverts():
    drained_row([99, 5, 5, 5, 7, 3, 2], breaches="breaches.gpkg")
    burn_features("dem.tif", "breaches.gpkg", "opened.tif", method="ends", apply="lower")
    assert read("opened.tif")[1].tolist() == [99, 5, 5, 5, 4, 3, 2]
    assert_drains(read("opened.tif"))


@pytest.mark.parametrize(
    ("options", "count"), [({}, 1), ({"min_depth": 0}, 2), ({"min_depth": 1.5}, 0), ({"z_unit": "ft"}, 0)]
)
def test_min_depth_thins_the_reports_and_not_the_dem(options, count):
    row, summary = drained_row([99, 5, 5, 6, 3, 3, 3.25, 0], breaches=True, depressions=True, **options)
    assert row == [99, 5, 5, 5, 3, 3, 3, 0]
    assert len(summary.breaches) == len(summary.depressions) == count


@pytest.mark.parametrize("method", ["fill", "breach"])
def test_a_depression_is_that_of_the_input_with_its_hole(method):
    _, summary = drained_row([99, 5, ND, 4, 7, 3, ND, 3, 2], method=method, depressions="d.gpkg", tile_size=2)
    assert rows("d.gpkg") == [{"level": 7, "max_depth": 3, "area_m2": 3, "volume_m3": 5}]
    assert summary.depressions.to_geopandas().geometry[0].equals(shapely.box(1, -2, 4, -1))


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_empty_reports_have_their_kind_of_geometry(ending):
    drained_row([3, 2, 1], breaches=f"b.{ending}", depressions=f"d.{ending}")
    with ogr.Open(f"b.{ending}") as lines, ogr.Open(f"d.{ending}") as polygons:
        assert lines.GetLayer().GetGeomType() == ogr.wkbLineString
        assert polygons.GetLayer().GetGeomType() in (ogr.wkbPolygon, ogr.wkbMultiPolygon)


def test_on_lat_lon_they_are_in_metres():
    file = {"transform": (0, 0.001, 0, 60.0015, 0, -0.001), "crs": "EPSG:4326"}
    _, summary = drained_row([99, 5, 5, 7, 3], file=file, breaches=True, depressions=True)
    width, height = 55.80, 111.41
    assert summary.breaches["length_m"] == pytest.approx([2 * width], rel=1e-3)
    assert summary.depressions["volume_m3"] == pytest.approx([4 * width * height], rel=1e-3)


def test_without_a_crs_nothing_is_in_metres():
    _, summary = drained_row([99, 5, 5, 7, 3], file={"crs": None}, breaches=True, depressions=True)
    measures = summary.breaches["length_m"], summary.depressions["area_m2"], summary.depressions["volume_m3"]
    assert np.isnan(measures).tolist() == [[True]] * 3
    assert summary.breaches["max_cut"].tolist() == [2]


def test_heights_of_an_unknown_unit_have_no_volume():
    _, summary = drained_row([99, 5, 5, 7, 3], file={"crs": "EPSG:2264"}, depressions=True)
    assert np.isnan(summary.depressions["volume_m3"]).tolist() == [True]
    assert "MIN_DEPTH is taken as 0.5" in summary.warnings[0]


@pytest.mark.parametrize("kind", oracles.TERRAINS)
@pytest.mark.parametrize("seed", seeds(1, 10))
def test_the_depressions_are_what_filling_floods(seed, kind):
    random, dem = scene(seed, kind)
    _, summary = drained(dem, method="fill", depressions=True, min_depth=0, tile_size=int(random.integers(4, 30)))
    table = summary.depressions.to_geopandas()
    assert table["volume_m3"].sum() == pytest.approx(summary.fill_m3, rel=1e-12)

    filled = oracles.filled(dem)
    depths = np.nan_to_num(filled - dem)
    pools, count = ndimage.label((depths > 0) | (np.isnan(dem) & ~np.isnan(filled)), oracles.neighbourhood(8))
    expected = [pools == number for number in range(1, count + 1) if depths[pools == number].any()]
    assert len(table) == len(expected)
    boxes = oracles.cell_boxes(dem.shape)
    for row, cells in zip(table.itertuples(), expected):
        assert (row.level, row.max_depth, row.area_m2) == (filled[cells][0], depths[cells].max(), cells.sum())
        assert row.geometry.is_valid
        assert row.geometry.equals(shapely.union_all(boxes[cells]))


@pytest.mark.parametrize("kind", oracles.TERRAINS)
@pytest.mark.parametrize("seed", seeds(1, 10))
def test_the_breaches_show_every_deep_cut_and_the_same_in_any_tiling(seed, kind):
    random, dem = scene(seed, kind)
    result, summary = drained(dem, breaches=True, depressions=True)
    table = summary.breaches.to_geopandas()
    assert table["max_cut"].to_numpy().max(initial=0) == pytest.approx(
        summary.deepest_cut * (summary.deepest_cut >= 0.5)
    )
    unreported = np.nan_to_num(dem - result)
    for row in table.itertuples():
        columns, cell_rows = np.abs(shapely.get_coordinates(row.geometry)).astype(int).T
        assert np.isclose((dem - result)[cell_rows, columns], row.max_cut).any()
        unreported[cell_rows, columns] = 0
        assert row.length_m == pytest.approx(row.geometry.length)
        assert row.level_start >= row.level_end
        assert not abs(result[cell_rows[0], columns[0]] - row.level_start) > 0
    assert unreported.max() < 0.5

    _, in_tiles = drained(dem, breaches=True, depressions=True, tile_size=int(random.integers(4, 12)))
    assert as_rows(in_tiles.breaches) == as_rows(summary.breaches)
    assert [row[-1] for row in as_rows(in_tiles.depressions)] == [row[-1] for row in as_rows(summary.depressions)]
