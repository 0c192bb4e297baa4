"""What a run asks of a server, and that it gets the same result as from disk."""

import threading
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr

from terraburn.core import Cancelled, TerraburnError, burn, remove_depressions, route_flow, waiting, zonal_statistics
from terraburn.core.rasters import remote_raster
from terraburn.core.rasters.gdal_file import GdalRaster
from terraburn.core.zonal.tiles import TileTasks

from helpers import UTM, box, raster, read, reference, snapshot, vector
from servers import serving

CELLS = np.random.default_rng(0).random((512, 640)).astype("f4")
CLASSES = (np.random.default_rng(1).random((64, 80)) * 3).astype("u1").repeat(8, 0).repeat(8, 1)


def cog(name, cells, block=128, **keywords):
    options = [f"BLOCKSIZE={block}", "OVERVIEWS=NONE"]
    gdal.Translate(name, raster("plain.tif", cells, **keywords), format="COG", creationOptions=options).Close()
    return name


def total(path, **keywords):
    Path("all.gpkg").unlink(missing_ok=True)
    zones = vector("all.gpkg", [box(0, 0, 5000, 5000)])
    return zonal_statistics(path, zones=zones, statistics="sum", **keywords)["v_sum"][0]


@pytest.fixture
def server():
    with serving() as server:
        server.announces_ranges = True
        server.url = lambda name: f"http://{server.host}/{name}"
        yield server


@pytest.fixture
def cells_read(monkeypatch):
    """By raster, how often each cell was. GDAL's own cache would hide it from the server, for files this small."""
    counts, own_read = {}, GdalRaster.read

    def counted(self, window, places):
        times = counts.setdefault(self.name, np.zeros(self.grid.window.shape, int))
        times[window.slices_in(self.grid.window)] += 1
        return own_read(self, window, places)

    monkeypatch.setattr(GdalRaster, "read", counted)
    return counts


def test_a_small_file_takes_eight_requests(server):
    days = [server.url(cog(f"day{day}.tif", CELLS[:200, :200] + day, block=512)) for day in range(20)]
    table = zonal_statistics(days, zones=vector("z.gpkg", [box(0, 0, 200, 200)]), statistics="max")
    assert [table[f"day{day}_max"][0] for day in range(20)] == [(CELLS[:200, :200] + day).max() for day in range(20)]
    assert server.requests <= 8 * len(days)


def test_small_zones_fetch_only_their_blocks(server):
    corners = [(10, 10), (300, 140), (530, 400)]
    zones = vector("z.gpkg", [box(left, top, left + 20, top + 20) for left, top in corners])
    table = zonal_statistics(server.url(cog("v.tif", CELLS)), zones=zones, statistics="max", tile_size=256)
    assert table["v_max"].tolist() == [CELLS[top : top + 20, left : left + 20].max() for left, top in corners]
    assert server.requests <= 7 + len(corners)
    assert server.bytes_sent < Path("v.tif").stat().st_size / 4


def test_a_row_of_blocks_is_one_request(server):
    total(server.url(cog("v.tif", CELLS)))
    assert server.requests <= 7 + 4
    assert server.bytes_sent < 1.1 * Path("v.tif").stat().st_size


