import pytest

from terraburn.core import TerraburnError, burn, burn_features

from helpers import box, info, raster, read, snapshot, vector


def warnings_of(dtype="f4", scale=None, **keywords):
    dem = raster("dem.tif", [50, 40], dtype, -1, scale=scale)
    return " ".join(burn(dem, raster("mask.tif", [1, 2], "u1"), "out.tif", **keywords).warnings)


@pytest.mark.parametrize(
    ("keywords", "start"),
    [
        ({"burn_values": 2}, "BURN_VALUES sets no level"),
        ({"percentile": 90}, "PERCENTILE does nothing"),
        ({"method": "constant", "burn_values": 2, "offset": 1}, "OFFSET does nothing"),
    ],
)
def test_an_unused_number_is_warned_of(keywords, start):
    assert warnings_of(**keywords).startswith(start)


def test_used_numbers_are_not():
    assert not warnings_of(statistic="percentile", percentile=90, offset=0.5)
    assert not warnings_of(method="relative", burn_values=0.5, offset=0.0)
    assert not warnings_of(method="constant", burn_values=1, offset="0.00")
    assert not warnings_of("i2", (0.1, 0), method="relative", burn_values=0.3)


@pytest.mark.parametrize(("dtype", "wide"), [("u1", "f4"), ("i2", "f4"), ("i4", "f8")])
def test_a_depth_that_an_integer_dem_would_round_makes_the_output_float(dtype, wide):
    dem, mask = raster("dem.tif", [5, 4, 9], dtype, 9), raster("mask.tif", [1, 2, 2], "u1")
    summary = burn(dem, mask, "out.vrt", method="relative", burn_values="1:2,2:0.5")
    assert (read("out.vrt").tolist(), read("out.vrt").dtype, summary.warnings) == ([[3, 3.5, 9]], wide, [])
    burn_features(dem, vector("f.gpkg", [box(0, 0, 1, 1)], depth=[0.25]), "out.tif", offset="depth")
    assert (read("out.tif").tolist(), info("out.tif")["bands"][0]["noDataValue"]) == ([[4.75, 4, 9]], 9)
    burn(dem, mask, "out.tif", method="relative", burn_values=2)
    assert read("out.tif").dtype == dtype


def test_a_depth_that_the_chosen_type_rounds_is_warned_of():
    assert "is rounded" in warnings_of("i2", method="relative", burn_values="1:2,2:0.5", data_type="same")
    features = vector("f.gpkg", [box(0, 0, 1, 1)], depth=[0.3])
    assert "is rounded" in burn_features("dem.tif", features, "out.tif", offset="depth", data_type="same").warnings[0]


def test_outputs_that_would_share_a_prj_file_are_refused():
    dem = raster("dem.tif", [5, 4], "f4", -1)
    with pytest.raises(TerraburnError, match=r"share one \.prj"):
        burn(dem, dem, "result.asc", regions="result.shp")
    assert burn(dem, dem, "result.tif", regions="result.shp").region_count == 2


def test_objects_in_place_of_paths_are_refused():
    dem = raster("dem.tif", [5, 4], "f4", -1)
    for function, *arguments in [(burn, object(), dem, "a.tif"), (burn, dem, dem, None), (burn_features, dem, [], "a")]:
        with pytest.raises(TerraburnError, match="Give the path"):
            function(*arguments)


def test_a_switch_given_as_text():
    dem, mask = raster("dem.tif", [5, -1], "f4", -1), raster("mask.tif", [1, 1], "u1")
    assert [burn(dem, mask, "out.tif", fill_voids=text).burned_cells for text in ("False", "true")] == [1, 2]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "flatten"}, "METHOD cannot be 'flatten'. Choose from: statistic"),
        ({"percentile": 101}, "PERCENTILE is 101, but must be from 0 to 100"),
        ({"connectivity": 6}, "CONNECTIVITY"),
        ({"band": 2}, "band of 'dem' is 2"),
        ({"offset": float("nan")}, "OFFSET"),
        ({"threads": 0}, "THREADS"),
        ({"regions": "out.what"}, "REGIONS: GDAL cannot write"),
    ],
)
def test_bad_parameters_are_named_before_any_work(keywords, message):
    files = raster("dem.tif", [1.0], nodata=-9999), raster("mask.tif", [1]), "out.tif"
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        burn(*files, progress=lambda *_: pytest.fail("work began"), **keywords)
    assert snapshot() == before
