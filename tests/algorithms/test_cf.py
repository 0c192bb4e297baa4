"""A layer of gridded science data gives what its variable holds, also where QGIS draws it otherwise."""

import fields
import pytest
import shapely
import xarray as xr
from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer

from helpers import UTM, vector


@pytest.mark.parametrize("seed", range(60))
def test_one_field_written_in_many_ways(seed, processing, log):
    field = fields.written(seed)
    parameters = {"VALUES": [QgsRasterLayer(field.name, "v")], "GROUPERS": [field.groupers], "BAND_LAYOUT": "rows"}
    parameters |= {"STATISTICS": ["count", "sum"], "OUTPUT": "TEMPORARY_OUTPUT"}
    rows = list(processing.run("terraburn:zonalstatistics", parameters, feedback=log)["OUTPUT"].getFeatures())
    columns = {name: [row[name] for row in rows] for name in ("v_count", "v_sum")}
    fields.check(columns | {"time": [row["time"].toPyDateTime() for row in rows]}, field)
    assert not log.warnings
    assert any("mm" in line for line in log.infos)


def test_the_crs_of_the_layer_places_axes_in_kilometres(processing, log):
    coordinates = {"y": ("y", [1.5, 0.5], {"units": "km"}), "x": ("x", [0.5, 1.5], {"units": "km"})}
    xr.Dataset({"v": (("y", "x"), [[1.0, 2], [3, 4]])}, coordinates).to_netcdf("v.nc")
    layer = QgsRasterLayer("v.nc", "v")
    layer.setCrs(QgsCoordinateReferenceSystem(UTM))
    parameters = {"VALUES": [layer], "ZONES": vector("z.gpkg", [shapely.box(0, 0, 1000, 1000)]), "OUTPUT": "memory:"}
    (row,) = processing.run("terraburn:zonalstatistics", parameters, feedback=log)["OUTPUT"].getFeatures()
    assert row["v_mean"] == 3
    assert "'v': Coordinates in km are multiplied by 1000." in log.infos
