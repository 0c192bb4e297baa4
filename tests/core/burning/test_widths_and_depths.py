from pathlib import Path

import pytest

from terraburn.core import TerraburnError, burn_features, burn_rivers, zonal_statistics

from helpers import box, burned_under, each_value_once, raster, read, vector


def burned(**keywords):
    fields = {"Depth2": [1.5, 2.0], "text": [" 3.5", ""], "comma": ["3,5", "1"], "negative": [1, -1]}
    features = vector("f.gpkg", [box(0, 0, 1, 1), box(1, 0, 2, 1)], **fields)
    burn_features(raster("dem.tif", [9.0, 9.0]), features, "out.tif", method="constant", **keywords)
    return read("out.tif")[0].tolist()


@pytest.mark.parametrize(
    ("given", "expected"),
    [(4, [4, 4]), ("-1e1", [-10, -10]), ("depth2", [1.5, 2]), ("text", [3.5, 9]), ([1, None], [1, 9])],
)
def test_numbers_fields_and_sequences(given, expected):
    assert burned(burn_value=given) == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs BURN_VALUE"),
        ({"burn_value": "dept"}, "no field 'dept'. Its fields are: fid, Depth2"),
        ({"burn_value": "comma"}, "decimal comma"),
        ({"burn_value": "2,5"}, "decimal comma"),
        ({"burn_value": [1]}, "1 numbers for 2 features"),
        ({"burn_value": 1, "width": "negative"}, "WIDTH is -1.0, but must be 0 or more"),
    ],
)
def test_errors(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        burned(**keywords)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"side_slope": 2}, "SIDE_SLOPE needs BANK_WIDTH"),
        ({"side_slope": 0, "bank_width": 1}, "SIDE_SLOPE is 0, but must be more than 0"),
        ({"side_slope": "minus", "bank_width": 1}, "SIDE_SLOPE is -1, but must be more than 0"),
        ({"bank_width": -1}, "BANK_WIDTH is -1, but must be 0 or more"),
        ({"taper": "minus"}, "TAPER is -1.0, but must be 0 or more"),
        ({"end_radius": -1}, "END_RADIUS is -1, but must be 0 or more"),
        ({"bank_width": "wide"}, "BANK_WIDTH: .* has no field 'wide'. Its fields are: fid, minus"),
        ({"region_fields": "minus,name"}, "REGION_FIELDS: .* has no field 'name'"),
    ],
)
def test_a_wrong_length_slope_or_field_is_an_error(options, message):
    with pytest.raises(TerraburnError, match=message):
        burned_under([5, 5], [box(0, 0, 1, 1)], {"minus": [-1]}, **options)
    assert not Path("out.tif").exists()


@pytest.mark.parametrize(
    ("geometry", "options", "message", "expected"),
    [
        (
            box(0, 0, 1, 1),
            {"method": "constant", "burn_value": 1, "taper": 9},
            "TAPER does nothing with METHOD",
            [1, 3],
        ),
        (box(0, 0, 2, 1), {"taper": 9}, "TAPER does nothing while OFFSET is 0", [3, 3]),
        ("POINT (0.5 -0.5)", {"offset": 1, "taper": 9}, "TAPER shapes only the beds of polygons", [4, 3]),
        (box(0, 0, 2, 1), {"end_radius": 2}, "END_RADIUS does nothing with METHOD 'statistic'", [3, 3]),
        (box(0, 0, 2, 1), {"side_slope": 2, "bank_width": [0]}, "SIDE_SLOPE does nothing", [3, 3]),
        (box(0, 0, 1, 1), {"side_slope": [None], "bank_width": 1}, "1 feature(s) have a NULL SIDE_SLOPE", [5, 4]),
        (box(0, 0, 2, 1), {"bank_width": [None]}, "1 of 1 feature(s) were skipped because they have a NULL", [5, 3]),
    ],
)
def test_a_length_or_slope_that_is_set_in_vain_is_a_warning(geometry, options, message, expected):
    result, summary = burned_under([5, 3], [geometry], **options)
    (warning,) = summary.warnings
    assert warning.startswith(message)
    assert result.tolist() == [expected]


@each_value_once
@pytest.mark.parametrize("bad", ["3 m", "2,5", "-1"])
@pytest.mark.parametrize("keyword", ["width", "bank_width", "side_slope", "taper"])
def test_a_bad_value_is_named_with_its_field_and_its_feature(keyword, bad):
    options = {"offset": 1, "bank_width": 1, keyword: "size"}
    with pytest.raises(TerraburnError, match=rf"field 'size' for feature number 2 of '.*gpkg'. {keyword.upper()}"):
        burned_under([5, 5], [box(0, 0, 1, 1), box(1, 0, 2, 1)], {"size": ["1", bad]}, **options)


def test_a_bad_value_in_a_sequence_is_named_with_its_feature():
    with pytest.raises(TerraburnError, match="sequence BURN_VALUE for feature number 2"):
        burned(burn_value=[1, "deep"])


def test_rivers_and_zones_name_the_field_and_the_feature_too():
    lines = vector("l.gpkg", ["LINESTRING (0.5 -0.5, 1.5 -0.5)"] * 2, size=["1", "3 m"], gap=[1.0, None])
    dem = raster("dem.tif", [9.0, 8.0])
    with pytest.raises(TerraburnError, match=r"field 'size' for feature number 2 .* DEPTH: '3 m'"):
        burn_rivers(dem, lines, "out.tif", depth="size")
    with pytest.raises(TerraburnError, match=r"field 'size' for feature number 2 .* WIDTH: '3 m'"):
        zonal_statistics(dem, zones=lines, width="size")
    assert "field 'gap' for feature number 2" in burn_rivers(dem, lines, "out.tif", depth="gap").warnings[0]
    assert "number 2 in 'gap'" in zonal_statistics(dem, zones=lines, width="gap").warnings[0]


@pytest.mark.parametrize("keyword", ["offset", "bank_width", "side_slope", "taper"])
def test_a_null_is_named_with_its_field_and_its_feature(keyword):
    options = {"offset": 1, "bank_width": 1, keyword: "size"}
    _, summary = burned_under([5, 5], [box(0, 0, 1, 1), box(1, 0, 2, 1)], {"size": [1.0, None]}, **options)
    assert any("NULL is in the field 'size' for feature number 2" in warning for warning in summary.warnings)


def test_pieces_that_disagree_are_named_with_the_field():
    fields = {"lake": ["a", "a"], "size": [1.0, 2.0]}
    with pytest.raises(TerraburnError, match=r"number 1 and 2, but their OFFSET \(from 'size'\) is 1 and 2"):
        burned_under([5, 5], [box(0, 0, 1, 1), box(1, 0, 2, 1)], fields, offset="size", region_fields="lake")
