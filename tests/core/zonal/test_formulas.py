"""Formulas in a whole run: their names, bands, dates and grids."""

from collections import Counter

import numpy as np
import pytest
from cubes import PLACE, cube, days
from osgeo import gdal

from terraburn.core import Cancelled, TerraburnError, zonal_statistics
from terraburn.core.engine import tiling
from terraburn.core.rasters import derived, periods
from terraburn.core.rasters.gdal_file import GdalRaster

from arrays import Counted, columns_of, placed
from helpers import TILED, box, raster, vector


def described(path, cells, *descriptions, **keywords):
    with gdal.Open(raster(path, cells, "u2", **keywords), gdal.GA_Update) as file:
        for number, description in enumerate(descriptions, 1):
            file.GetRasterBand(number).SetDescription(description)
    return path


@pytest.fixture
def everywhere():
    return {"zones": vector("zones.gpkg", [box(0, 0, 4, 1)]), "cell_rule": "center"}


@pytest.mark.parametrize(
    "formulas",
    [
        "ndvi=(s2.B08-s2.B04)/(s2.B08+s2.B04)",
        {"ndvi": '(S2@2-"s2.tif".b04)/(A@2+"s2@1")'},
        "ndvi=_less/_more\n_less=s2.B08-s2.B04\n_more=s2.B08+s2.B04",
    ],
)
def test_ndvi(formulas, everywhere):
    s2 = described("s2.tif", [[[1, 2, 0]], [[3, 2, 0]]], "B04", "B08")
    table = zonal_statistics(value_formulas=formulas, formula_inputs=s2, statistics="mean,count", **everywhere)
    assert columns_of(table) == {"fid": [1], "cells": [3], "area_m2": [3], "ndvi_mean": [0.25], "ndvi_count": [2]}


def test_formulas_use_values_groupers_and_each_other():
    values, cover = raster("tree mass.tif", [1, 2, 4, 8]), raster("cover.tif", [10, 40, 40, -9999], "i2")
    table = zonal_statistics(
        values,
        cover,
        value_formulas='kept="tree mass"*forest',
        grouper_formulas="forest=cover>=30",
        statistics="sum",
        keep_missing=True,
    )
    assert table.columns == ["cover", "forest", "cells", "area_m2", "tree mass_sum", "kept_sum"]
    assert (table["cover"].tolist(), table["forest"].tolist()) == ([-9999, 10, 40], [None, 0, 1])
    np.testing.assert_array_equal(table["kept_sum"], [np.nan, 0, 6])
    assert "-9999 in 'forest'" in table.warnings[0]


def test_labels_are_integers_where_they_are_whole():
    cover = raster("cover.tif", [3, 5], "u1")
    table = zonal_statistics(formula_inputs=cover, grouper_formulas="cover=cover*100-400; half=A/2", pivot="#1")
    assert table["half"].tolist() == [1.5, 2.5]
    assert table.columns[1:3] == ["cells_-100", "cells_100"]


def test_a_name_for_a_band_keeps_its_classes_and_takes_nodata():
    for year, cells, names in ((2010, [1, 1, 2], ["", "Grass", "Wood"]), (2020, [1, 2, 9], ["", "Field", "Town"])):
        with gdal.Open(raster(f"cover_{year}.tif", cells, "u1"), gdal.GA_Update) as file:
            file.GetRasterBand(1).SetCategoryNames(names)
    table = zonal_statistics(grouper_formulas='from="cover_*.tif".2010; to="cover_*.tif"@2', nodata="#2=9")
    assert (table["from_label"].tolist(), table["to_label"].tolist()) == (["Grass", "Grass"], ["Field", "Town"])


