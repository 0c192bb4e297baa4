"""REGION_FIELDS."""

import numpy as np
import pytest
import shapely
import shapely.affinity
import shapely.ops
from osgeo import ogr

from terraburn.core import TerraburnError
from terraburn.core.burning import banks as feature_outlines
from terraburn.core.burning import banks as tile_gaps
from terraburn.core.burning import features

import oracles
from helpers import SMALL_TILES, box, burned_under, rows

HALVES = [box(0, 0, 2, 1), box(2, 0, 4, 1)]


@pytest.mark.parametrize("tile_size", SMALL_TILES)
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


@pytest.mark.parametrize("seed", range(20))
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


@pytest.mark.parametrize("seed", range(8))
def test_a_taper_ignores_the_edges_between_pieces(seed):
    """Cutting a piece again leaves a vertex that misses its neighbour's edge by a rounding error."""
    random = np.random.default_rng(seed)
    lake = shapely.affinity.translate(box(1, 1, 19, 19) - box(12, 12, 20, 20) - box(5, 5, 7, 7), 500_000, 4_000_000)
    pieces = [lake]
    for _ in range(4):
        largest = pieces.pop(np.argmax(shapely.area(pieces)))
        x, y = largest.centroid.coords[0]
        knife = shapely.affinity.rotate(shapely.LineString([(x - 50, y), (x + 50, y)]), random.uniform(0, 180))
        pieces += shapely.ops.split(largest, knife).geoms
    options = {"offset": 4, "taper": 5, "transform": (500_000, 1, 0, 4_000_000, 0, -1), "tile_size": 8}
    whole, _ = burned_under(np.full((20, 20), 10), [lake], **options)
    in_pieces, _ = burned_under(np.full((20, 20), 10), pieces, {"id": [1] * len(pieces)}, region_fields="id", **options)
    assert whole.min() < 7
    np.testing.assert_allclose(
        in_pieces, whole, atol=0.02
    )  # Each crack leaves a notch of 1/100 of a cell in the shore.


def test_only_the_regions_with_a_crack_are_left_to_geos(monkeypatch):
    monkeypatch.setattr(features, "MOST_UNITED_BYTES", 400)
    mended = []
    mend = feature_outlines.outline_of_union
    monkeypatch.setattr(feature_outlines, "outline_of_union", lambda *given: mended.append(given) or mend(*given))
    seams = [4, 3, 4.005, 4]  # Where the second piece of each lake begins. The first ends at 4.
    firsts = [box(0, 8 * lake, 4, 8 * lake + 7) for lake in range(4)]
    seconds = [box(seam, 8 * lake, 7, 8 * lake + 7) for lake, seam in enumerate(seams)]
    options = {"region_fields": "id", "offset": 4, "taper": 2}
    result, _ = burned_under(np.full((32, 7), 10), firsts + seconds, {"id": [0, 1, 2, 3] * 2}, **options)
    assert result[3::8].tolist() == [[9, 7, 6, 6, 6, 7, 9]] * 4
    assert len(mended) == 1


def test_a_bank_is_measured_only_from_those_widths_of_its_region_that_reach_it(monkeypatch):
    asked = []
    nearest = tile_gaps.nearest

    def counting(*arguments):
        found = nearest(*arguments)
        asked.append(len(found.metres))
        return found

    monkeypatch.setattr(tile_gaps, "nearest", counting)
    lines = [shapely.LineString([(x, 0), (x, -5)]) for x in range(10, 400, 10)]
    dem = np.full((5, 400), 10)
    options = {"method": "constant", "burn_value": 5, "width": np.linspace(1, 3, 39), "bank_width": 3}
    as_one, _ = burned_under(dem, lines, {"id": [1] * 39}, region_fields="id", **options)
    assert 0 < sum(asked) <= dem.size
    np.testing.assert_array_equal(as_one, burned_under(dem, lines, **options)[0])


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
