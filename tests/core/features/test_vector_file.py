import json
from pathlib import Path

import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics

from helpers import box, raster, rows, vector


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
