import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics

from helpers import SMALL_TILES, any_tiling, each_value_once, raster


def counts(path, **keywords):
    table = zonal_statistics(groupers=path, **keywords)
    return dict(zip(table[table.columns[0]].tolist(), table["cells"].tolist()))


@any_tiling
def test_bins_are_half_open_and_the_last_is_closed(tile_size):
    cover = raster("cover.tif", [0, 29, 30, 99, 100, 101], "u1")
    assert counts(cover, bins="cover=0,30,100", tile_size=tile_size) == {0: 2, 30: 3}
    assert counts(cover, bins={"cover": [0, 30, 100]}, keep_missing=True) == {0: 2, 30: 3, None: 1}
    assert counts(cover, bins="cover=0,30,100", group_values="cover=30") == {30: 3}


def test_edges_compare_as_the_raster_stores_them():
    assert counts(raster("a.tif", [0.69, 0.7], "f4"), bins="a=0,0.7,1") == {0: 1, 0.7: 1}
    assert counts(raster("b.tif", [2, 3, 7], "u1", scale=(0.1, 0)), bins="b=0,0.3,0.7") == {0: 1, 0.3: 2}


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(
    "storage", [{"dtype": "u1"}, {"dtype": "i8"}, {"dtype": "f4"}, {"dtype": "u1", "scale": (1, 0.25)}]
)
def test_the_outer_bins_may_be_open(storage, tile_size):
    cover = raster("cover.tif", [0, 29, 30, 99, 200, 255], nodata=255, **storage)
    assert counts(cover, bins="cover=30,inf", tile_size=tile_size) == {30: 3}
    assert counts(cover, bins="cover=\u2212Inf, 30, +\u221e", tile_size=tile_size) == {-np.inf: 2, 30: 3}
    assert counts(cover, bins={"cover": np.array([-np.inf, np.inf])}, tile_size=tile_size) == {-np.inf: 5}


@pytest.mark.parametrize("edges", ["0,inf,inf", "inf,0", "-inf", "0,nan"])
def test_infinity_is_only_an_outer_edge(edges):
    with pytest.raises(TerraburnError, match="BINS of 'a'"):
        counts(raster("a.tif", [1]), bins=f"a={edges}")


def test_many_bins_equal_a_histogram():
    values, edges = np.random.default_rng(0).random((50, 50)), np.linspace(0, 1, 101)
    assert list(counts(raster("a.tif", values), bins={"a": edges}).values()) == np.histogram(values, edges)[0].tolist()


def test_label_filters():
    groupers = [raster("year.tif", [0, 1, 22, 23, 5], "u1"), raster("driver.tif", [1, 1, 2, 1, 3], "u1")]
    assert counts(groupers, group_values=" Year = 1-22 ; driver=1, 2") == {1: 1, 22: 1}


def test_extreme_labels():
    assert counts(raster("a.tif", [-0.0, 0.0, -np.inf, 1e300, np.nan])) == {-np.inf: 1, 0: 2, 1e300: 1}
    assert counts(raster("b.tif", [2**63 - 1, -(2**63), 2**63 - 2], "i8")) == {-(2**63): 1, 2**63 - 2: 1, 2**63 - 1: 1}
    big = raster("c.tif", [2**64 - 1, 3, 2**63], "u8")
    assert zonal_statistics(raster("v.tif", [1, 2, 3]), big, statistics="median")["v_median"].tolist() == [2, 3, 1]


def test_scaled_labels_are_in_real_units_and_sorted():
    assert list(counts(raster("a.tif", [1, 2, 2], "u1", scale=(-0.5, 10))).items()) == [(9, 2), (9.5, 1)]
