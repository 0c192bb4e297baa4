"""A burn is the same wherever the batches of its features end."""

import errno
import os
import pickle
import tempfile
import threading
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProperty

from terraburn.core import Cancelled, TerraburnError, burn_features
from terraburn.core.burning import rasterize
from terraburn.core.burning.rasterize import Rasterizer
from terraburn.core.features import source as batches
from terraburn.core.features.opening import open_features
from terraburn.core.features.source import NO_LIMIT, BatchLimit
from terraburn.core.feedback import Feedback

from helpers import UTM, box, each_value_once, raster, read, seeds, snapshot, sweep, vector

SEEDS = seeds(1, int(os.environ.get("TERRABURN_SEEDS", 2)))
SHAPE = (40, 50)
LEFT, TOP = 500_000, 4_000_000
TINY_LIMITS = [BatchLimit(1, 10**6), BatchLimit(7, 10**6), BatchLimit(3, 200)]
RECIPES = {
    "min": {},
    "mean, touched": {"statistic": "mean", "cell_rule": "touched", "width": "width"},
    "median": {"statistic": "median", "offset": "depth"},
    "shoreline": {"statistic": "median", "sample": "shoreline", "width": "width", "apply": "raise"},
    "banks": {"statistic": "max", "width": "width", "bank_width": "bank", "side_slope": "slope"},
    "tapers": {"method": "relative", "burn_value": "depth", "taper": "taper", "bank_width": "bank"},
    "all": {"sample": "shoreline", "offset": "depth", "taper": 3, "bank_width": "bank", "cell_rule": "touched"},
}
FIELDS = ("depth", "width", "bank", "slope", "taper")
LOST = "LINESTRING (0 0, 1e300 -1e299)"


class Log(Feedback):
    def __init__(self):
        super().__init__()
        self.lines = []

    def show_warning(self, text):
        self.lines.append(text)

    def show_note(self, text):
        if not text.startswith("Compiling"):
            self.lines.append(text)


def random_geometry(random):
    x, y = LEFT + random.uniform(-5, SHAPE[1] + 5), TOP - random.uniform(-5, SHAPE[0] + 5)
    centre = shapely.Point(x, y)
    disc = centre.buffer(random.uniform(0.2, 7), 2)
    choices = [
        disc,
        disc.difference(centre.buffer(0.1 + random.random() / 10, 1)),
        shapely.MultiPolygon([shapely.box(x - 4, y, x, y + 6), shapely.box(x + 1, y, x + 5, y + 4)]),
        shapely.Polygon([(x, y), (x + 9e4, y + random.uniform(0, 2e4)), (x + 7e4, y - random.uniform(0, 2e4))]),
        shapely.LineString(random.normal([x, y], 8, (3, 2))),
        shapely.GeometryCollection([disc, shapely.LineString([(x, y), (x + 12, y - 5)])]),
        centre,
        shapely.Point(x + 5000, y),
        None,
    ]
    return choices[random.integers(len(choices))]


def random_layer(seed, crs=UTM, count=24):
    """Also writes the DEM. Each field has zeros and NULLs, so that batches differ in what they need."""
    random = np.random.default_rng(seed)
    heights = np.where(random.random(SHAPE) < 0.05, -9999, random.normal(100, 5, SHAPE))
    raster("dem.tif", heights, "f8", -9999, (LEFT, 1, 0, TOP, 0, -1))
    fields = {
        name: random.uniform(0.3, 5, count) * random.choice([1, name == "slope", np.nan], count, p=[0.5, 0.4, 0.1])
        for name in FIELDS
    }
    geometries = [random_geometry(random) for _ in range(count)]
    return geopandas.GeoDataFrame(fields, geometry=geometries, crs=UTM).to_crs(crs)


def saved(layer):
    fields = {name: [None if np.isnan(value) else value for value in layer[name].tolist()] for name in FIELDS}
    return vector("features.gpkg", list(layer.geometry), layer.crs.to_string(), **fields)


def outcome(features, **keywords):
    """The cells, the summary and the log, or else the error."""
    log = Log()
    try:
        summary = burn_features("dem.tif", features, "out.tif", progress=log, **{"tile_size": 16, **keywords})
    except TerraburnError as error:
        return {"error": str(error), "log": log.lines}
    return {"cells": read("out.tif").tobytes(), "log": log.lines, **vars(summary)}


