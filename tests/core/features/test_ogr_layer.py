import json
import re
from pathlib import Path

import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics

from helpers import box, raster, rows, vector
from servers import bucket_source, keep_requests_local, serving


def test_one_of_several_layers_must_be_named():
    vector("both.gpkg", [box(0, 0, 1, 1)], layer_name="lakes")
    vector("both.gpkg", [box(1, 0, 2, 1)], layer_name="roads")
    values = raster("v.tif", [1, 2])
    with pytest.raises(TerraburnError, match="layers lakes, roads"):
        zonal_statistics(values, zones="both.gpkg")
    assert zonal_statistics(values, zones="both.gpkg|layername=roads")["v_sum"].tolist() == [2]


@pytest.mark.parametrize("source", ["z.geojson", "z.gpkg"])
@pytest.mark.parametrize("output", ["out.gpkg", "out.csv"])
def test_attributes_of_every_type_come_through(source, output):
    full = {
        "n": 2**40,
        "x": 0.5,
        "ok": True,
        "text": "é",
        "day": "2020-02-29",
        "at": "2020-02-29T10:30:00",
        "t": "10:30:00",
    }
    shape = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, -1], [0, -1], [0, 0]]]}
    features = [{"type": "Feature", "geometry": shape, "properties": one} for one in (full, dict.fromkeys(full))]
    Path("z.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with gdal.quiet_errors():
        gdal.VectorTranslate("z.gpkg", "z.geojson")
    zonal_statistics(raster("v.tif", [1], crs="EPSG:4326"), zones=source, output=output)
    first, second = rows(output)
    assert [first[name] for name in full] == [2**40, 0.5, True, "é", "2020/02/29", "2020/02/29 10:30:00", "10:30:00"]
    assert not any(second[name] for name in full)


def test_open_options_are_applied():
    Path("zones.csv").write_text('shape,name\n"POLYGON ((0 0, 2 0, 2 -1, 0 -1, 0 0))",a\n')
    table = zonal_statistics(raster("v.tif", [1, 2, 4]), zones="zones.csv|option:GEOM_POSSIBLE_NAMES=shape")
    assert table["v_sum"].tolist() == [3]
    assert table["shape"][0].startswith("POLYGON")


def test_features_in_a_bucket_are_read_and_the_secret_goes_nowhere(monkeypatch):
    Path("bucket").mkdir()
    vector("bucket/z.gpkg", [box(0, 0, 2, 1), None])
    dem = raster("v.tif", [1, 2, 4], "f4", -1)
    with serving() as server:
        keep_requests_local(monkeypatch, server)
        server.password = "KEYTOHIDE"
        source = bucket_source(server, "bucket/z.gpkg", "KEYTOHIDE")
        assert zonal_statistics(dem, zones=source)["cells"].tolist() == [2, 0]
        for wrong in (f"{source}|subset=1", f"{source}|layername=none", source.replace("z.gpkg", "z.gpkg.lost")):
            with pytest.raises(TerraburnError, match=r"bucket/z\.gpkg") as raised:
                zonal_statistics(dem, zones=wrong)
            assert not re.search("KEYTOHID|hush", str(raised.value))


def test_what_gdal_warns_of_reaches_the_log():
    zones = vector("z.gpkg", [box(0, 0, 1, 1)])
    (warning,) = zonal_statistics(raster("v.tif", [1]), zones=f"{zones}|option:NO_SUCH_OPTION=1").warnings
    assert "GDAL warns: " in warning and "NO_SUCH_OPTION" in warning
