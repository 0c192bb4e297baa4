import json
from pathlib import Path

import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.features import validation

from helpers import each_value_once, raster

POINT = {"properties": {"geometry": "round"}, "geometry": {"type": "Point", "coordinates": [0.5, -0.5]}}


def sums(features, before="", encoding="utf-8"):
    Path("z.geojson").write_text(before + json.dumps({"type": "FeatureCollection", "features": features}), encoding)
    return zonal_statistics(raster("v.tif", [7], crs="EPSG:4326"), zones="z.geojson")["v_sum"].tolist()


@each_value_once
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("odd", [{}, {"type": "feature"}])
def test_a_feature_that_gdal_would_leave_out_is_named(monkeypatch, odd, encoding):
    monkeypatch.setattr(validation, "_BYTES_AT_ONCE", 7)
    plain = POINT | {"properties": {}}
    with pytest.raises(TerraburnError, match=r'Feature number 2 of .* lacks "type": "Feature"'):
        sums([plain | {"type": "Feature"}, plain | odd], encoding=encoding)


def test_a_property_may_be_named_geometry():
    assert sums([POINT | {"type": "Feature"}]) == [7]


@pytest.mark.parametrize("form", [{"before": "// sites\n"}, {"encoding": "utf-16"}])
def test_what_keeps_gdal_from_knowing_the_format_is_named(form):
    with pytest.raises(TerraburnError, match="GeoJSON must be in UTF-8, with nothing before its first brace"):
        sums([POINT | {"type": "Feature"}], **form)
