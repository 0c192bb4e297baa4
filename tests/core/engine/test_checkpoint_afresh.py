"""What a checkpoint holds is used only by the very same run, and only if it is whole."""

import json
import os
from pathlib import Path

import geopandas
import interruptions
import numpy as np
import pytest
from interruptions import JOBS, as_array, cancel
from osgeo import gdal, ogr

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics

from helpers import UTM, combinations, raster, read, snapshot, vector


@pytest.fixture(autouse=True)
def inputs(in_own_folder, caplog):
    caplog.set_level("INFO", "terraburn")
    interruptions.write_inputs(side=22)


def assert_starts_afresh(job, caplog, **options):
    expected = job(**options)
    caplog.clear()
    assert job(checkpoint="kept", **options) == expected
    assert "afresh" in caplog.text
    assert not os.listdir("kept")


def zones_as_frame():
    with ogr.Open("zones.gpkg") as dataset:
        texts = [feature.geometry().ExportToWkt() for feature in dataset.GetLayer()]
    return geopandas.GeoDataFrame(geometry=geopandas.GeoSeries.from_wkt(texts), crs=UTM)


def change_a_cell(path):
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).WriteArray(np.full((10, 10), 2), 8, 8)


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("GeoTIFF", {"offset": 1}),
        ("GeoTIFF", {"statistic": "max"}),
        ("GeoTIFF", {"connectivity": 4}),
        ("GeoTIFF", {"mask_values": 1}),
        ("GeoTIFF", {"apply": "lower"}),
        ("GeoTIFF", {"tile_size": 32}),
        ("GeoTIFF", {"nodata": 100}),
        ("GeoTIFF", {"creation_options": "COMPRESS=LZW"}),
        ("polygons", {"cell_rule": "touched"}),
        ("polygons", {"offset": [0] * 7 + [1]}),
        ("rivers", {"depth": 1}),
        ("rivers", {"method": "fit"}),
        ("depressions", {"max_cut": 1}),
        ("flow", {"threshold": 3e-5}),
        ("zonal", {"statistics": "sum"}),
        ("zonal", {"percentiles": 5}),
        ("zonal", {"group_values": {"mask": 1}}),
        ("zonal", {"weights": "dem.tif"}),
    ],
)
def test_a_changed_parameter(name, changed, caplog):
    cancel(JOBS[name], 0.9, checkpoint="kept")
    assert_starts_afresh(JOBS[name], caplog, **changed)
    assert "Going on" not in caplog.text


@pytest.mark.parametrize(("name", "path"), combinations(["GeoTIFF", "zonal"], ["dem.tif", "mask.tif"]))
def test_a_changed_raster_even_with_its_old_time(name, path, caplog):
    cancel(JOBS[name], 0.9, checkpoint="kept")
    status = os.stat(path)
    change_a_cell(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_starts_afresh(JOBS[name], caplog)


@pytest.mark.parametrize("name", ["polygons", "rivers", "zonal"])
def test_changed_features(name, caplog):
    cancel(JOBS[name], 0.9, checkpoint="kept")
    frame = zones_as_frame()
    os.remove("zones.gpkg")
    vector("zones.gpkg", list(frame.translate(0.4, 0)))
    assert_starts_afresh(JOBS[name], caplog)


def test_a_changed_field(caplog):
    def job(**more):
        return JOBS["zonal"](zones=frame, zone_fields="kind", **more)

    frame = zones_as_frame().assign(kind=list("aabbccdd"))
    cancel(job, 0.9, checkpoint="kept")
    frame["kind"] = list("abbbccdd")
    assert_starts_afresh(job, caplog)


def in_memory(path):
    return gdal.Translate("", path, format="MEM")


def in_vsimem(path):
    gdal.Translate("/vsimem/dem.tif", path, creationOptions=["COMPRESS=NONE"]).Close()
    return "/vsimem/dem.tif"


def as_vrt(path):
    if not os.path.exists("dem.vrt"):
        gdal.BuildVRT("dem.vrt", [path]).Close()
    return "dem.vrt"


@pytest.mark.parametrize(
    "opened", [as_array, lambda path: as_array(path).chunk(32), in_memory, in_vsimem, as_vrt, lambda _: "de*.tif"]
)
def test_every_kind_of_raster_is_known_again_until_a_cell_changes(opened, caplog):
    def job(**more):
        return JOBS["zonal"](opened("dem.tif"), statistics="sum", **more)

    cancel(job, 0.5, checkpoint="kept")
    cancel(job, 0.6, checkpoint="kept")
    assert "Going on" in caplog.text
    assert "afresh" not in caplog.text
    change_a_cell("dem.tif")
    assert_starts_afresh(job, caplog)


def test_threads_do_not_go_on_from_a_cluster(cluster, caplog):
    cancel(JOBS["GeoTIFF"], 0.9, checkpoint="kept", scheduler=cluster.address)
    assert_starts_afresh(JOBS["GeoTIFF"], caplog)


def flipped(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


DAMAGE = {
    "a flipped bit": flipped,
    "garbage": lambda data: os.urandom(len(data)),
    "zeros": lambda data: bytes(len(data)),
    "a later format": lambda data: data.replace(b"Terraburn\1", b"Terraburn\2").replace(b'"format": 1', b'"format": 2'),
}


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        *combinations(["0.log", "1.result", "3.log"], DAMAGE),
        *combinations(["about.json"], ["garbage", "zeros", "a later format"]),
    ],
)
def test_a_damaged_file(pattern, damage, caplog):
    cancel(JOBS["GeoTIFF"], 1, checkpoint="kept")
    (path,) = Path("kept").glob(f"*/{pattern}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert_starts_afresh(JOBS["GeoTIFF"], caplog)


@pytest.mark.parametrize(
    ("name", "harm"),
    combinations(["GeoTIFF", "overlay"], [os.remove, lambda path: path.write_bytes(flipped(path.read_bytes()))]),
)
def test_a_damaged_tile_that_a_worker_has_saved(name, harm, cluster, caplog):
    cancel(JOBS[name], 1, checkpoint="kept", scheduler=cluster.address)
    harm(next(Path("kept").glob("*/tiles/*")))
    assert_starts_afresh(JOBS[name], caplog, scheduler=cluster.address)


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.999])
def test_a_log_that_is_cut_short_is_no_damage(share, caplog):
    cancel(JOBS["GeoTIFF"], 1, checkpoint="kept")
    (log,) = Path("kept").glob("*/3.log")
    os.truncate(log, int(log.stat().st_size * share))
    assert JOBS["GeoTIFF"](checkpoint="kept") == JOBS["GeoTIFF"]()
    assert "afresh" not in caplog.text