def test_bands_by_description(everywhere):
    s2 = described("s2.tif", [[[1]], [[2]], [[3]]], "B04", "near infrared", "1")
    for bands, numbers in (("s2=near infrared, b04", [2, 1]), ('s2="1",1-2', [3, 1, 2]), ({"s2": ["B04"]}, [1])):
        assert zonal_statistics(s2, bands=bands, band_layout="rows", **everywhere)["s2_sum"].tolist() == numbers
    assert zonal_statistics(groupers=s2, bands="s2=near infrared")["s2"].tolist() == [2]
    with pytest.raises(TerraburnError, match=r"'s2' has no band 'B05'. Choose from: B04, near infrared, 1"):
        zonal_statistics(s2, bands="s2=B05", **everywhere)


def test_each_date_has_its_own_bands_and_its_own_mask(everywhere):
    for day, near in ((1, 3), (6, 7), (11, 9)):
        described(f"s2_202001{day:02}.tif", [[[1, 1]], [[near, 1]]], "B04", "B08")
    for day, clouds in ((1, [0, 1]), (11, [0, 0]), (16, [1, 1])):
        raster(f"cloud_202001{day:02}.tif", clouds, "u1")
    formula = 'ndvi=if("cloud_*.tif", null, (s2.B08-s2@1)/(s2@2+s2.B04))'
    table = zonal_statistics(value_formulas=formula, formula_inputs="s2_*.tif", **everywhere)
    assert (table["time"].astype("M8[D]").astype(str).tolist(), table["ndvi_mean"].tolist()) == (
        ["2020-01-01", "2020-01-11"],
        [0.5, 0.4],
    )
    assert "leaves out 2 date(s)" in table.warnings[0]


def test_one_band_goes_into_every_date():
    keywords = {"groupers": raster("g.tif", np.ones((2, 2)), **PLACE), "band_layout": "rows", "statistics": "max"}
    rain = cube("rain.nc", time=days(0, 1, 2))
    table = zonal_statistics(value_formulas="more=rain-rain@1", formula_inputs=rain, dates="2020-01-02..", **keywords)
    assert table["more_max"].tolist() == [1, 2]


def test_operands_with_other_extents_join_up(everywhere):
    operands = [raster("a.tif", [1, 2]), raster("b.tif", [10, 20, 30], transform=(1, 1, 0, 0, 0, -1))]
    table = zonal_statistics(value_formulas="both=a+b; any=coalesce(a, b)", formula_inputs=operands, **everywhere)
    assert (table["both_sum"][0], table["any_sum"][0]) == (12, 53)


def test_a_coarser_operand_is_not_counted_many_times(everywhere):
    operands = [raster("people.tif", [100], transform=(0, 4, 0, 0, 0, -1)), raster("depth.tif", [0, 0, 0, 2])]
    keywords = {"value_formulas": "wet=people*(depth>1)", "formula_inputs": operands, **everywhere}
    with pytest.raises(TerraburnError, match="Turn on ALIGN"):
        zonal_statistics(**keywords)
    with pytest.raises(TerraburnError, match="would count a cell of 'people' many times"):
        zonal_statistics(**keywords, align=True)
    table = zonal_statistics(**keywords, align=True, resampling="sum")
    assert (table["wet_sum"].tolist(), table.warnings) == ([25], [])
    assert zonal_statistics(**keywords, align=True, statistics="max")["wet_max"].tolist() == [100]
    keywords["value_formulas"] = "deep=if(people>50, depth, null)"
    assert zonal_statistics(**keywords, align=True)["deep_sum"].tolist() == [2]


@pytest.mark.parametrize(
    ("formulas", "total"),
    [
        ("v=people*(people>50)*(depth>1)", 25),
        ("_many=people>50; v=_many*depth", 2),
        ("_both=people*share; v=_both*(depth>1)", 12.5),
        ("v=(people+share)*(depth>1)", 25.125),
    ],
)
def test_only_amounts_are_divided_among_smaller_cells(formulas, total, everywhere):
    coarse = {"transform": (0, 4, 0, 0, 0, -1)}
    operands = [raster("people.tif", [100], **coarse), raster("share.tif", [0.5], **coarse)]
    operands.append(raster("depth.tif", [0, 0, 0, 2]))
    keywords = {"formula_inputs": operands, "align": True, "resampling": "sum", **everywhere}
    table = zonal_statistics(value_formulas=formulas, grouper_formulas="_p=people+0*depth; g=_p+0", **keywords)
    assert (table["v_sum"].tolist(), table["g"].tolist()) == ([total], [100])
    with pytest.raises(TerraburnError, match="would divide both factors"):
        zonal_statistics(value_formulas="v=people*share*(depth>1)", **keywords)