JOBS = {
    "median": lambda dem, mask, **given: zonal_statistics(dem, mask, statistics="median", **given)["dem_median"],
    "sum": lambda dem, mask, **given: zonal_statistics(dem, mask, statistics="sum", **given)["dem_sum"],
    "burn": lambda dem, mask, **given: read(burn(dem, mask, "out.tif", sample="shoreline", **given).output),
    "fill": lambda dem, _, **given: read(remove_depressions(dem, "out.tif", method="fill", **given).output),
    "flow": lambda dem, _, **given: route_flow(dem, direction="out.tif", **given) and read("out.tif"),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("tile_size", [128, 208])
def test_each_cell_is_fetched_once(server, cells_read, job, tile_size):
    dem = cog("dem.tif", np.where(CELLS < 0.01, -9999, CELLS), valid=CELLS < 0.99)
    expected = JOBS[job](dem, cog("mask.tif", CLASSES), tile_size=tile_size)
    cells_read.clear()
    assert np.array_equal(JOBS[job](server.url(dem), server.url("mask.tif"), tile_size=tile_size), expected)
    assert {times.max() for times in cells_read.values()} == {1}


@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
@pytest.mark.parametrize("share_of_disk", [0, 0.25])
def test_several_bands_in_strips_with_or_without_room(server, monkeypatch, interleave, share_of_disk):
    monkeypatch.setattr(remote_raster, "SHARE_OF_FREE_DISK", share_of_disk)
    raster("v.tif", [CELLS, 2 * CELLS, -CELLS], options=[f"INTERLEAVE={interleave}", "BLOCKYSIZE=7"])
    local, remote = (
        zonal_statistics(path, cog("g.tif", CLASSES), statistics="median", tile_size=200)
        for path in ("v.tif", server.url("v.tif"))
    )
    assert remote.to_pandas().equals(local.to_pandas())


def test_more_requests_are_under_way_than_threads_work(server, monkeypatch):
    eight_requests = threading.Barrier(8, timeout=60)
    working, most_working, sized = set(), [], TileTasks._summarised

    def counted(*arguments):
        working.add(threading.get_ident())
        found = sized(*arguments)
        most_working.append(len(working))
        working.remove(threading.get_ident())
        return found

    def hold_back_cells(request):
        if not request.headers.get("Range", "bytes=0-").startswith("bytes=0-") and not most_working:
            eight_requests.wait()

    monkeypatch.setattr(TileTasks, "_summarised", counted)
    path, server.is_down = cog("v.tif", np.tile(CELLS[:256, :256], (9, 1))[:2048], block=256), hold_back_cells
    found = total(server.url(path), threads=1, tile_size=256)
    assert (found, max(most_working)) == (pytest.approx(read(path).sum(dtype="f8")), 1)


def write_arcgis_table(path):
    with ogr.GetDriverByName("ESRI Shapefile").CreateDataSource(path) as made:
        layer = made.CreateLayer("table", geom_type=ogr.wkbNone)
        layer.CreateField(ogr.FieldDefn("Value", ogr.OFTInteger))
        layer.CreateField(ogr.FieldDefn("Name", ogr.OFTString))
        row = ogr.Feature(layer.GetLayerDefn())
        row["Value"], row["Name"] = 1, "forest"
        layer.CreateFeature(row)


def test_the_names_of_classes_come_from_a_table_beside_the_file(server):
    write_arcgis_table(f"{raster('g.tif', [[1, 1]], 'u1')}.vat.dbf")
    assert zonal_statistics(groupers=server.url("g.tif"))["g_label"].tolist() == ["forest"]


@pytest.mark.parametrize("name", ["v.tif", "v.TIF"])
@pytest.mark.parametrize("ending", ["msk", "MSK"])
def test_a_mask_beside_the_file_counts(server, name, ending):
    with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "NO"), gdal.Open(raster(name, [[1, 2, 4]], "f4")) as file:
        file.CreateMaskBand(gdal.GMF_PER_DATASET)
        file.GetRasterBand(1).GetMaskBand().WriteArray(np.array([[255, 0, 255]]))
    Path(f"{name}.msk").rename(f"{name}.{ending}")
    assert total(server.url(name)) == 5


@pytest.mark.parametrize("announces_ranges", [False, True])
def test_a_server_without_ranges_is_not_asked_for_a_store(server, announces_ranges):
    asked = set()
    server.gives_ranges, server.announces_ranges = False, announces_ranges
    server.is_down = lambda request: asked.add(request.path)
    assert total(server.url(cog("v.tif", CELLS))) == pytest.approx(CELLS.sum(dtype="f8"))
    assert not any(path.startswith("/v.tif/") for path in asked)


@pytest.mark.parametrize("side_file", ["v.aux", "v.tif.aux", "v.AUX"])
def test_the_nodata_value_of_an_erdas_side_file_counts(server, side_file):
    raster("v.tif", [[1, 2, 4]], "u1")
    with gdal.GetDriverByName("HFA").Create(side_file, 3, 1, 1, options=["AUX=YES", "DEPENDENT_FILE=v.tif"]) as aux:
        aux.GetRasterBand(1).SetNoDataValue(2)
    assert [total(path) for path in ("v.tif", server.url("v.tif"))] == [5, 5]


