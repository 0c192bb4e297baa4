import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, zonal_statistics
from terraburn.core.rasters import file_changes

from helpers import box, raster, read, sweep, vector


def test_only_changed_tiles_are_written_and_the_folder_can_move():
    os.mkdir("project")
    dem = raster("project/dem.tif", np.ones((8, 8)))
    burn(dem, raster("mask.tif", np.eye(8)), "project/out.vrt", offset=1, tile_size=2)
    burn(dem, raster("mask.tif", np.eye(8, k=6)), "project/out.vrt", offset=1, tile_size=2)
    shutil.move("project", "moved")
    assert os.listdir("moved/out.vrt.tiles") == ["0_6.tile"]
    assert (read("moved/out.vrt") == 1 - np.eye(8, k=6)).all()


def test_an_overlay_can_be_burned_again():
    burn(raster("dem.tif", [5, 5, 5]), raster("a.tif", [1, 1, 0]), "first.vrt", offset=1, tile_size=1)
    burn("first.vrt", raster("b.tif", [0, 1, 0]), "second.vrt", offset=1, tile_size=1)
    assert read("second.vrt").tolist() == [[4, 3, 5]]


def test_a_dem_in_memory_is_not_referred_to():
    raster("/vsimem/dem.tif", [5, 5])
    burn("/vsimem/dem.tif", raster("mask.tif", [1, 0]), "out.vrt", offset=1, tile_size=1)
    gdal.Unlink("/vsimem/dem.tif")
    assert read("out.vrt").tolist() == [[4, 5]]


def test_a_format_with_statistics_saves_none_beside_an_unchanged_dem():
    dem = raster("dem.tif", [[1, 2], [3, 4]], "f4", nodata=-1)
    burn(dem, raster("mask.tif", [[0, 0], [0, 0]], "u1"), "out.rst")
    assert read("out.rst").tolist() == [[1, 2], [3, 4]]
    assert [name for name in os.listdir() if name.startswith("dem")] == ["dem.tif"]


def overlay(dem, output):
    for path in (dem, output):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    burn(raster(dem, [5, 5]), raster("mask.tif", [1, 0]), output, offset=1, tile_size=1)


@pytest.mark.parametrize(
    ("dem", "output"),
    [
        ("dem.tif", "out/o.vrt"),
        ("dem.tif", "out/run/o.vrt"),
        ("data/dem.tif", "o.vrt"),
        ("data/raw/dem.tif", "out/o.vrt"),
    ],
)
def test_a_project_moves_as_a_whole(dem, output):
    overlay(f"A/{dem}", f"A/{output}")
    shutil.move("A", "B")
    assert read(f"B/{output}").tolist() == [[4, 5]]


def test_a_subdataset_moves_with_its_project():
    os.makedirs("A/out")
    gdal.Translate("A/dem.nc", raster("dem.tif", [[5, 5], [5, 5]], "f4"))
    burn('NETCDF:"A/dem.nc":Band1', raster("mask.tif", [1]), "A/out/o.vrt", offset=1, tile_size=1)
    shutil.move("A", "B")
    burn("B/out/o.vrt", "mask.tif", "again.tif", offset=1)
    assert read("again.tif").tolist() == [[3, 5], [5, 5]]


@pytest.mark.parametrize("dem", ["archive/dem.tif", "home/dem.tif"])
def test_an_overlay_moves_away_from_an_unrelated_dem(dem, monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    overlay(dem, "home/out/o.vrt")
    shutil.move("home/out", "moved")
    assert read("moved/o.vrt").tolist() == [[4, 5]]


def test_an_overlay_in_a_linked_folder():
    os.mkdir("A")
    os.mkdir("elsewhere")
    os.symlink("../elsewhere", "A/out")
    overlay("A/dem.tif", "A/out/o.vrt")
    assert read("A/out/o.vrt").tolist() == read("elsewhere/o.vrt").tolist() == [[4, 5]]


@pytest.mark.parametrize(("count", "is_masked"), [(4, False), (4, True), sweep(40, False), sweep(40, True)])
def test_overlays_each_on_the_last(count, is_masked):
    random = np.random.default_rng(0)
    os.mkdir("A")
    expected = np.full((6, 6), 100.0)
    valid = random.random((6, 6)) > 0.2 if is_masked else np.ones((6, 6), bool)
    last = raster("A/dem.tif", expected, "i2", valid=valid if is_masked else None)
    for number in range(count):
        mask = random.random((6, 6)) > 0.85
        keywords = {"method": "relative", "burn_values": 1, "data_type": "same" if number < count / 4 else "float32"}
        last = burn(last, raster("mask.tif", mask, "u1"), f"A/{number}.vrt", tile_size=3, threads=8, **keywords).output
        expected -= mask & valid
    shutil.move("A", "B")
    shutil.rmtree("B/0.vrt.tiles")
    with gdal.Open(f"B/{count - 1}.vrt") as dataset:
        assert (dataset.ReadAsArray() == expected).all()
        assert (dataset.GetRasterBand(1).GetMaskBand().ReadAsArray() == valid * 255).all()


def test_an_overlay_that_was_edited_is_not_folded_away():
    mask = raster("mask.tif", [1, 0])
    last = burn(raster("dem.tif", [50, 50], "f4"), mask, "first.vrt", offset=1, tile_size=1).output
    text = Path(last).read_text().replace("SimpleSource", "ComplexSource")
    Path(last).write_text(text.replace("</SourceBand>", "</SourceBand><ScaleRatio>2</ScaleRatio>"))
    for number in range(8):
        last = burn(last, mask, f"{number}.vrt", offset=1, tile_size=1).output
    assert read(last).tolist() == [[90, 100]]


def test_an_overlay_that_lies_on_itself():
    overlay("A/dem.tif", "A/o.vrt")
    Path("A/o.vrt").write_text(Path("A/o.vrt").read_text().replace("dem.tif", "../A/o.vrt"))
    with pytest.raises(TerraburnError, match=r"o\.vrt"):
        burn("A/o.vrt", raster("mask.tif", [0, 0]), "out.vrt")


@pytest.mark.parametrize("dem", ["dem.tif", "dem_*.tif"])
def test_an_overlay_stays_whole_if_the_one_below_it_is_burned_again_or_deleted(dem):
    for name in ("dem.tif", "dem_1.tif"):
        raster(name, [10] * 6, "f4")
    ditch, ponds = raster("ditch.tif", [1] * 6, "u1"), raster("ponds.tif", [1, 0, 0, 0, 0, 0], "u1")
    burn(dem, ditch, "a.vrt", method="relative", burn_values=1, tile_size=2)
    burn("a.vrt", ponds, "b.vrt", method="relative", burn_values=3, tile_size=2)
    burn(dem, ditch, "a.vrt", method="relative", burn_values=2, tile_size=2)
    assert read("b.vrt").tolist() == [[6, 9, 9, 9, 9, 9]]
    os.remove("a.vrt")
    shutil.rmtree("a.vrt.tiles")
    assert zonal_statistics("b.vrt", ditch)["b_sum"].tolist() == [51]


def change_a_cell(path):
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).WriteArray(np.array([[7]]), 50, 37)


