import os
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal

from terraburn.core import Cancelled, TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.geo.grid import Window
from terraburn.core.rasters import pattern
from terraburn.core.rasters.opening import open_raster
from terraburn.core.rasters.source import read_values

from helpers import SMALL_TILES, box, each_value_once, raster, read, sweep, vector


def piece(path, cells, top, left, dtype="i2", **keywords):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return raster(path, cells, dtype, **{"transform": (left, 1, 0, -top, 0, -1), **keywords})


def values(given):
    source = open_raster(given)
    return read_values(source, source.grid.window)


def are_dates(extents):
    def hidden_share(one):
        within = [other for other in extents if other is not one and (one & other).area > 0.75 * other.area]
        return sum((one & other).area for other in within) / one.area

    return max(map(hidden_share, extents)) > 0.75


@pytest.mark.parametrize("seed", [0, *map(sweep, range(1, 6)), 6, 7])
def test_overlaps_and_gaps_are_as_in_gdals_mosaic(seed):
    random = np.random.default_rng(seed)
    paths, covered = [], []
    for number in range(3 * seed + 1):
        shape, corner = random.integers(1, 7, 2), random.integers(-6, 6, 2)
        extent = shapely.box(*corner, *corner + shape)
        if not are_dates([*covered, extent]):
            covered.append(extent)
            paths.append(piece(f"p_{number:02}.tif", random.integers(0, 4, shape), *corner, nodata=0))
    with gdal.ExceptionMgr():
        expected = gdal.BuildVRT("", paths)
        np.testing.assert_array_equal(np.nan_to_num(values("p_*.tif")), expected.ReadAsArray())
        assert open_raster("p_*.tif").grid.transform == expected.GetGeoTransform()


@each_value_once
@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif"])
@pytest.mark.parametrize("kind", [{"nodata": -1}, {}, {"dtype": "f4"}, {"scale": (2, 0), "nodata": -1}])
@pytest.mark.parametrize("tile_size", [1, None])
def test_gaps_stay_missing_in_a_burn(output, kind, tile_size):
    piece("dem_a.tif", [[5, 0]], 0, 0, **kind)
    piece("dem_b.tif", [[7, 4]], 1, 1, **kind)
    piece("mask_a.tif", [[1], [1]], 0, 0, "u1")
    piece("mask_b.tif", [[1, 1]], 1, 1, "u1")
    burn("dem_*.tif", "mask_*.tif", output, tile_size=tile_size)
    scale, _ = kind.get("scale", (1, 0))
    np.testing.assert_array_equal(values(output) / scale, [[4, 0, np.nan], [np.nan, 4, 4]])


@pytest.mark.parametrize("later", [{}, {"left": 1}, {"top": -1, "left": -1}, {"dtype": "f4"}])
def test_dates_of_one_area_are_no_mosaic(later):
    piece("rain_0.tif", np.ones((10, 10)), 0, 20)
    piece("rain_1.tif", np.ones((10, 10)), 0, 10)
    piece("rain_2.tif", np.ones((10, 10)), 10, 20)
    shift = {"top": 0, "left": 0, **later}
    piece("rain_3.tif", np.ones((10, 10)), **shift | {"left": 20 + shift["left"]})
    with pytest.raises(TerraburnError, match=r"rain_0\.tif' and '.*rain_3\.tif' cover the same area.*as a list"):
        zonal_statistics("rain_*.tif", "rain_0.tif")


@pytest.mark.parametrize("whole", ["rain_1.tif", "rain_3.tif"])
def test_a_date_that_comes_in_tiles_hides_no_other(whole):
    piece(whole, np.ones((10, 10)), 0, 0)
    piece("rain_2_west.tif", np.ones((10, 5)), 0, 0)
    piece("rain_2_east.tif", np.ones((10, 5)), 0, 5)
    with pytest.raises(TerraburnError, match="cover the same area"):
        open_raster("rain_*.tif")


@pytest.mark.parametrize("overlap", [1, 10, 50])
def test_tiles_may_overlap_and_a_small_file_may_lie_on_a_large_one(overlap):
    step = 110 - overlap
    for row, column in np.ndindex(2, 2):
        piece(f"tile_{row}{column}.tif", np.ones((110, 110)), row * step, column * step)
    piece("tile_survey.tif", np.full((20, 20), 2), 5, 5)
    assert values("tile_*.tif").sum() == (110 + step) ** 2 + 400


def test_a_mosaic_without_gaps_needs_no_mask():
    piece("a.tif", [[1], [2]], 0, 0)
    piece("b.tif", [[3]], 0, 1)
    assert open_raster("*.tif").bands[0].is_masked
    piece("c.tif", [[4]], 1, 1)
    assert not open_raster("*.tif").bands[0].is_masked


def test_a_masked_cell_shows_the_file_below():
    piece("a.tif", [[1, 2]], 0, 0)
    piece("b.tif", [[3, 4, 5]], 0, 0, valid=[[1, 0, 0]])
    np.testing.assert_array_equal(values("*.tif"), [[3, 2, np.nan]])


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_zonal_statistics_of_several_bands(tile_size):
    piece("v_1.tif", [[[1, 2]], [[10, 20]]], 0, 0)
    piece("v_2.tif", [[[3, 4]], [[30, 40]]], 0, 3)
    table = zonal_statistics(Path("v_*.tif"), raster("g.tif", [[1, 1, 1, 1, 2]], "u1"), tile_size=tile_size)
    assert [table[name].tolist() for name in ("cells", "v_b1_sum", "v_b2_sum")] == [[4, 1], [6, 4], [60, 40]]


