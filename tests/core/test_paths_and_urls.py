import base64
import os
import traceback
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.paths_and_urls import Address

from helpers import box, each_value_once, raster, read, snapshot, vector
from servers import bucket_source, keep_requests_local, serving

CELLS = np.random.default_rng(0).integers(1, 999, (256, 256)).astype("f4")
SECRET = "hushkey123"


@pytest.fixture
def server(monkeypatch):
    os.mkdir("bucket")
    gdal.Translate("bucket/dem.tif", raster("plain.tif", CELLS, nodata=-1), options="-of COG -co BLOCKSIZE=128")
    vector("corner.json", [box(0, 0, 2, 2)])
    with serving() as server:
        keep_requests_local(monkeypatch, server)
        yield server


def signed(server, name):
    server.password = SECRET
    return f"http://{server.host}/bucket/{name}?expires=1&signature=ab/{SECRET}"


def with_a_user(server, name):
    server.password = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    return f"http://ann:{SECRET}@{server.host}/bucket/{name}"


def in_a_bucket(server, name):
    server.password = SECRET
    return bucket_source(server, f"bucket/{name}", SECRET)


SOURCES = [signed, with_a_user, in_a_bucket]


def test_parsing():
    address = Address.parse("/a.gpkg|option:A=1|layername=b c|credential:K=x/y=|option:B=2")
    assert address == Address("/a.gpkg", ("A=1", "B=2"), ("K=x/y=",), "b c")
    assert repr(address) == "/a.gpkg"
    with pytest.raises(TerraburnError, match="as KEY=VALUE") as refusal:
        Address.parse(f"/a.tif|credential:{SECRET}")
    assert SECRET not in str(refusal.value)


def test_a_file_may_have_a_name_like_a_secret():
    address = Address.parse(raster("token=1?a=b.tif", [1]))
    assert (address.has_secrets, address.stem) == (False, "token=1?a=b")


@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif", "out.asc"])
def test_open_options_hold_for_every_output(output):
    with gdal.Open(raster("dem.tif", np.ones((64, 64)), "f4", -1), gdal.GA_Update) as dataset:
        dataset.BuildOverviews("NEAREST", [2])
        dataset.GetRasterBand(1).GetOverview(0).Fill(7)
    burn_features("dem.tif|option:OVERVIEW_LEVEL=0", vector("f.json", [box(0, 0, 2, 2)]), output, offset=1)
    assert (read(output) == 7 - np.pad([[1]], (0, 31))).all()


@pytest.mark.parametrize("make", SOURCES)
def test_a_source_with_a_secret_is_read_and_the_secret_goes_nowhere(make, server, caplog, capfd):
    source, settings = make(server, "dem.tif"), gdal.GetConfigOptions()
    table = zonal_statistics(source, zones="corner.json", statistics="sum", threads=2, output="out.csv")
    assert table["dem_sum"].tolist() == [CELLS[:2, :2].sum()]
    for output in ("out.tif", "out.vrt", "out.cog.tif"):
        burn_features(source, "corner.json", output, method="relative", burn_value=1, tile_size=128, threads=2)
        assert (CELLS - read(output)).sum() == 4
    assert not any(SECRET.encode() in content for content in snapshot().values() if content)
    assert SECRET not in caplog.text + "".join(capfd.readouterr())
    assert gdal.GetConfigOptions() == settings
    assert gdal.GetPathSpecificOption("/vsis3/bucket/dem.tif", "AWS_ACCESS_KEY_ID") == "nobody"


@each_value_once
@pytest.mark.parametrize("make", SOURCES)
@pytest.mark.parametrize("fault", ["lost", "cut", "denied", "band"])
def test_no_error_shows_a_secret(fault, make, server, capfd):
    source = make(server, "lost.tif" if fault == "lost" else "dem.tif")
    if fault == "cut":
        os.truncate("bucket/dem.tif", 30_000)
    if fault == "denied":
        server.password = "another"
    with pytest.raises(TerraburnError, match=r"dem|lost") as refusal:
        burn_features(source, "corner.json", "out.tif", band=5 if fault == "band" else 1)
    shown = traceback.format_exception(refusal.value) + list(capfd.readouterr())
    assert "hush" not in "".join(shown)


def test_a_cog_is_read_by_ranges(server):
    cells = np.random.default_rng(0).random((1024, 1024), "f4")
    gdal.Translate("large.tif", raster("plain.tif", cells), options="-of COG -co BLOCKSIZE=128")
    table = zonal_statistics(f"http://{server.host}/large.tif", zones="corner.json", statistics="max", tile_size=128)
    assert table["large_max"].tolist() == [cells[:2, :2].max()]
    assert server.bytes_sent < os.path.getsize("large.tif") / 10


def test_a_server_that_gives_no_ranges(server):
    server.gives_ranges = False
    burn_features(f"http://{server.host}/bucket/dem.tif", "corner.json", "out.tif", method="relative", burn_value=1)
    assert (CELLS - read("out.tif")).sum() == 4


def test_an_overlay_refers_to_a_url_without_a_secret(server):
    burn_features(f"http://{server.host}/bucket/dem.tif", "corner.json", "out.vrt", method="relative", burn_value=1)
    assert f"/vsicurl/http://{server.host}/bucket/dem.tif" in Path("out.vrt").read_text()
    assert (CELLS - read("out.vrt")).sum() == 4


def test_a_file_that_is_replaced_on_its_server(server):
    def replace(_, phase):
        if phase == "Burning":
            raster("bucket/dem.tif", CELLS + 1)

    source, mask = f"http://{server.host}/bucket/dem.tif", raster("mask.tif", [0])
    with pytest.raises(TerraburnError, match=r"dem\.tif' was changed"):
        burn(source, mask, "out.tif", progress=replace)
    burn(source, mask, "out.tif")
    assert (read("out.tif") == CELLS + 1).all()
