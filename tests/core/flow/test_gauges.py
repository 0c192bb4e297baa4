import os

import geopandas
import numpy as np
import pytest
import shapely

from terraburn.core import TerraburnError
from terraburn.core.flow import catchments

import oracles
from drained import ND, scene
from helpers import UTM, any_tiling, combinations, vector
from routed import as_pyflwdir, assert_covers, centre, metres_to_outlet, routed

# A valley that runs east along its middle row.
VALLEY = (100 - np.arange(12) + 10 * abs(np.arange(9)[:, None] - 4)).astype("f4")


def in_valley(*points, fields=None, dem=VALLEY, **keywords):
    return routed(dem, cells=9, outlets=vector("gauges.gpkg", points, **fields or {}), **keywords)


@pytest.mark.parametrize(("seed", "kind"), combinations(range(4), oracles.TERRAINS))
def test_whole_catchments_equal_pyflwdirs(seed, kind, monkeypatch):
    random, dem = scene(seed, kind, largest=30)
    plain = routed(dem)
    flow, area = as_pyflwdir(plain.direction), np.nan_to_num(plain.accumulation).ravel()
    cells = random.choice(dem.size, 15, replace=False, p=area / area.sum())
    gauges = vector("gauges.gpkg", [centre(*divmod(cell, dem.shape[1])) for cell in cells])
    monkeypatch.setattr(catchments, "_IDS_AT_ONCE", 4)
    monkeypatch.setattr(catchments, "_RUNS_AT_ONCE", 30)
    result = routed(dem, outlets=gauges, snap=0, tile_size=4 + 3 * seed)
    basins = flow.basins(cells)
    np.testing.assert_array_equal(result.basins, basins)
    below, to_outlet = flow.idxs_ds[cells], metres_to_outlet(flow).ravel()
    assert result.catchments.next_id.fillna(0).tolist() == np.where(below == cells, 0, basins.take(below)).tolist()
    assert result.catchments.next_id.notna().any()
    for cell, row in zip(cells, result.catchments.itertuples()):
        is_upstream = flow.basins(np.array([cell])) > 0
        assert_covers(row.geometry, is_upstream)
        assert (row.area_km2, row.moved_m) == (pytest.approx(is_upstream.sum() / 1e6), 0)
        assert row.longest_path_m == pytest.approx(to_outlet[is_upstream.ravel()].max() - to_outlet[cell], 1e-5, 1e-5)


@any_tiling
def test_a_gauge_moves_to_the_nearest_stream_cell_and_keeps_its_attributes(tile_size):
    fields = {"name": ["Mill", "Bridge"], "id": [70, 30]}
    table = in_valley(shapely.Point(8.5, -1.5), shapely.Point(3.2, -4.9), fields=fields, tile_size=tile_size).catchments
    del table["fid"]
    assert list(table) == ["name", "id_2", "id", "next_id", "area_km2", "longest_path_m", "moved_m", "geometry"]
    assert table.drop(columns="geometry").fillna(0).values.tolist() == [
        ["Mill", 70, 1, 0, pytest.approx(81e-6), 12, 3],
        ["Bridge", 30, 2, 1, pytest.approx(36e-6), 7, pytest.approx(0.5)],
    ]


@any_tiling
def test_without_a_stream_near_it_takes_the_cell_with_the_most_flow_and_warns(tile_size):
    result = in_valley(centre(1, 5), snap=2, tile_size=tile_size)
    assert np.argwhere(result.basins).tolist() == [[0, 5], [1, 5], [2, 5], [3, 5]]
    assert "have no stream within SNAP, so their catchments are smaller" in result.warnings[0]
    assert ": number 1 at (5.5, -1.5). " in result.warnings[0]


def test_gauges_off_the_dem_are_named_and_left_out():
    dem = VALLEY.copy()
    dem[:3, :3] = ND
    result = in_valley(shapely.Point(500, 7), None, centre(0, 0), centre(4, 12), dem=dem, snap=1.5)
    assert (result.catchments.id.tolist(), np.unique(result.basins).tolist()) == ([4], [0, 4])
    assert result.warnings[0] == (
        f"3 feature(s) of OUTLETS '{os.path.abspath('gauges.gpkg')}' lie beyond the DEM or on missing cells, and so "
        "have no catchment: number 1 at (500, 7), number 2 without a geometry, number 3 at (0.5, -0.5). Check their "
        "coordinates."
    )


def test_gauges_on_one_cell_each_get_the_catchment():
    result = in_valley(centre(4, 9), centre(3, 5), centre(5, 5))
    assert result.catchments.geometry[1].equals(result.catchments.geometry[2])
    assert (result.catchments.next_id.fillna(0).tolist(), np.unique(result.basins).tolist()) == ([0, 1, 1], [0, 1, 2])
    assert "the same cell as an earlier one" in result.warnings[0]


@any_tiling
@pytest.mark.parametrize(("border", "count"), [(None, 2), (ND, 2), (0, 0)], ids=["raster", "nodata", "beyond a ridge"])
def test_catchments_that_the_dem_may_cut_off_get_a_warning(border, count, tile_size):
    """Only the upper gauge's own land reaches the western edge."""
    dem = np.pad(np.pad(VALLEY, 1, constant_values=200), 1, constant_values=150)
    dem[6, -2:] = 50
    if border != 0:
        dem = dem[:, 2:] if border is None else np.where(np.arange(16) < 2, ND, dem)
    warnings = in_valley(centre(6, 5), centre(6, 8), dem=dem, catchments=None, tile_size=tile_size).warnings
    assert [int(warning[0]) for warning in warnings if "reaches the edge of the DEM" in warning] == [count][:count]


def test_gauges_may_be_multipoints_with_z_in_another_crs():
    point = shapely.MultiPoint([(5.5, -4.5, 7)])
    gauges = geopandas.GeoSeries([point], crs=UTM).to_crs("EPSG:4326")
    assert routed(VALLEY, cells=9, outlets=gauges).catchments.area_km2.tolist() == [pytest.approx(54e-6)]


@pytest.mark.parametrize(
    ("geometries", "message"),
    [
        (["POINT (500 7)"], r"No point of OUTLETS '.*' lies on the DEM: number 1 at \(500, 7\). Check that"),
        ([None], "OUTLETS '.*' has no point"),
        (["POINT (1 -1)", "LINESTRING (1 -1, 2 -2)"], "Feature number 2 of OUTLETS '.*' is not a single point"),
        (["MULTIPOINT (1 -1, 2 -2)"], "Feature number 1 of OUTLETS '.*' is not a single point"),
    ],
)
def test_a_layer_that_gives_no_gauge_is_refused(geometries, message):
    with pytest.raises(TerraburnError, match=message):
        in_valley(*geometries)
    assert sorted(os.listdir()) == ["dem.tif", "gauges.gpkg"]
