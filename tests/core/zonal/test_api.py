import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import merging, quantiles
from terraburn.core.statistics import STATISTICS

import oracles
from helpers import any_tiling, box, raster, seeds, sweep, vector

EVERYTHING = {"statistics": list(STATISTICS), "percentiles": [5, 97.5]}


@pytest.mark.parametrize("seed", seeds(5, 60))
def test_equals_a_pandas_group_by(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(merging, "BULK_PARTS", 5)
    monkeypatch.setattr(quantiles, "MAX_BINS", random.choice([8, 2**23]))
    tile_size = int(random.choice([2, 3, 5, 8, 64]) if seed % 10 else 1)
    shape = tuple(random.integers(3, min(6 * tile_size + 3, 30), 2))
    values = random.normal(0, 30, shape).astype(["f4", "f8", "i2", "i1", "i8"][seed % 5])
    values[random.random(shape) < 0.2] = 99
    files, labels = [], {}
    for name in "abc"[: random.integers(1, 4)]:
        dtype = random.choice(["u1", "i2", "i4", "f4", "i8"])
        cells = random.choice(np.array([7, 0, 100] if dtype == "u1" else [7, -300, 30000], dtype), shape)
        files.append(raster(f"{name}.tif", cells, nodata=7))
        labels[name] = np.where(cells == 7, np.nan, cells)
    keep_missing = seed % 3 == 0
    table = zonal_statistics(
        raster("v.tif", values, nodata=99), files, keep_missing=keep_missing, tile_size=tile_size, **EVERYTHING
    )

    expected = oracles.zonal(np.where(values == 99, np.nan, values.astype(float)), labels, keep_missing=keep_missing)
    assert len(table) == len(expected)
    for name in expected:
        tolerance = 1e-12 if name in ("v_sum", "v_mean", "v_std") else 0
        found = np.ma.filled(table[name].astype(float), np.nan)
        np.testing.assert_allclose(found, expected[name].astype(float), rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("first", "others"), [(100, [256, 700]), sweep(37, [20, 256, 700])])
def test_sums_agree_across_tile_sizes_and_to_the_bit_across_threads(first, others, monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 8)
    random = np.random.default_rng(0)
    files = (
        raster("v.tif", np.full((700, 700), 0.1) + (random.random((700, 700)) < 0.01)),
        raster("g.tif", random.integers(0, 2, (700, 700))),
    )

    def sums(**keywords):
        return zonal_statistics(*files, statistics="sum,std", **keywords).to_pandas()[["v_sum", "v_std"]].to_numpy()

    expected = sums(tile_size=first, threads=1)
    assert sums(tile_size=first, threads=5).tobytes() == expected.tobytes()
    for tile_size in others:
        np.testing.assert_allclose(sums(tile_size=tile_size), expected, rtol=1e-12)


@pytest.mark.parametrize("count", [6, 12])
def test_many_groupers_with_large_labels_stay_sparse(count):
    random = np.random.default_rng(1)
    combinations = np.unique(random.integers(-1_000_000, 1_000_001, (50, count)), axis=0)
    cells = combinations[np.arange(400) % 50].reshape(20, 20, count)
    table = zonal_statistics(groupers=[raster(f"g{n}.tif", cells[:, :, n], "i4") for n in range(count)], tile_size=7)
    assert np.array_equal(np.column_stack([table[f"g{n}"] for n in range(count)]), combinations)
    assert table.columns[count:] == ["cells", "area_m2"]
    assert set(table["cells"]) == {8}


def test_a_sum_does_not_overflow_the_type():
    table = zonal_statistics(
        raster("v.tif", np.full((400, 400), 30000), "i2"), raster("g.tif", np.ones((400, 400)), "u1")
    )
    assert table["v_sum"].tolist() == [4_800_000_000]


@pytest.mark.parametrize("tile_size", [4097, sweep(500), sweep(None)])
def test_a_float32_sum_does_not_stall(tile_size):
    ones = raster("v.tif", np.ones((4097, 4097), "f4"), options=["COMPRESS=DEFLATE", "TILED=YES"])
    assert zonal_statistics(ones, ones, tile_size=tile_size)["v_sum"].tolist() == [16_785_409]


@any_tiling
def test_std_of_large_values(tile_size):
    files = raster("v.tif", 1e8 + np.arange(3)), raster("g.tif", [1, 1, 1])
    assert zonal_statistics(*files, statistics="std", tile_size=tile_size)["v_std"][0] == pytest.approx(
        np.sqrt(2 / 3), 1e-14
    )


@any_tiling
def test_missing_values_remove_no_row_and_no_area(tile_size):
    files = raster("emissions.tif", [5, -1, -1], "f4", -1), raster("year.tif", [1, 1, 2], "u1")
    table = zonal_statistics(*files, statistics="sum,count,coverage", shares=True, tile_size=tile_size)
    assert table.to_pandas().fillna(-1).to_dict("list") == {
        "year": [1, 2],
        "cells": [2, 1],
        "area_m2": [2, 1],
        "share": [2 / 3, 1 / 3],
        "emissions_sum": [5, -1],
        "emissions_count": [1, 0],
        "emissions_coverage": [0.5, 0],
    }
    assert table.warnings == []


def test_each_band_counts_its_own_values():
    values = [raster("a.tif", [[[1, 0, 0, 0]], [[0, 2, 0, 0]]], "u1", 0), raster("b.tif", [0, 0, 3, 0], "u1", 0)]
    table = zonal_statistics(values, raster("g.tif", [1, 1, 2, 3]), statistics="count,median")
    assert table.to_pandas().fillna(-1).to_dict("list") == {
        "g": [1, 2, 3],
        "cells": [2, 1, 1],
        "area_m2": [2, 1, 1],
        "a_b1_count": [1, 0, 0],
        "a_b1_median": [1, -1, -1],
        "a_b2_count": [1, 0, 0],
        "a_b2_median": [2, -1, -1],
        "b_count": [0, 1, 0],
        "b_median": [-1, 3, -1],
    }


def test_nothing_but_nodata_gives_rows_only_for_labels():
    nothing = raster("v.tif", [0, 0], nodata=0)
    table = zonal_statistics(nothing, raster("g.tif", [1, 2]), **EVERYTHING)
    assert table["cells"].tolist() == [1, 1] and np.isnan(table["v_p97_5"]).all()
    table = zonal_statistics("g.tif", nothing, **EVERYTHING)
    assert (len(table), table.columns[-1]) == (0, "g_p97_5")


def test_errors():
    values, zones = raster("v.tif", [1]), vector("z.gpkg", [box(0, 0, 1, 1)], name=["a"])
    for keywords, message in [
        ({"values": values}, "nothing to group by"),
        ({"zones": zones}, "no raster"),
        ({"groupers": values, "statistics": "sum,avg"}, "STATISTICS cannot be 'avg'"),
        ({"groupers": values, "percentiles": "5,150"}, "PERCENTILES is 150"),
        ({"groupers": values, "group_values": "year=1"}, "names 'year', which is not a grouper. The groupers are: v"),
        ({"groupers": values, "nodata": "rain=1"}, "NODATA names 'rain', which is not .* Choose from: v, #1"),
        ({"groupers": values, "nodata": "v=none"}, "NODATA of 'v': 'none' is not a number"),
        ({"groupers": values, "nodata": -99}, "NODATA: cannot read '-99'. Write it like first="),
        ({"groupers": values, "bins": "v=3,1"}, "rising order"),
        ({"groupers": values, "zone_fields": "name"}, "needs ZONES"),
        ({"values": values, "zones": zones, "zone_fields": "nam"}, "no field 'nam'"),
        ({"values": values, "zones": zones, "output": zones}, "is an input"),
    ]:
        with pytest.raises(TerraburnError, match=message):
            zonal_statistics(**keywords)
