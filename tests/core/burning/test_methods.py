"""The manual's example of a new method works once it is registered, and nothing else has to change."""

import re

import numpy as np
import pytest
from qgis.core import QgsApplication
from scipy import ndimage

from terraburn.core import burn, burn_features
from terraburn.core.burning import api, methods
from terraburn.core.burning.methods import Setting
from terraburn.core.parameters import parameters_of

from helpers import ROOT, any_tiling, box, imported_anew, raster, read, vector


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    page = (ROOT / "docs" / "architecture.md").read_text()
    (source,) = re.findall(r"```py\n(class Cap\(Method\).*?)```", page, re.DOTALL)
    names = dict(vars(methods))
    exec(source, names)
    for table in (methods.MASK_METHODS, methods.FEATURE_METHODS):
        monkeypatch.setitem(table, "cap", names["Cap"]())
    with_cap = imported_anew(api)
    for function in (burn, burn_features):
        monkeypatch.setitem(
            parameters_of(function), "method", parameters_of(getattr(with_cap, function.__name__))["method"]
        )


@any_tiling
def test_by_a_mask_across_seams(tile_size):
    random = np.random.default_rng(0)
    dem, mask = random.integers(0, 99, (9, 11)).astype("f4"), random.random((9, 11)) < 0.4
    files = raster("dem.tif", dem, nodata=-1), raster("mask.tif", mask, "u1"), "out.tif"
    summary = burn(*files, method="cap", burn_values=10, tile_size=tile_size, regions=True)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    caps = np.append(np.inf, ndimage.minimum(dem, labels, range(1, count + 1))) + 10
    expected = np.minimum(dem, caps[labels])
    assert np.array_equal(read("out.tif"), expected)
    assert summary.regions["cut_m3"].sum() == (dem - expected).sum() > 0
    assert not summary.warnings


def test_under_overlapping_features_with_a_value_each():
    features = vector("f.gpkg", [box(0, 0, 3, 1), box(2, 0, 5, 1)], height=[4.0, 1.0])
    dem = raster("dem.tif", [1, 3, 9, 8, 2], "f4", -1)
    burn_features(dem, features, "out.tif", method="cap", burn_value="height", tile_size=2)
    assert read("out.tif").tolist() == [[1, 3, 3, 3, 2]]


def test_warnings_follow_from_what_methods_declare():
    dem = raster("dem.tif", [5, 4], "f4", -1)
    warning, _ = burn(dem, dem, "out.tif", method="cap", burn_values=1, offset=2).warnings
    assert warning.startswith("OFFSET does nothing with METHOD 'cap'")
    warning, _ = burn(dem, dem, "out.tif", burn_values=1).warnings
    assert re.search(r"choose 'constant' or 'relative' or .*'cap'\.$", warning)


def test_the_dialogs_offer_it(processing):
    for name in ("burn", "burnfeatures"):
        algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"terraburn:{name}")
        parameter = algorithm.parameterDefinition("METHOD")
        assert parameter.options()[-1] == "cap"
        assert "<b>cap</b>: lower the cells" in parameter.help()


def test_a_region_that_is_capped_in_part_has_no_single_level():
    files = raster("dem.tif", [10, 15, 19], "f4", -1), raster("mask.tif", [1, 1, 1], "u1"), "out.tif"
    assert np.isnan(burn(*files, method="cap", burn_values=3, regions=True).regions["level"]).all()
    assert burn(*files, method="cap", burn_values=-1, regions=True).regions["level"].tolist() == [9]


def test_voids_are_filled_only_by_a_method_that_declares_it(monkeypatch):
    monkeypatch.setattr(methods.MASK_METHODS["constant"], "uses", frozenset({Setting.BURN_VALUE}))
    files = raster("dem.tif", [5, -1], "f4", -1), raster("mask.tif", [1, 1], "u1"), "out.tif"
    (warning,) = burn(*files, method="constant", burn_values=2, fill_voids=True).warnings
    assert (read("out.tif").tolist(), warning[:23]) == ([[2, -1]], "FILL_VOIDS does nothing")


def test_too_few_levels_are_an_error_and_not_garbage(monkeypatch):
    cap = methods.MASK_METHODS["cap"]
    monkeypatch.setattr(cap, "levels", lambda regions, _: regions.levels_by_run(regions.statistics))
    dem = raster("dem.tif", np.ones((4, 1)), nodata=-1)
    with pytest.raises(ValueError, match="each of 4 runs"):
        burn(dem, dem, "out.tif", method="cap", burn_values=1)


@any_tiling
def test_a_method_may_need_both_z_and_the_shore(tile_size, monkeypatch):
    def levels(regions, dem):
        cells, _ = regions.cell_by_cell(dem)
        return cells.levels_by_run(cells.heights + regions.statistics[cells.region_of_run])

    z = methods.FEATURE_METHODS["z"]
    monkeypatch.setattr(z, "uses", z.uses | {Setting.STATISTIC})
    monkeypatch.setattr(z, "levels", levels)
    shapes = ["LINESTRING Z (1.5 -0.5 1, 3.5 -0.5 3)", "POLYGON Z ((6 0 7, 8 0 7, 8 -1 7, 6 -1 7, 6 0 7))"]
    dem = raster("dem.tif", [20, 0, 0, 0, 10, 40, 0, 0, 30], "f4", -1)
    burn_features(dem, vector("f.gpkg", shapes), "out.tif", method="z", sample="shoreline", tile_size=tile_size)
    assert read("out.tif").tolist() == [[20, 11, 12, 13, 10, 40, 37, 37, 30]]
