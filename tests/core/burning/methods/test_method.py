"""The manual's example of a new method works once it is registered, and nothing else has to change."""

import re

import numpy as np
import pytest
from qgis.core import QgsApplication
from scipy import ndimage

from terraburn.core import burn, burn_features
from terraburn.core.burning import methods

from helpers import ROOT, SMALL_TILES, box, raster, read, vector


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    page = (ROOT / "docs" / "architecture.md").read_text()
    (source,) = re.findall(r"```py\n(\"\"\"METHOD 'cap'.*?)```", page, re.DOTALL)
    names = {"__package__": methods.__name__, "__name__": f"{methods.__name__}.cap"}
    exec(source, names)
    for table in (methods.MASK_METHODS, methods.FEATURE_METHODS):
        monkeypatch.setitem(table, "cap", names["Cap"]())


@pytest.mark.parametrize("tile_size", SMALL_TILES)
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
    (warning,) = burn(dem, dem, "out.tif", method="cap", burn_values=1, offset=2).warnings
    assert warning.startswith("OFFSET does nothing with METHOD 'cap'")
    (warning,) = burn(dem, dem, "out.tif", burn_values=1).warnings
    assert warning.endswith("choose 'constant' or 'relative' or 'cap'.")


def test_the_dialogs_offer_it(processing):
    for name in ("burn", "burnfeatures"):
        algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"terraburn:{name}")
        parameter = algorithm.parameterDefinition("METHOD")
        assert parameter.options()[-1] == "cap"
        assert "<b>cap</b>: lower the cells" in parameter.help()
