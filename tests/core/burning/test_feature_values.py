import pytest

from terraburn.core import TerraburnError, burn_features

from helpers import box, raster, read, vector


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