def test_wide_gaps_are_known_without_reading():
    piece("v_1.tif", [[1]], 0, 0)
    piece("v_2.tif", [[2]], 900_000, 900_000)
    assert open_raster("v_*.tif").is_empty(Window(1, 0, 800_000, 900_001))
    assert zonal_statistics("v_*.tif", "v_*.tif", measure="map")["v_sum"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"crs": "EPSG:32618"}, "its CRS is EPSG:32618, not EPSG:32617"),
        ({"crs": None}, "its CRS is none"),
        ({"dtype": "f4"}, "its data type is float32, not int16"),
        ({"cells": [[[1]], [[2]]]}, "its number of bands is 2, not 1"),
        ({"scale": (2, 0)}, "its scale is 2"),
        ({"scale": (1, 5)}, "its offset is 5"),
        ({"nodata": 0}, "its nodata value is 0, not none"),
        ({"left": 1.5}, "it is shifted by 0.5"),
        ({"transform": (2, 2, 0, 0, 0, -2)}, "its cells are 2 x 2"),
        ({"transform": (2, 1, 0, -1, 0, 1)}, "its rows or columns run the other way"),
    ],
)
def test_a_file_that_does_not_fit_is_named(odd, message):
    piece("a.tif", [[1]], 0, 0)
    piece("b.tif", **{"cells": [[2]], "top": 0, "left": 1, **odd})
    with pytest.raises(TerraburnError, match=f"b.tif' does not fit '.*a.tif': {message}"):
        open_raster("*.tif", band=1)


def test_side_files_are_left_out_but_a_damaged_raster_is_not():
    with gdal.ExceptionMgr():
        with gdal.Open(piece("dem_a.tif", np.ones((2, 2)), 0, 0)) as dataset:
            dataset.BuildOverviews(overviewlist=[2])
            dataset.GetRasterBand(1).ComputeStatistics(False)
        gdal.Translate("dem_b.bil", piece("other.tif", [[2], [3]], 0, 2), format="ENVI").Close()
    os.mkdir("dem_old")
    assert values("dem_*").tolist() == [[1, 1, 2], [1, 1, 3]]
    Path("dem_c.tif").write_bytes(b"")
    with pytest.raises(TerraburnError, match=r"dem_c\.tif.*narrow the pattern"):
        open_raster("dem_*")


def test_nothing_matches():
    with pytest.raises(TerraburnError, match=r"No raster matches 'dem_\*.tif'"):
        open_raster("dem_*.tif")


def test_a_file_with_a_star_in_its_name_is_only_itself():
    piece("a*.tif", [[1]], 0, 0)
    piece("ab.tif", [[2]], 0, 1)
    assert values("a*.tif").tolist() == [[1]]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("srtm [v3]/n1/*.tif", "n1"),
        ("srtm [v3]/*/*.tif", "srtm [v3]"),
        ("**/dem_*.tif", "dem"),
        ("*/*/dem_*_x.*", "dem_x"),
        ("*/*/*_x.tif|option:NUM_THREADS=1", "x"),
    ],
)
def test_names(pattern, name):
    piece("srtm [v3]/n1/dem_1_x.tif", [[1]], 0, 0)
    assert open_raster(pattern).name == name


def test_a_variable_of_several_files():
    for left in (0, 2):
        with gdal.ExceptionMgr():
            gdal.Translate(f"era_{left}.nc", piece("t.tif", np.full((2, 2), left), 0, left)).Close()
    assert values('NETCDF:"era_*.nc":Band1').tolist() == [[0, 0, 2, 2]] * 2
    assert open_raster('NETCDF:"era_*.nc":Band1').name == "Band1"


def test_members_are_neither_overwritten_nor_changed_unnoticed():
    piece("dem_a.tif", [[1]], 0, 0)
    piece("dem_b.tif", [[2]], 0, 1)
    features = vector("f.gpkg", [box(0, 0, 2, 1)])
    with pytest.raises(TerraburnError, match="would overwrite"):
        burn_features("dem_*.tif", features, "dem_b.tif")
    with pytest.raises(TerraburnError, match=r"dem_b\.tif' was changed"):
        burn_features("dem_*.tif", features, "out.tif", progress=lambda *_: os.utime("dem_b.tif"))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="Counts open files as Linux lists them.")
def test_many_files_are_not_kept_open():
    for number in range(100):
        piece(f"{number}.tif", [[number]], *divmod(number, 10))
    before = len(os.listdir("/proc/self/fd"))
    source = open_raster("*.tif")
    assert read_values(source, source.grid.window).ravel().tolist() == list(range(100))
    assert len(os.listdir("/proc/self/fd")) <= before + 2


def test_on_a_cluster(cluster):
    piece("dem_a.tif", [[1]], 0, 0)
    piece("dem_b.tif", [[2]], 0, 1)
    features = vector("f.gpkg", [box(0, 0, 2, 1)])
    burn_features("dem_*.tif", features, "out.tif", statistic="max", tile_size=1, scheduler=cluster.client)
    assert read("out.tif").tolist() == [[2, 2]]
    assert zonal_statistics("dem_*.tif", zones=features, scheduler=cluster.client)["dem_sum"].tolist() == [3]


def test_opening_reports_progress_and_can_be_cancelled_at_any_file(monkeypatch):
    for left in range(40):
        piece(f"dem_{left}.tif", [[1]], 0, left)
    opened, fractions, open_file = [], [], pattern.open_file
    monkeypatch.setattr(pattern, "open_file", lambda *given: opened.append(given) or open_file(*given))

    def progress(fraction, _):
        fractions.append(fraction)
        return len(opened) < 30

    with pytest.raises(Cancelled):
        zonal_statistics(groupers="dem_*.tif", progress=progress)
    assert len(opened) == 30
    assert len(set(fractions)) > 10 and fractions == sorted(fractions)