def test_a_world_file_places_a_tiff_that_has_no_place_itself(server):
    with gdal.GetDriverByName("GTiff").Create("v.tif", 3, 1) as made:
        made.SetSpatialRef(reference(UTM))
        made.WriteArray(np.array([[1, 2, 4]]))
    Path("v.tfw").write_text("1\n0\n0\n-1\n10.5\n-0.5\n")
    zones = vector("z.gpkg", [box(11, 0, 13, 1)])
    assert zonal_statistics(server.url("v.tif"), zones=zones, statistics="sum")["v_sum"][0] == 6


def test_options_of_the_calling_thread_hold_while_a_file_is_opened(server):
    raster("v.tif", [[1, 2, 4]], "f4")
    asked = []
    server.is_down = lambda request: asked.append(request.headers.get("User-Agent"))
    with gdal.config_option("GDAL_HTTP_USERAGENT", "survey"):
        total(server.url("v.tif"))
    assert set(asked) == {"survey"}


@pytest.mark.parametrize("through_vrt", [False, True])
def test_a_run_is_cancelled_while_the_server_hangs(server, through_vrt):
    """Each request of the run is the one in turn. It ends only once the run has."""

    def run(name, progress=None):
        dem = server.url(cog(f"{name}.tif", CELLS[:256, :256]))
        if through_vrt:
            server.is_down, hang = lambda _: False, server.is_down
            gdal.BuildVRT(f"{name}.vrt", [f"/vsicurl/{dem}"]).Close()
            gdal.VSICurlClearCache()
            dem, server.is_down = f"{name}.vrt", hang
        server.requests = 0
        burn(dem, mask, "out/dem.tif", progress=progress)

    Path("out").mkdir()
    mask = raster("mask.tif", CLASSES[:256, :256])
    run("first")
    before = snapshot("out")
    for number in range(1, min(server.requests, 12) + 1):
        hangs, has_ended, timed_out = threading.Event(), threading.Event(), []
        server.is_down = lambda _: False

        def hang(_, number=number, hangs=hangs, has_ended=has_ended, timed_out=timed_out):
            if server.requests >= number:
                hangs.set()
                timed_out.append(not has_ended.wait(20))

        server.is_down = hang
        with pytest.raises(Cancelled):
            run(f"dem{number}", lambda *_, hangs=hangs: not hangs.is_set())
        has_ended.set()
        waiting.let_requests_end()  # Or the next turn would hang a request of this one.
        assert not any(timed_out)
        assert snapshot("out") == before


def test_a_run_is_cancelled_while_the_server_of_its_zones_hangs(server):
    values, hangs, has_ended = raster("v.tif", [[1, 2, 4]], "f4"), threading.Event(), threading.Event()
    vector("z.gpkg", [box(0, 0, 2, 1)])
    assert zonal_statistics(values, zones=server.url("z.gpkg"), statistics="sum")["v_sum"][0] == 3
    timed_out = []
    server.is_down = lambda _: hangs.set() or timed_out.append(not has_ended.wait(20))
    with pytest.raises(Cancelled):
        zonal_statistics(values, zones=server.url("z.gpkg"), progress=lambda *_: not hangs.is_set())
    has_ended.set()
    assert not any(timed_out)


def test_a_program_lets_the_requests_end_that_an_error_has_left_behind(server, monkeypatch):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(waiting, "_under_way", set())
    may_answer = threading.Event()
    server.is_down = lambda request: "lost" not in request.path and not may_answer.wait(20)
    with pytest.raises(TerraburnError, match="lost"):
        zonal_statistics(server.url("lost.tif"), server.url(cog("v.tif", CLASSES)))
    assert waiting._under_way
    may_answer.set()
    left_behind = waiting._under_way.copy()
    waiting.let_requests_end()
    assert all(call.done() for call in left_behind)