@pytest.fixture
def in_any_batches(monkeypatch):
    """Asserts that a function gives the same with tiny batches on disk as with one in memory, and returns that."""

    def compare(run, limits=TINY_LIMITS):
        monkeypatch.setattr(batches, "USUAL_LIMIT", NO_LIMIT)
        expected = run()
        monkeypatch.setattr(rasterize, "MOST_BYTES_IN_MEMORY", 1)
        for limit in limits:
            monkeypatch.setattr(batches, "USUAL_LIMIT", limit)
            assert run() == expected
        return expected

    return compare


@pytest.mark.parametrize("seed", SEEDS)
@each_value_once
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
@pytest.mark.parametrize("limit", TINY_LIMITS[::-1])
def test_a_file(seed, recipe, crs, limit, in_any_batches):
    path = saved(random_layer([seed, list(RECIPES).index(recipe)], crs))
    assert in_any_batches(lambda: outcome(path, **RECIPES[recipe]), [limit])["burned_cells"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_frame_with_sequences(seed, in_any_batches):
    layer = random_layer(seed)
    sequences = {"offset": layer["depth"][::-1], "width": layer["width"].tolist(), "taper": layer["taper"].to_numpy()}
    found = in_any_batches(lambda: outcome(layer, bank_width="bank", **sequences))
    for sequence, field in (("OFFSET", "depth"), ("WIDTH", "width"), ("TAPER", "taper")):  # A warning names its origin.
        for key in ("warnings", "log"):
            found[key] = [line.replace(f"the sequence {sequence}", f"the field '{field}'") for line in found[key]]
    assert found == outcome(layer, bank_width="bank", offset="depth", width="width", taper="taper")


def test_a_qgis_layer(processing, in_any_batches):
    path = saved(random_layer(0))
    fields = {"OFFSET": QgsProperty.fromExpression('"depth" * 1'), "BANK_WIDTH": QgsProperty.fromField("bank")}

    def run():
        files = {"INPUT": os.path.abspath("dem.tif"), "FEATURES": path, "OUTPUT": os.path.abspath("out.tif")}
        return processing.run("terraburn:burnfeatures", {**files, **fields, "TILE_SIZE": 16}), read("out.tif").tobytes()

    result, cells = in_any_batches(run)
    expected = outcome(path, offset="depth", bank_width="bank")
    assert (cells, result["SKIPPED_REGIONS"]) == (expected["cells"], expected["skipped_regions"])


@pytest.mark.sweep
def test_a_cluster(cluster, in_any_batches):
    path = saved(random_layer(0))
    keywords = {**RECIPES["all"], "statistic": "median"}
    found = in_any_batches(lambda: outcome(path, scheduler=cluster.address, **keywords), TINY_LIMITS[-1:])
    assert found["cells"] == outcome(path, **keywords)["cells"]


@pytest.mark.parametrize("keywords", [{"region_fields": "bank"}, {"regions": True}, {"method": "ends", "width": 2}])
def test_a_burn_that_needs_all_features_together(keywords, in_any_batches):
    path = saved(random_layer(0))

    def run():
        found = outcome(path, **keywords)
        return found | {"regions": found["regions"] and found["regions"]["cells"].tolist()}

    assert in_any_batches(run, TINY_LIMITS[:1])["burned_cells"]


def payloads_of(monkeypatch, features, **keywords):
    """For each pass and tile, the arrays that its task was given. Also the sizes of the rasterizer."""
    found, sizes = {}, set()
    find = Rasterizer.regions_in

    def noting(rasterizer, window, payload, shared_only):
        points, paths = payload.shapes
        found[window, shared_only] = [points.tobytes(), paths[:, :2].tolist(), payload.attributes.tobytes()]
        sizes.add(len(pickle.dumps(rasterizer)))
        return find(rasterizer, window, payload, shared_only)

    with monkeypatch.context() as patch:
        patch.setattr(Rasterizer, "regions_in", noting)
        outcome(features, **keywords)
    return found, sizes


@pytest.mark.parametrize("crs", [sweep(UTM), "EPSG:4326"])
def test_tasks_get_the_same_vertices_and_attributes(crs, monkeypatch, in_any_batches):
    """In another CRS, the widest feature of the whole layer decides where the large polygons are cropped."""
    layer = random_layer(1)
    layer.loc[0, "geometry"] = shapely.Polygon([(LEFT + 9, TOP - 9), (LEFT + 9e4, TOP), (LEFT + 7e4, TOP - 3e4)])
    layer.loc[len(layer) - 1, "geometry"] = shapely.Point(LEFT + 30, TOP - 30)
    layer = layer.to_crs(crs)
    keywords = {"width": [*[1] * (len(layer) - 1), 40], "bank_width": layer["bank"].fillna(0)}
    payloads, _ = in_any_batches(lambda: payloads_of(monkeypatch, layer, threads=1, **keywords), TINY_LIMITS[-1:])
    assert payloads
    assert payloads == payloads_of(monkeypatch, layer, threads=3, **keywords)[0]


def test_the_task_does_not_grow_with_the_layer(monkeypatch):
    few, many = (payloads_of(monkeypatch, random_layer(0, count=count))[1] for count in (10, 200))
    assert few == many


LINE, FAR = "LINESTRING (0 -0.5, 3 -0.5)", box(900, 0, 901, 1)
SQUARES = [box(0, 0, 1, 1), box(1, 0, 2, 1), box(2, 0, 3, 1)]
BANKS = {"bank_width": [0, 1, 1], "side_slope": [1, None, None]}


@pytest.mark.parametrize(
    ("geometries", "keywords", "expected"),
    [
        (SQUARES, {"width": [0, 2, 0]}, ["WIDTH widens only"]),
        ([*SQUARES, LINE], {"width": 1}, []),
        ([LINE, LINE], {"taper": [1, 0], "offset": 1}, ["TAPER shapes only"]),
        ([LINE, *SQUARES], {"taper": 1, "offset": 1}, []),
        (SQUARES, {"bank_width": [0, 0, 0], "side_slope": 1}, ["SIDE_SLOPE does nothing"]),
        (SQUARES, {"bank_width": [0, 1, 0], "side_slope": 1}, []),
        (SQUARES, BANKS, ["2 feature(s) have a NULL SIDE_SLOPE"]),
        ([FAR, *SQUARES], {"offset": [0.1, 1, 0.25, 0.5]}, ["the output is float32", "1 of 4 feature(s) were skipped"]),
        ([FAR, None, FAR], {}, ["1 of 3 feature(s) were skipped", "2 of 3 feature(s) were skipped because they got"]),
        ([], {}, ["has no features"]),
        ([LINE, LOST, LOST], {}, ["2 feature(s) of 'F', the first being number 2, have a vertex"]),
        ([LOST, None, LINE], {}, ["and got no cells. Number 1 has", "1 of 3 feature(s) were skipped"]),
    ],
)
def test_warnings_speak_of_the_whole_layer(geometries, keywords, expected, in_any_batches):
    raster("dem.tif", [5, 4, 3, 9], "i2", -1)
    path = vector("features.gpkg", geometries)
    log = in_any_batches(lambda: outcome(path, **{"offset": 1, **keywords}), TINY_LIMITS[:1])["log"]
    log = [line for line in log if not line.startswith("The deepest cut")]
    assert len(log) == len(expected)
    for line, part in zip(log, expected):
        assert part in line.replace(path, "F")


@pytest.mark.parametrize(
    ("geometries", "keywords", "expected"),
    [
        ([None, LOST, LOST], {}, "the first being number 2, have a vertex that is no number or absurdly far away. Num"),
        (SQUARES, {"offset": [1, 2]}, "OFFSET has 2 numbers for 3 features"),
        (SQUARES, {"offset": [1, 2, 3, 4]}, "OFFSET has 4 numbers for 3 features"),
        (SQUARES, {"offset": [1, 1, np.inf]}, "OFFSET"),
        (SQUARES, {"width": [1, 2, "wide"]}, "wide"),
        (SQUARES, {"width": [1, -2, -3]}, "-2"),
        (SQUARES, {"bank_width": 1, "side_slope": [1, -4, 0]}, "SIDE_SLOPE is -4"),
    ],
)
def test_errors_speak_of_the_whole_layer(geometries, keywords, expected, in_any_batches):
    raster("dem.tif", [5, 4, 3, 9], "i2", -1)
    path = vector("features.gpkg", geometries)
    assert expected in in_any_batches(lambda: outcome(path, **keywords), TINY_LIMITS[:1])["error"]


def test_a_sequence_of_another_length_is_named_before_the_regions_that_it_would_upset():
    raster("dem.tif", [5, 4, 3, 9], "i2", -1)
    path = vector("features.gpkg", SQUARES, name=["a"] * 3)
    assert "OFFSET has 4 numbers for 3" in outcome(path, offset=[9, 1, 1, 1], region_fields="name")["error"]


def test_no_setting_of_gdal_holds_between_batches():
    source = open_features(vector("features.gpkg", SQUARES) + "|credential:SOME_KEY=some-value")
    firsts = []
    with gdal.ExceptionMgr(useExceptions=False):
        for batch in source.batches([], Feedback(), TINY_LIMITS[0]):
            assert (gdal.GetUseExceptions(), gdal.GetConfigOption("SOME_KEY")) == (0, None)
            with gdal.quiet_errors():
                gdal.Error(gdal.CE_Failure, 1, "This is no failure of reading.")
            firsts.append(batch.first)
    assert firsts == [0, 1, 2]


@pytest.mark.parametrize("phase", ["Reading the features", "Finding the tiles of the features", "Burning"])
def test_cancelling_leaves_no_file(phase, monkeypatch):
    path = saved(random_layer(0))
    monkeypatch.setattr(batches, "USUAL_LIMIT", TINY_LIMITS[0])
    monkeypatch.setattr(rasterize, "MOST_BYTES_IN_MEMORY", 1)
    before = snapshot()
    calls = iter(range(5))
    with pytest.raises(Cancelled):
        burn_features("dem.tif", path, "out.tif", tile_size=8, progress=lambda _, now: now != phase or next(calls) < 4)
    assert snapshot() == before


def test_batches_wait_beside_the_output_and_tiles_are_fetched_by_the_runs_thread(monkeypatch):
    path = saved(random_layer(0))
    monkeypatch.setattr(batches, "USUAL_LIMIT", BatchLimit(6, 10**6))
    monkeypatch.setattr(rasterize, "MOST_BYTES_IN_MEMORY", 1)
    files, folders, open_counts, threads = [], set(), [], set()
    temporary_file, tile_at = tempfile.TemporaryFile, rasterize.TileStore.tile_at

    def opening(**keywords):
        folders.add(Path(keywords["dir"]).resolve())
        files.append(temporary_file(**keywords))
        return files[-1]

    def fetching(store, index, only_shared):
        threads.add(threading.current_thread())
        open_counts.append(sum(not file.closed for file in files))
        return tile_at(store, index, only_shared)

    monkeypatch.setattr(tempfile, "TemporaryFile", opening)
    monkeypatch.setattr(rasterize.TileStore, "tile_at", fetching)
    waiting = []
    burn_features("dem.tif", path, "out.tif", progress=lambda *_: waiting.append(len(list(Path().rglob("*.npy")))))
    emptying = waiting[waiting.index(max(waiting)) :]
    assert emptying == sorted(emptying, reverse=True)
    assert (len(set(emptying)) > 2, emptying[-1]) == (True, 0)  # Each batch gives back its room when it is placed.
    assert [file.closed for file in files] == [True]
    assert all(Path.cwd().resolve() in folder.parents for folder in folders)
    assert (set(open_counts), threads) == ({1}, {threading.current_thread()})


@pytest.mark.parametrize(
    ("limit", "failing"),
    [
        (TINY_LIMITS[0], "numpy.save"),
        (NO_LIMIT, "tempfile.TemporaryFile"),
        (NO_LIMIT, "tempfile.SpooledTemporaryFile.writelines"),
        (NO_LIMIT, "tempfile.SpooledTemporaryFile.read"),
    ],
)
def test_a_full_disk_is_named(limit, failing, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = saved(random_layer(0))
    monkeypatch.setattr(batches, "USUAL_LIMIT", limit)
    monkeypatch.setattr(rasterize, "MOST_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(failing, fail)
    assert "out.tif': No space left on device" in outcome(path)["error"]


def test_an_invalid_geometry_in_a_later_batch_is_refused(processing, monkeypatch):
    path = vector("features.gpkg", [*SQUARES, "POLYGON ((0 0, 2 -1, 2 0, 0 -1, 0 0))"])
    monkeypatch.setattr(batches, "USUAL_LIMIT", TINY_LIMITS[0])
    parameters = {"INPUT": raster("dem.tif", [5, 4, 3, 9], "i2", -1), "FEATURES": path, "OUTPUT": "out.tif"}
    with pytest.raises(QgsProcessingException, match=r"Feature 4 of .* has an invalid geometry"):
        processing.run("terraburn:burnfeatures", parameters)
