import numpy as np
import pytest
import shapely
from osgeo import ogr

from terraburn.core import TerraburnError, burn_features

import oracles
from helpers import any_tiling, box, burned_under, raster, read, rows, seeds, vector

HALVES = [box(0, 0, 2, 1), box(2, 0, 4, 1)]


@any_tiling
def test_a_lake_in_pieces_has_one_level_and_one_row(tile_size):
    fields = {"name": ["Mere", "Mere"], "sheet": [1, 2]}
    options = {"region_fields": "NAME", "regions": "report.gpkg", "tile_size": tile_size}
    result, summary = burned_under([5, 6, 3, 4], HALVES, fields, **options)
    assert (result.tolist(), summary.region_count, summary.skipped_regions) == ([[3, 3, 3, 3]], 1, 0)
    (row,) = rows("report.gpkg")
    assert (row["name"], row["cells"], row["level"], row["cut_m3"], "sheet" in row) == ("Mere", 4, 3, 6, False)
    with ogr.Open("report.gpkg") as report:
        outline = next(shapely.from_wkt(one.GetGeometryRef().ExportToWkt()) for one in report.GetLayer())
    assert outline.is_valid and outline.equals(box(0, 0, 4, 1))


@pytest.mark.parametrize(
    ("names", "counties", "count"),
    [(["a", "a"], [1, 1], 1), (["a", "a"], [1, 2], 2), ([None, None], [1, 1], 2), (["", ""], [1, 1], 2)],
)
def test_all_fields_must_agree_and_a_missing_value_agrees_with_none(names, counties, count):
    result, summary = burned_under(
        [5, 6, 3, 4], HALVES, {"name": names, "county": counties}, region_fields="name,county"
    )
    assert (summary.region_count, result[0, 0]) == (count, 3 if count == 1 else 5)


@pytest.mark.parametrize("seed", seeds(4, 20))
def test_equals_the_oracle_for_the_united_shapes(seed):
    random = np.random.default_rng(seed)
    shape = (15, 18)
    dem, boxes = random.uniform(20, 30, shape), oracles.cell_boxes(shape)
    centres = shapely.centroid(boxes)
    lines = shapely.linestrings(random.uniform(0, 1, (4, 2, 2)) * (18, -15))
    geometries = [*(oracles.random_polygon(random, (9, 12)) for _ in range(3)), *lines]
    widths, names = random.choice([0, 2.5, 5], 7), random.integers(0, 3, 7)
    gaps = np.array([one.distance(centres) - (0 if one.area else width / 2) for one, width in zip(geometries, widths)])
    are_taken = (gaps <= 0) | [one.intersects(boxes) & (one.area == 0) for one in geometries]
    in_order = list(dict.fromkeys(names))
    regions = [are_taken[names == name].any(axis=0) for name in in_order]
    sample = random.choice(["interior", "shoreline"])
    new, own = oracles.burn(dem, regions, np.ones(len(regions)), statistic="median", sample=sample)

    banks = []
    for name, region, levels in zip(in_order, regions, own):
        gap, level = gaps[names == name].min(axis=0), np.fmin.reduce(levels, axis=None)
        banks.append(np.where(~region & (gap < 3), level + (dem - level) * gap / 3, np.nan))
    expected = np.where(np.any(regions, axis=0), new, oracles.winning(banks, dem))
    options = {"statistic": "median", "sample": sample, "offset": 1, "width": widths, "bank_width": 3, "regions": True}
    tile_size = int(random.choice([2, 5, 64]))
    result, summary = burned_under(
        dem, geometries, {"name": names.tolist()}, region_fields=["name"], tile_size=tile_size, **options
    )
    np.testing.assert_allclose(result, np.where(np.isnan(expected), dem, expected))
    assert summary.regions["name"].tolist() == in_order
    assert summary.regions["cells"].tolist() == [region.sum() for region in regions]
    np.testing.assert_allclose(summary.regions["cut_m3"], np.fmax(dem - np.fmin(own, banks), 0).sum(axis=(1, 2)))


@pytest.mark.parametrize("parameter", ["offset", "bank_width", "taper"])
def test_pieces_that_disagree_are_an_error(parameter):
    with pytest.raises(TerraburnError, match=f"number 1 and 2, but their {parameter.upper()} is 1 and 2.5"):
        burned_under([5, 6, 3, 4], HALVES, {"name": ["a", "a"]}, region_fields="name", **{parameter: [1, 2.5]})


def test_pieces_with_another_z_are_an_error():
    with pytest.raises(TerraburnError, match="their Z is 4 and 5"):
        burned_under([5] * 4, shapely.force_3d(HALVES, [4, 5]), {"name": ["a", "a"]}, region_fields="name", method="z")


def test_a_piece_that_is_skipped_leaves_the_rest_of_its_region():
    fields = {"name": ["a", "a", "a", "b"], "depth": [None, 1, 7, 1]}
    options = {"region_fields": "name", "offset": "depth", "regions": True}
    result, summary = burned_under([2, 6, 3, 4], [*HALVES, None, box(6, 0, 7, 1)], fields, **options)
    assert (result.tolist(), summary.region_count, summary.skipped_regions) == ([[2, 6, 2, 2]], 2, 1)
    assert [warning[:14] for warning in summary.warnings] == ["1 of 4 feature", "1 of 4 feature", "1 of 2 region("]


@pytest.mark.parametrize("method", ["statistic", "relative"])
def test_portions_change_neither_the_cells_nor_the_report(method, monkeypatch):
    random = np.random.default_rng(0)
    polygons = [oracles.random_polygon(random, (15, 15)) for _ in range(8)]
    files = (
        raster("dem.tif", random.uniform(0, 9, (15, 15)), nodata=-1),
        vector("f.gpkg", polygons, depth=list(range(8))),
    )
    options = {"method": method, "burn_value": "depth", "regions": True}
    whole = burn_features(*files, "whole.tif", **options)
    monkeypatch.setattr("terraburn.core.burning.regions.MOST_CELLS", 4)
    parts = burn_features(*files, "parts.tif", **options)
    assert np.array_equal(read("whole.tif"), read("parts.tif")) and whole.burned_cells == parts.burned_cells > 50
    np.testing.assert_allclose(whole.regions.to_pandas(), parts.regions.to_pandas())