@pytest.mark.parametrize("stored", [{"cells": [0.7, 0.2]}, {"cells": [7, 2], "dtype": "i2", "scale": (0.1, 0)}])
@pytest.mark.parametrize("masked", ["if(a>0, a, null)", "coalesce(a, 0)", "max(a, 0)", "abs(-a)"])
def test_a_threshold_is_rounded_like_the_cells_behind_a_mask(stored, masked):
    a = raster("a.tif", stored["cells"], stored.get("dtype", "f4"), scale=stored.get("scale"))
    formulas = f"within={masked}=0.7; after=m=0.7; m={masked}; n=m"
    keywords = {"formula_inputs": a, "grouper_formulas": formulas}
    table = zonal_statistics(**keywords, bins="n=0,0.7,1", group_values="m=0.7")
    assert [table[name].tolist() for name in ("within", "after", "n", "cells")] == [[1], [1], [0.7], [1]]


def test_nodata_holds_only_for_the_formula_that_it_names_and_a_file_is_read_once(everywhere, monkeypatch):
    raster("a.tif", [1, 2])
    reads = counted_reads(monkeypatch)
    table = zonal_statistics(value_formulas='p="a.tif"; q="a.tif"; r=1*"./a.tif"', nodata="p=1", **everywhere)
    assert [table[f"{name}_sum"][0] for name in "pqr"] == [2, 3, 3]
    assert list(reads.values()) == [2]


def test_empty_space_is_skipped_unless_the_formula_fills_it(monkeypatch):
    gdal.BuildVRT("wide.vrt", [raster("v.tif", np.ones((4, 4)), nodata=-1)], outputBounds=(0, -64, 64, 0))
    reads = counted_reads(monkeypatch)
    keywords = {"formula_inputs": "wide.vrt", "tile_size": 16}
    assert (
        zonal_statistics(value_formulas="v=wide*2", zones=vector("z.gpkg", [box(0, 0, 64, 64)]), **keywords)["v_sum"]
        == 32
    )
    assert sum(reads.values()) == 1
    assert zonal_statistics(grouper_formulas="gap=isnull(wide)", **keywords)["cells"].tolist() == [16, 4080]


def counted_reads(monkeypatch):
    """By file and window."""
    reads, read = Counter(), GdalRaster.read

    def counting(self, window, places):
        reads[self.name, window] += 1
        return read(self, window, places)

    monkeypatch.setattr(GdalRaster, "read", counting)
    return reads


@pytest.mark.parametrize("period", ["none", "month", "all"])
def test_each_block_is_read_once_however_many_formulas_use_it(period, monkeypatch):
    for module, name in ((tiling, "BATCH_BYTES"), (periods, "CELLS_AT_ONCE"), (derived, "MOST_KEPT_BYTES")):
        monkeypatch.setattr(module, name, 1)
    dates = np.datetime64("2020-01-20") + np.arange(25)
    for date in dates:
        raster(f"s2_{date}.tif", np.ones((3, 16, 32)), options=TILED)
    mask = raster("mask.tif", np.ones((16, 32)), options=TILED)
    reads = counted_reads(monkeypatch)
    formulas = "a=(s2@1+s2@2)*mask; b=s2@3*wet; c=a+b"
    keywords = {"grouper_formulas": "wet=mask>0", "formula_inputs": "s2_*.tif", "period": period, "tile_size": 16}
    table = zonal_statistics(groupers=mask, value_formulas=formulas, **keywords)
    assert set(table["c_mean"]) == {3}
    assert (len(reads), set(reads.values())) == (2 * (len(dates) + 1), {1})


