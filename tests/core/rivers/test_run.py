import threading

import numpy as np
import pytest
import shapely
from osgeo import osr

from terraburn.core import Cancelled, TerraburnError, burn_rivers
from terraburn.core.rivers import run

from helpers import box, raster, read, reference, snapshot, vector
from networks import VOID, along_row, burned, hillside, tangle

ALL_OUTPUTS = {"change": "change.tif", "regions": "regions.gpkg", "profile": "profile.csv", "chart": "chart.html"}


@pytest.fixture
def job():
    """A function that burns wide rivers with water into an output."""
    random, shape = np.random.default_rng(1), (40, 50)
    dem = raster("dem.tif", hillside(random, shape), "f4", VOID)
    rivers = vector("rivers.gpkg", tangle(random, shape, 30))
    options = {"width": 2, "bank_width": 2, "method": "fit", "water": vector("water.gpkg", [box(1, 12, 20, 30)])}
    return lambda output, **more: burn_rivers(dem, rivers, output, **{"tile_size": 16} | options | more)


@pytest.mark.parametrize("options", [{}, {"width": 0, "bank_width": 0, "water": None}])
def test_an_overlay_has_the_same_cells(job, options):
    whole, overlay = job("out.tif", **options), job("out.vrt", **options)
    assert np.array_equal(read("out.vrt"), read("out.tif"))
    assert overlay.cut_m3 == whole.cut_m3 > 0


def test_a_cluster_gives_the_same_and_the_client_reads_no_cell(job, cluster, monkeypatch):
    local = job("local.tif")
    with monkeypatch.context() as patch:
        patch.setattr("terraburn.core.rasters.gdal_file.GdalRaster.read", lambda *_: pytest.fail("it was read"))
        remote = job("remote.tif", scheduler=cluster.address)
    assert np.array_equal(read("remote.tif"), read("local.tif"))
    assert remote.cut_m3 == local.cut_m3 > 0


def test_progress_rises_and_a_cancel_in_any_phase_keeps_the_earlier_outputs(job):
    reports = []
    job("out.tif", **ALL_OUTPUTS, progress=lambda *report: reports.append(report))
    fractions, phases = zip(*reports)
    assert list(fractions) == sorted(fractions)
    assert fractions[-1] == 1
    before = snapshot()
    for phase in set(phases):
        with pytest.raises(Cancelled):
            job("out.tif", depth=3, **ALL_OUTPUTS, progress=lambda _, now, phase=phase: now != phase)
        assert snapshot() == before


@pytest.mark.parametrize("step", ["deep_cuts_warning", "regions_table", "profile_table", "chart_facts", "chart_page"])
def test_a_run_can_be_cancelled_in_the_middle_of_a_step_that_goes_through_all_river_cells(job, step, monkeypatch):
    has_begun, may_end, has_ended = threading.Event(), threading.Event(), threading.Event()

    def stuck(*_):
        has_begun.set()
        may_end.wait(60)
        has_ended.set()

    monkeypatch.setattr(run, step, stuck)
    before = snapshot()
    with pytest.raises(Cancelled):
        job("out.tif", **ALL_OUTPUTS, progress=lambda *_: not has_begun.is_set())
    assert not has_ended.is_set()
    may_end.set()
    assert snapshot() == before


