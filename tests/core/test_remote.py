"""Servers fail now and then."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from osgeo import gdal

from terraburn.core import TerraburnError, remote, zonal_statistics

from helpers import raster
from servers import serving

CELLS = np.random.default_rng(0).random((200, 200)).astype("f4")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(remote.RETRIES, "GDAL_HTTP_RETRY_DELAY", "0.001")
    raster("v.tif", CELLS, options=["TILED=YES", "BLOCKXSIZE=128", "BLOCKYSIZE=128"])
    raster("g.tif", CELLS * 0, "u1")
    with serving() as server:
        yield server


def total(server, is_down=lambda _: False, path=None):
    gdal.VSICurlClearCache()
    server.requests, server.is_down = 0, is_down
    return zonal_statistics(path or f"http://{server.host}/v.tif", "g.tif", statistics="sum", threads=1)["v_sum"][0]


def all_requests(server):
    total(server)
    return range(1, server.requests + 1)


def test_any_request_may_fail_once(server):
    for failing in all_requests(server):
        found = total(server, lambda _, failing=failing: server.requests == failing)
        assert found == pytest.approx(CELLS.sum(dtype="f8"))


def test_a_lasting_failure_names_the_answer_and_blames_no_file(server):
    for first in all_requests(server):
        with pytest.raises(TerraburnError, match=r"(?s)HTTP.*503.*try again later"):
            total(server, lambda _, first=first: server.requests >= first)
        assert server.requests < first + 60


def test_a_lasting_failure_of_the_cells_alone(server):
    with pytest.raises(TerraburnError, match=r"(?s)HTTP.*503.*try again later"):
        total(server, lambda request: request.headers.get("Range", "").startswith(("bytes=16384-", "bytes=65536-")))


def test_a_side_file_that_the_server_fails_to_give_is_not_left_out(server):
    Path("v.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
    )
    assert total(server) == pytest.approx(2 * CELLS.sum(dtype="f8"))
    with pytest.raises(TerraburnError, match=r"aux\.xml: 503"):
        total(server, lambda request: request.path.endswith(".aux.xml"))


def test_the_sources_of_a_vrt_on_disk_are_retried(server):
    gdal.BuildVRT("v.vrt", [f"/vsicurl/http://{server.host}/v.tif"]).Close()
    assert total(server, lambda _: server.requests == 1, "v.vrt") == pytest.approx(CELLS.sum(dtype="f8"))


def test_the_setting_of_the_user_wins_and_stays(server, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    with pytest.raises(TerraburnError, match="503"):
        total(server, lambda _: server.requests == 1, f"/vsicurl/http://{server.host}/v.tif")
    assert gdal.GetThreadLocalConfigOption("GDAL_HTTP_MAX_RETRY") is None
    assert gdal.GetConfigOption("GDAL_HTTP_RETRY_DELAY") is None


def test_a_file_that_is_deleted_from_the_server_has_changed(server):
    def deleting(_, phase):
        if phase == "Starting":
            Path("v.tif").unlink(missing_ok=True)

    with pytest.raises(TerraburnError, match="was changed, replaced or deleted"):
        zonal_statistics(f"http://{server.host}/v.tif", "g.tif", progress=deleting)


@pytest.mark.parametrize("answer", [403, 500, 503])
def test_a_chunk_of_zarr_that_fails_is_not_an_empty_one(server, answer):
    cells = np.array([[1, 1, 1, 1, 0, 0]] * 2, "u1")
    array = xr.DataArray(cells, {"lat": [2.0, 1], "lon": np.arange(6.0)}, name="v")
    array.to_zarr("my_store.zarr", zarr_format=2, encoding={"v": {"chunks": (2, 2)}})
    Path("my_store.zarr/v/0.2").unlink(missing_ok=True)
    name, failures = f'ZARR:"/vsicurl/http://{server.host}/my_store.zarr":/v', [503]

    def counts(failing):
        gdal.VSICurlClearCache()
        server.is_down = lambda request: request.path.endswith("/v/0.1") and failing()
        return zonal_statistics(groupers=name)["cells"].tolist()

    assert counts(lambda: failures and failures.pop()) == [4, 8]
    with pytest.raises(TerraburnError, match=rf"(?s)my_store\.zarr.*{answer}"):
        counts(lambda: answer)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("ending", ["", "/", "/v"])
@pytest.mark.parametrize(("prefix", "store"), [("", "cube.zarr"), ("", "cube"), ("/vsicurl/", "cube.zarr")])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_plain_url_of_a_zarr_store(server, version, ending, prefix, store):
    if version == 3 and int(gdal.VersionInfo()) < 3_110_000:
        pytest.skip("This GDAL cannot read Zarr 3 as xarray writes it.")
    array = xr.DataArray(CELLS[:2, :3], {"lat": [2.0, 1], "lon": [1.0, 2, 3]}, name="v")
    array.to_zarr(store, zarr_format=version)
    table = zonal_statistics(groupers=f"{prefix}http://{server.host}/{store}{ending}")
    assert table.to_pandas().iloc[:, 0].tolist() == sorted(CELLS[:2, :3].ravel())


def test_a_store_behind_a_signed_url_is_refused(server):
    array = xr.DataArray(np.ones((2, 2)), {"lat": [2.0, 1], "lon": [1.0, 2]}, name="v")
    array.to_zarr("v.zarr", zarr_format=2)
    with pytest.raises(TerraburnError, match="behind a signed URL") as raised:
        zonal_statistics(groupers=f'ZARR:"/vsicurl/http://{server.host}/v.zarr?sig=hushhush":/v')
    assert "hushhush" not in str(raised.value)
