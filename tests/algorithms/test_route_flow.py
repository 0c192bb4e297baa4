import numpy as np
import pytest
from qgis.core import QgsApplication, QgsProcessingException, QgsRenderContext

from drained import scene
from helpers import raster, read, rows, vector
from routed import E, routed

OUTPUTS = ("STREAMS", "CATCHMENTS", "DIRECTION", "ACCUMULATION", "BASINS", "HAND")


@pytest.fixture
def run(processing):
    def run(dem=None, loads=False, feedback=None, **parameters):
        inputs = {"INPUT": raster("lidar.tif", scene(0, "rough")[1] if dem is None else dem, "f4"), "THRESHOLD": 9e-6}
        start = processing.runAndLoadResults if loads else processing.run
        return start("terraburn:routeflow", inputs | parameters, feedback=feedback)

    return run


def test_the_dialog_asks_for_streams_and_catchments(processing):
    algorithm = QgsApplication.processingRegistry().algorithmById("terraburn:routeflow")
    made = [one.name() for one in algorithm.destinationParameterDefinitions() if one.createByDefault()]
    assert made == ["STREAMS", "CATCHMENTS"]


def test_temporary_layers_hold_what_python_gives(run, log):
    result = run(feedback=log, STREAMS="TEMPORARY_OUTPUT", CATCHMENTS="TEMPORARY_OUTPUT")
    expected = routed(scene(0, "rough")[1], cells=9)
    assert set(result) == {"STREAMS", "CATCHMENTS"}
    for layer, table in ((result["STREAMS"], expected.streams), (result["CATCHMENTS"], expected.catchments)):
        assert [
            bytes(feature.geometry().asWkb()) for feature in layer.getFeatures()
        ] == table.geometry.to_wkb().tolist()
        assert [feature["next_id"] or 0 for feature in layer.getFeatures()] == table.next_id.fillna(0).tolist()
    count = len(expected.streams)
    assert f"Routed the flow. Found {count} reach(es). Found {count} catchment(s)." in log.infos
    assert (log.warnings, log.percents) == ([], sorted(log.percents))


def test_parameters_reach_the_engine(run):
    given = {"D8": True, "UNIT": "cells", "WEIGHTS": raster("rain.tif", [1, 2, 4], "f4"), "SNAP": 0}
    gauges = vector("gauges.gpkg", ["POINT (1.5 -0.5)"], name=["Mill"])
    result = run([E, E, E], OUTLETS=gauges, ACCUMULATION="sums.tif", CATCHMENTS="catchments.gpkg", **given)
    assert (read("sums.tif").tolist(), result["MAX_ACCUMULATION"]) == ([[1, 3, 7]], 7)
    assert rows("catchments.gpkg") == [
        {"name": "Mill", "id": 1, "next_id": None, "area_km2": 2e-6, "longest_path_m": 1, "moved_m": 0}
    ]


def test_a_run_without_outputs_is_refused(run):
    with pytest.raises(QgsProcessingException, match="No output is asked for"):
        run()


@pytest.mark.parametrize("threshold", [9e-6, 1])
def test_all_results_load_with_names_and_styles(threshold, run, project):
    run(loads=True, THRESHOLD=threshold, **dict.fromkeys(OUTPUTS, "TEMPORARY_OUTPUT"))
    layers = {layer.name().removeprefix("lidar_").upper(): layer for layer in project.mapLayers().values()}
    assert set(layers) == set(OUTPUTS)
    streams, catchments = layers["STREAMS"], layers["CATCHMENTS"]
    assert [layer.geometryType().name for layer in (streams, catchments)] == ["Line", "Polygon"]
    renderer, context = streams.renderer().clone(), QgsRenderContext()
    renderer.startRender(context, streams.fields())
    widths = {one["strahler"]: renderer.symbolForFeature(one, context).width() for one in streams.getFeatures()}
    renderer.stopRender(context)
    assert widths == ({} if threshold == 1 else {1: 0.25, 2: 0.5, 3: 0.75})
    steps = [
        item.value for item in layers["ACCUMULATION"].renderer().shader().rasterShaderFunction().colorRampItemList()
    ]
    assert np.diff(np.log10(steps)) == pytest.approx(1)
    assert steps[-2] < read(layers["ACCUMULATION"].source()).max() <= steps[-1]
    assert [one.label for one in layers["DIRECTION"].renderer().classes()][:3] == ["0 Outlet", "1 East", "2 South-east"]