@pytest.fixture
def project(size, monkeypatch):
    """An overlay on a VRT of one file, of which the checksum takes all or only the two ends."""
    if size == "large":
        monkeypatch.setattr(file_changes, "SAMPLE_BYTES", 1)
    os.mkdir("A")
    gdal.BuildVRT("A/mosaic.vrt", [raster("A/dem.tif", np.full((100, 100), 5), "f4")])
    os.utime("A/dem.tif", (1e9, 1e9))
    burn("A/mosaic.vrt", raster("mask.tif", [1], "u1"), "A/o.vrt", offset=1, tile_size=16)


CHANGED = [
    ("small", "in place", "burn"),
    ("large", "in place", "zonal"),
    ("small", "burned again", "dataset"),
    ("large", "burned again", "burn"),
    ("small", "other layout", "through a VRT"),
]


@pytest.mark.parametrize(
    ("size", "change", "reader"),
    [
        case if case in CHANGED else sweep(*case)
        for case in product(
            ["small", "large"],
            ["in place", "burned again", "other layout"],
            ["burn", "zonal", "dataset", "through a VRT"],
        )
    ],
)
def test_an_overlay_whose_dem_has_changed_is_refused(change, reader, project):
    gdal.BuildVRT("outer.vrt", ["A/o.vrt"])
    if change == "in place":
        change_a_cell("A/dem.tif")
    elif change == "burned again":
        burn(raster("other.tif", np.full((100, 100), 5), "f4"), "mask.tif", "A/dem.tif", offset=2)
    else:
        Path("A/mosaic.vrt").write_text(
            Path("A/mosaic.vrt").read_text().replace('<SrcRect xOff="0"', '<SrcRect xOff="9"')
        )
    given = {"dataset": gdal.Open("A/o.vrt"), "through a VRT": "outer.vrt"}.get(reader, "A/o.vrt")
    with pytest.raises(TerraburnError, match=r"o\.vrt' lies on '.*mosaic\.vrt', which has been changed.*Burn it again"):
        burn(given, "mask.tif", "out.tif") if reader == "burn" else zonal_statistics(given, "mask.tif")


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2], ids=["new times", "own times"])
def test_an_overlay_may_be_copied_and_get_statistics_and_pyramids(copy, project):
    os.makedirs("B/o.vrt.tiles")
    for file in Path("A").rglob("*.*"):
        if file.is_file():
            copy(file, "B" / file.relative_to("A"))
    for folder in "AB":
        for name in ("dem.tif", "mosaic.vrt", "o.vrt"):
            with gdal.Open(f"{folder}/{name}") as dataset:
                dataset.GetRasterBand(1).ComputeStatistics(False)
                dataset.BuildOverviews("NEAREST", [2])
        assert zonal_statistics(f"{folder}/o.vrt", "mask.tif")["o_sum"].tolist() == [4]
        change_a_cell(f"{folder}/dem.tif") if folder == "A" else raster("B/dem.tif", np.full((100, 100), 6), "f4")
        with pytest.raises(TerraburnError, match="has been changed"):
            zonal_statistics(f"{folder}/o.vrt", "mask.tif")


def test_an_overlay_on_a_geopackage_outlives_a_new_layer_in_that():
    gdal.Translate("all.gpkg", raster("dem.tif", [[5, 5]], "f4"))
    burn("all.gpkg", raster("mask.tif", [1, 0], "u1"), "o.vrt", offset=1, tile_size=1)
    vector("all.gpkg", [box(0, 0, 1, 1)])
    assert zonal_statistics("o.vrt", "mask.tif")["o_sum"].tolist() == [5, 4]