def test_a_log_that_two_runs_wrote_at_once(caplog):
    cancel(JOBS["GeoTIFF"], 0.65, checkpoint="kept")
    (log,) = Path("kept").glob("*/3.log")
    log.write_bytes(log.read_bytes() * 2)
    assert_starts_afresh(JOBS["GeoTIFF"], caplog)


def test_another_name_for_the_output_goes_on(caplog):
    cancel(JOBS["GeoTIFF"], 0.9, checkpoint="kept")
    interruptions.mask_to("other.tif")(checkpoint="kept")
    assert "afresh" not in caplog.text
    assert not os.listdir("kept")
    JOBS["GeoTIFF"]()
    assert np.array_equal(read("other.tif"), read("out.tif"))


def test_success_leaves_the_users_files_and_the_work_of_other_jobs():
    Path("kept/terraburn-notes").mkdir(parents=True)
    Path("kept/0.log").write_text("mine")
    cancel(JOBS["zonal"], 0.5, checkpoint="kept")
    before = snapshot("kept")
    JOBS["GeoTIFF"](checkpoint=Path("kept"))
    assert snapshot("kept") == before


def test_the_checkpoint_may_be_the_folder_of_the_inputs_and_the_output():
    JOBS["GeoTIFF"]()
    before = snapshot()
    cancel(JOBS["GeoTIFF"], 0.5, checkpoint=".")
    JOBS["GeoTIFF"](checkpoint=".")
    assert snapshot().keys() == before.keys()


def test_a_checkpoint_cannot_have_other_folders_removed():
    Path("precious").mkdir()
    Path(".terraburn-a.partial").mkdir()
    Path(".terraburn-a.partial/earlier-0").write_text("The only copy of an earlier output.")
    cancel(JOBS["zonal"], 0.5, checkpoint="kept")
    (path,) = Path("kept").glob("*/about.json")
    stages = [os.path.abspath(name) for name in ("precious", ".terraburn-a.partial")]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"stages": stages}))
    JOBS["zonal"](checkpoint="kept")
    assert all(map(os.path.isdir, stages))


def test_a_run_that_fails_before_any_work_leaves_nothing():
    with pytest.raises(TerraburnError, match="needs lines"):
        burn_features("dem.tif", "zones.gpkg", "out.tif", method="ends", checkpoint="new/kept")
    assert not os.listdir("new/kept")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("dem.tif", "is a file. Name a folder"),
        ("dem.tif/kept", "is a file. Name a folder"),
        ("/vsimem/kept", "must be a folder on a disk"),
        ("s3://bucket/kept", "must be a folder on a disk"),
        ("cube.zarr/kept", "lies within the input"),
        (True, "cannot be of the type bool"),
        ("k" * 300, "Cannot keep the work in CHECKPOINT"),
    ],
)
def test_a_bad_folder_is_refused(given, message):
    gdal.Translate("cube.zarr", raster("small.tif", [[1, 2], [3, 4]], "u1"), format="Zarr").Close()
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        burn("cube.zarr", "small.tif", "out.tif", checkpoint=given)
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics("cube.zarr", "small.tif", checkpoint=given)
    assert snapshot() == before


def test_another_release_does_the_work_again(caplog, monkeypatch):
    cancel(JOBS["GeoTIFF"], 0.8, checkpoint="kept")
    monkeypatch.setattr("terraburn.core.engine.checkpoint.checksum", lambda: "another")
    assert_starts_afresh(JOBS["GeoTIFF"], caplog)


def test_the_work_of_a_release_on_the_same_output_is_removed():
    cancel(JOBS["GeoTIFF"], 0.9, checkpoint="kept")
    (folder,) = Path("kept").iterdir()
    as_in_0_2_0 = {"format": 1, "job": f"AnyPlan {Path('out.tif').absolute()}", "stages": []}
    (folder / "about.json").write_text(json.dumps(as_in_0_2_0))
    folder.rename(folder.with_name(f"terraburn-{'0' * len(folder.name.removeprefix('terraburn-'))}"))
    JOBS["GeoTIFF"](checkpoint="kept")
    assert not os.listdir("kept")


def test_the_work_of_another_job_on_the_same_output_is_removed():
    """Nothing but the output tells whose place a run takes, so no name in the source does."""
    cancel(JOBS["rivers"], 0.9, checkpoint="kept")
    assert os.listdir("kept")
    JOBS["GeoTIFF"](checkpoint="kept")
    assert not os.listdir("kept")