def test_each_chunk_on_dask_is_computed_once():
    a, b = (Counted(placed(np.ones((3, 4, 4)), name), {"time": 1, "x": 2}) for name in "ab")
    table = zonal_statistics(
        value_formulas="p=a+b; q=a-b@3", grouper_formulas="g=b@2", formula_inputs=[a.array, b.array]
    )
    assert (table["p_b3_sum"][0], table["q_b1_sum"][0]) == (32, 0)
    assert [one.times for one in (a, b)] == [[1] * 6] * 2


def test_a_checkpoint_tells_formulas_and_bands_apart(everywhere):
    keywords = {
        "formula_inputs": raster("s.tif", [[[1] * 4], [[2] * 4]]),
        "checkpoint": "kept",
        "tile_size": 1,
        **everywhere,
    }
    for formula, total in (("v=s@1", 4), ("v=s@2", 8), ("v=s@2+1", 12), ("v=s@2+2", 16), ("v=s@1+2", 12)):
        assert zonal_statistics(value_formulas=formula, **keywords)["v_sum"] == total
        with pytest.raises(Cancelled):
            zonal_statistics(value_formulas=formula, **keywords, progress=lambda fraction, _: fraction < 0.95)


CHAIN = "f0=cover;" + ";".join(f"f{number + 1}=f{number}+1" for number in range(10))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (
            {"value_formulas": "v=1+cuver; w=cover"},
            r"character 3 \(cuver\): there is no raster 'cuver'. The names are: cover, s2, w\.",
        ),
        ({"value_formulas": "v=s2@3"}, "'s2' has no band 3. Choose from 1 to 2"),
        ({"value_formulas": "v=s2.B05"}, "character 1 .* Choose from: B04, B08"),
        ({"value_formulas": 'v="nowhere/*.tif"'}, "formula 'v'.* No raster matches"),
        ({"value_formulas": "v=w+1; w=v"}, "Break the circle"),
        ({"value_formulas": "v=s2; V=s2"}, "two formulas are called"),
        ({"value_formulas": "s2=cover; v=s2+1"}, "'s2' is ambiguous"),
        ({"grouper_formulas": "cover=s2@1"}, "a raster beside it is called 'cover' too"),
        ({"grouper_formulas": "g=s2>1"}, "'g' has 2 bands, but the labels come from one"),
        ({"value_formulas": 'v=s2+"three.tif"'}, "equally many bands, or one, but 's2' has 2 and 'three' has 3"),
        ({"value_formulas": "v=cover+1", "nodata": "v=2"}, "NODATA names 'v', which is not just a path"),
        ({"value_formulas": "v=cover=1 or 2"}, r"character 12 \(2\): a number alone is no condition"),
        ({"bins": {"cover>": [1]}}, "BINS names 'cover>', which is not a grouper"),
        ({"value_formulas": CHAIN}, "more than 10 formulas use each other"),
        ({"value_formulas": ";".join(CHAIN.split(";")[::-1])}, "more than 10 formulas use each other"),
        ({"value_formulas": {"v": np.ones(2)}}, "takes text"),
    ],
)
def test_refusals(keywords, message):
    raster("three.tif", np.ones((3, 1, 1)))
    inputs = {"groupers": raster("cover.tif", [1]), "formula_inputs": described("s2.tif", [[[1]], [[2]]], "B04", "B08")}
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(**inputs | keywords)


def test_an_input_that_no_formula_uses_is_reported():
    table = zonal_statistics(groupers=raster("g.tif", [1]), formula_inputs=raster("spare.tif", [1]))
    assert table.warnings == ["No formula uses 'spare' of FORMULA_INPUTS, so it plays no part."]
