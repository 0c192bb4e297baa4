"""The side files of an earlier output go with it, and those of other datasets stay."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import Cancelled, TerraburnError, burn, zonal_statistics

from helpers import UTM, box, info, raster, read, reference, rows, snapshot, sweep, vector

WORLD = "1\n0\n0\n-1\n100.5\n99.5\n"


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", np.random.default_rng(0).random((64, 64)), "f4", nodata=-1)
    raster("mask.tif", np.eye(64), "u1")
    vector("lakes.gpkg", [box(2, 2, 40, 40)])
    os.mkdir("out")


def burn_to(name, **options):
    return burn("dem.tif", "mask.tif", f"out/{name}", **options)


def left():
    return sorted(os.listdir("out"))


def add_erdas_pyramids(name, option="USE_RRD"):
    with gdal.config_option(option, "YES"), gdal.Open(f"out/{name}", int(name.endswith(".img"))) as dataset:
        dataset.BuildOverviews("NEAREST", [2])


def add_registration(raster_name):
    Path("out/o.tab").write_text(
        f'!table\n!version 300\n\nDefinition Table\n  File "{raster_name}"\n  Type "RASTER"\n'
        '  (0,0) (0,0) Label "1",\n  (9,0) (9,0) Label "2",\n  (0,-9) (0,9) Label "3"\n'
        '  CoordSys NonEarth Units "m"\n'
    )


def add_png():
    with gdal.config_option("GDAL_PAM_ENABLED", "NO"):
        gdal.Translate("out/o.png", "mask.tif", options="-co WORLDFILE=YES").Close()


def add_shapes(name="o.shp", crs=UTM):
    gdal.VectorTranslate(f"out/{name}", "lakes.gpkg", options=["-a_srs", crs]).Close()


@pytest.mark.parametrize("name", ["o.tif", "o.cog.tif", "O.TIF", "o[1].tif", "o.vrt", "o.asc", "o.img", "o.bil"])
def test_erdas_pyramids_go(name):
    burn_to(name)
    alone = left()
    add_erdas_pyramids(name, "HFA_USE_RRD" if name == "o.img" else "USE_RRD")
    assert {Path(file).suffix.lower() for file in left()} & {".aux", ".rrd"}
    assert not burn_to(name, offset=5).warnings
    assert left() == alone
    assert "overviews" not in info(f"out/{name}")["bands"][0]


def test_pyramids_in_two_files_go_although_another_dataset_would_take_them():
    burn_to("o.tif")
    add_png()
    with gdal.config_option("HFA_USE_RRD", "YES"):
        add_erdas_pyramids("o.tif")
    assert left() == ["o.aux", "o.png", "o.rrd", "o.tif", "o.wld"]
    burn_to("o.tif")
    assert left() == ["o.png", "o.tif", "o.wld"]


@pytest.mark.parametrize("earlier", ["deleted", "damaged"])
def test_what_names_the_output_goes_even_if_gdal_cannot_open_that(earlier):
    burn_to("o.tif")
    add_erdas_pyramids("o.tif")
    Path("out/o.tfw").write_text(WORLD)
    Path("out/o.tif").unlink()
    if earlier == "damaged":
        Path("out/o.tif").write_text("II")
    burn_to("o.tif")
    assert left() == ["o.tif"]


@pytest.mark.parametrize("spell", [str, str.upper, lambda name: "o" + name[1:].upper()])
def test_side_files_of_every_spelling_go(spell):
    burn_to("o.tif")
    Path("out/o.qml").write_text("<qgis/>")
    for name in ("o.tfw", "o.tifw", "o.wld", "o.tfwx"):
        Path("out", spell(name)).write_text(WORLD)
    Path("out", spell("o.prj")).write_text(reference(UTM).ExportToWkt())
    for name in ("o.tif.ovr", "o.tif.msk", "o.tif.msk.ovr"):
        shutil.copy("mask.tif", Path("out", spell(name)))
    Path("out", spell("o.tif.aux.xml")).write_text("<PAMDataset/>")
    add_registration("o.tif")
    os.rename("out/o.tab", Path("out", spell("o.tab")))
    burn_to("o.tif")
    assert left() == ["o.qml", "o.tif"]


def test_what_only_gdal_knows_to_be_a_side_file_goes():
    burn_to("o.bil", creation_options="FORMAT=EHdr")
    alone = left()
    Path("out/o.clr").write_text("1 255 0 0\n")
    burn_to("o.bil", creation_options="FORMAT=EHdr")
    assert left() == alone


@pytest.mark.parametrize("driver", ["ENVI", "EHdr"])
def test_a_style_or_a_report_beside_a_header_does_not_own_that(driver):
    for name in ("o.qml", "o.txt"):
        Path("out", name).write_text("words " * 10_000)
    for data_type in ("float32", "same"):
        dem = raster("whole.tif", np.ones((64, 64)), "i2")
        options = {"offset": 1, "data_type": data_type, "creation_options": f"FORMAT={driver}"}
        assert not burn(dem, "mask.tif", "out/o.bil", regions="out/o.csv", **options).warnings
    assert read("out/o.bil").dtype == np.int16
    assert {"o.qml", "o.txt", "o.csv"} < set(left())


def test_a_tables_own_side_files_go():
    zonal_statistics("dem.tif", zones="lakes.gpkg", keep_geometry=True, output="out/o.shp")
    alone = left()
    for name in ("o.qix", "o.SBN", "o.qpj"):
        Path("out", name).write_text("old")
    zonal_statistics("dem.tif", zones="lakes.gpkg", keep_geometry=True, output="out/o.shp")
    assert left() == alone


def test_a_map_that_was_named_by_its_dbf_is_replaced():
    for mask in (np.eye(64), np.ones((64, 64)) + np.arange(64) // 32):
        burn("dem.tif", raster("mask.tif", mask, "u1"), "new.tif", regions="out/o.dbf")
    assert len(rows("out/o.shp")) == 2


OTHERS = {
    "shapefile": add_shapes,
    "MapInfo layer": lambda: add_shapes("o.tab"),
    "picture with a world file": add_png,
    "registered picture": lambda: (add_png(), add_registration("o.png")),
    "grid": lambda: gdal.Translate("out/o.asc", "dem.tif").Close(),
    "longer ending": lambda: gdal.Translate("out/o.tiff", "dem.tif", options="-co TFW=YES").Close(),
    "longer stem": lambda: gdal.Translate("out/o.2.tif", "dem.tif", options="-co TFW=YES").Close(),
    "upper case": lambda: (shutil.copy("dem.tif", "out/O.TIF"), shutil.copy("mask.tif", "out/O.TIF.ovr")),
    "point cloud": lambda: [Path("out", name).write_text("unknown") for name in ("o.laz", "o.prj")],
    "paper": lambda: [Path("out", name).write_text("\\relax") for name in ("o.tex", "o.aux")],
    "table of text": lambda: Path("out/o.tab").write_text("a\tb\n1\t2\n"),
}


@pytest.mark.parametrize(
    ("other", "output"),
    [(other, "o.tif") for other in OTHERS]
    + [(other, "o.vrt") if other == "shapefile" else sweep(other, "o.vrt") for other in OTHERS],
)
def test_another_dataset_with_the_same_stem_keeps_its_files(other, output):
    OTHERS[other]()
    theirs = snapshot("out")
    for _ in range(2):
        burn_to(output)
        assert theirs.items() <= snapshot("out").items()


def test_the_pyramids_of_another_raster_stay_and_the_user_is_told_that_gdal_shows_them():
    gdal.Translate("out/o.asc", "dem.tif").Close()
    add_erdas_pyramids("o.asc")
    theirs = snapshot("out")
    for _ in range(2):
        (warning,) = burn_to("o.tif").warnings
        assert "GDAL reads 'o.aux' as a part of" in warning
        assert theirs.items() <= snapshot("out").items()


def test_an_input_keeps_its_files():
    add_png()
    theirs = snapshot("out")
    raster("beside.tif", read("dem.tif"), crs=None)
    for _ in range(2):
        burn("beside.tif", "out/o.png", "out/o.tif")
        assert theirs.items() <= snapshot("out").items()


def test_an_input_that_is_named_like_a_side_file_stays():
    burn_to("o.tif")
    shutil.copy("dem.tif", "out/o.aux")
    burn("out/o.aux", "mask.tif", "out/o.tif")
    assert left() == ["o.aux", "o.tif"]


def test_the_sources_of_an_earlier_vrt_stay():
    shutil.copy("dem.tif", "out/o.tif")
    Path("out/o.raw").write_bytes(bytes(4))
    source = '<SourceFilename relativeToVRT="1">o.{}</SourceFilename>'.format
    Path("out/o.vrt").write_text(
        '<VRTDataset rasterXSize="2" rasterYSize="2">'
        f'<VRTRasterBand band="1" subClass="VRTRawRasterBand">{source("raw")}</VRTRasterBand>'
        f'<VRTRasterBand band="2"><SimpleSource>{source("tif")}</SimpleSource></VRTRasterBand></VRTDataset>'
    )
    assert len(info("out/o.vrt")["files"]) == 3
    burn_to("o.vrt")
    assert left() == ["o.raw", "o.tif", "o.vrt", "o.vrt.tiles"]


def test_a_first_output_takes_no_file_for_its_own_that_any_raster_could_have():
    for name in ("o.prj", "o.wld"):
        Path("out", name).write_text(WORLD)
    burn_to("o.tif")
    assert left() == ["o.prj", "o.tif", "o.wld"]


def test_the_prj_of_another_dataset_is_shared_if_it_is_the_same():
    add_shapes()
    theirs = snapshot("out")
    for _ in range(2):
        assert not burn_to("o.asc").warnings
        assert theirs.items() <= snapshot("out").items()


@pytest.mark.parametrize(
    ("add_other", "job", "contested"),
    [
        (lambda: add_shapes(crs="EPSG:4326"), lambda **given: burn_to("o.asc", **given), "o.prj"),
        (add_shapes, lambda **given: zonal_statistics("dem.tif", "mask.tif", output="out/o.dbf", **given), "o.dbf"),
        (
            lambda: gdal.Translate("out/o.asc", "dem.tif", options="-a_srs EPSG:3857").Close(),
            lambda **given: burn_to("new.tif", regions="out/o.shp", **given),
            "o.prj",
        ),
    ],
)
def test_overwriting_a_file_of_another_dataset_is_refused_before_the_work(add_other, job, contested):
    add_other()
    before, fractions = snapshot(), [0]
    with pytest.raises(TerraburnError, match=f"would overwrite '.*{contested}', which belongs to 'o.(shp|asc)'"):
        job(progress=lambda fraction, _: fractions.append(fraction))
    assert snapshot() == before
    assert max(fractions) < 0.05


def test_a_cancelled_or_failed_run_keeps_them(monkeypatch):
    burn_to("o.tif")
    add_erdas_pyramids("o.tif")
    Path("out/o.tfw").write_text(WORLD)
    before, replace = snapshot(), os.replace
    with pytest.raises(Cancelled):
        burn_to("o.tif", offset=5, progress=lambda fraction, _: fraction < 0.9)
    assert snapshot() == before

    def failing(source, target):
        if Path(target).name == "r.csv":
            raise PermissionError(13, "It is open in another program")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(TerraburnError, match="another program"):
        burn_to("o.tif", offset=5, regions="out/r.csv")
    assert snapshot() == before