@pytest.mark.parametrize(
    ("lines", "keywords", "message"),
    [
        ([box(0, 0, 2, 1)], {}, "RIVERS must be lines.* is a polygon. Give the centre lines as RIVERS"),
        ([shapely.Point(1, -0.5)], {}, "has only points"),
        (None, {"min_slope": -0.01}, "MIN_SLOPE .* cannot be negative. For rivers that fall, give 0.01"),
        (None, {"min_slope": 1e308}, "0.001 is a metre per kilometre"),
        (None, {"side_slope": 2}, "SIDE_SLOPE needs BANK_WIDTH"),
        (None, {"side_slope": -2, "bank_width": 3}, "SIDE_SLOPE is -2, but must be more than 0"),
        (None, {"min_slope": 0.001, "dtype": "i2"}, "fall of 0.001 .* steps of 1. Set DATA_TYPE to float32"),
        (None, {"depth": 9, "dtype": "i1", "min_slope": 200}, "does not fit the type int8"),
        (None, {"depth": -1}, "DEPTH"),
        (None, {"max_cut": -1}, "MAX_CUT"),
        (None, {"width": "wide"}, "has no field 'wide'"),
        (None, {"direction": "up"}, "DIRECTION"),
        (None, {"chart": "rivers.gpkg"}, "CHART"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(lines, keywords, message):
    with pytest.raises(TerraburnError, match=message):
        burned([9, 8, 7], lines or [along_row(0, 2)], **keywords)
    assert sorted(snapshot()) == ["dem.tif", "rivers.gpkg"]


def test_an_integer_dem_takes_a_slope_as_float32_and_keeps_a_fractional_depth():
    cells, _ = burned([9, 9, 9], [along_row(0, 2)], "i2", min_slope=0.25, data_type="float32")
    assert cells.tolist() == [[9, 8.75, 8.5]]
    assert burned([9, 9, 9], [along_row(0, 2)], "i2", depth=0.25)[0].tolist() == [[8.75] * 3]
    assert "is rounded" in burned([9, 9, 9], [along_row(0, 2)], "i2", depth=0.3, data_type="same")[1].warnings[0]


@pytest.mark.parametrize(
    ("dem", "lines", "warning"),
    [
        ([9, 12, 7], [], "has no features"),
        ([9, 12, 7], [None], "have no line"),
        ([9, 12, 7], [along_row(0, 2, row=500)], "lie outside the DEM"),
        ([VOID] * 3, [along_row(0, 2)], "has no value under"),
    ],
)
@pytest.mark.parametrize("keywords", [{}, {"method": "fit", "width": 3, "min_slope": 0.1, "depth": 1}])
def test_with_nothing_to_burn_all_outputs_are_made_with_a_warning(dem, lines, warning, keywords):
    water = vector("water.gpkg", [box(0, 0, 2, 1)]) if keywords else None
    cells, summary = burned(dem, lines, water=water, **ALL_OUTPUTS, **keywords)
    assert (cells.tolist(), len(summary.regions)) == ([dem], len(lines))
    assert warning in summary.warnings[0]


def test_lines_in_another_crs_give_the_same_cells():
    random, shape = np.random.default_rng(2), (30, 40)
    dem = raster("dem.tif", hillside(random, shape), "f4", VOID, (500_000, 30, 0, 4e6, 0, -30))
    lines = [shapely.transform(one, lambda xy: xy * 30 + (500_000, 4e6)) for one in tangle(random, shape, 40)]
    lines[::2] = shapely.reverse(lines[::2])
    to_degrees = osr.CoordinateTransformation(reference("EPSG:32617"), reference("EPSG:4326"))
    in_degrees = [shapely.transform(one, lambda xy: np.array(to_degrees.TransformPoints(xy))[:, :2]) for one in lines]
    here = burn_rivers(dem, vector("utm.gpkg", lines), "utm.tif")
    there = burn_rivers(dem, vector("degrees.gpkg", in_degrees, "EPSG:4326"), "degrees.tif")
    assert np.array_equal(read("degrees.tif"), read("utm.tif"))
    assert there.reversed_lines == here.reversed_lines > 0


@pytest.mark.parametrize("wkt", ["LINESTRING (135 45, 225 45)", "LINESTRING (-135 45, -225 45)"])
def test_a_river_crosses_the_antimeridian(wkt):
    dem = np.full((18, 36), 50.0)
    dem[4, [31, 32, 33, 34, 35, 0, 1, 2, 3, 4]] = [20, 19, 12, 17, 16, 15, 14, 13, 11, 10]
    path = raster("dem.tif", dem, "f8", VOID, (-180, 10, 0, 90, 0, -10), "EPSG:4326")
    burn_rivers(path, vector("rivers.gpkg", [wkt], "EPSG:4326"), "out.tif")
    dem[4, [34, 35, 0, 1, 2]] = 12
    assert np.array_equal(read("out.tif"), dem)
