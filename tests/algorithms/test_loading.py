import os
import sys

import pytest
from qgis.core import (
    QgsApplication,
    QgsHillshadeRenderer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
)

from terraburn.tools.samples import write_samples

from helpers import ROOT, read, vector

TEMPORARY = "TEMPORARY_OUTPUT"


def names_in(project):
    return sorted(layer.name() for layer in project.mapLayers().values())


def test_burns_are_named_after_their_inputs(processing, project, dem):
    rivers = vector("creeks.gpkg", ["LINESTRING (0.5 -0.5, 3.5 -0.5)"])
    outputs = dict.fromkeys(("OUTPUT", "CHANGE", "REGIONS", "PROFILE"), TEMPORARY)
    processing.runAndLoadResults(
        "terraburn:burnrivers", {"INPUT": QgsRasterLayer(dem, "lidar"), "RIVERS": rivers, **outputs}
    )
    assert names_in(project) == ["creeks_profile", "creeks_report", "lidar_burned", "lidar_change"]


def test_a_table_is_named_after_its_zones_or_raster_and_a_map_after_its_column(
    processing, project, dem, mask, polygons
):
    for given in ({"GROUPERS": [mask]}, {"ZONES": polygons}, {"ZONES": polygons, "KEEP_GEOMETRY": True}):
        parameters = {"VALUES": [dem], "STATISTICS": ["mean"], "OUTPUT": TEMPORARY}
        processing.runAndLoadResults("terraburn:zonalstatistics", parameters | given)
    assert names_in(project) == ["dem_statistics", "polygons_dem_mean", "polygons_statistics"]


def test_a_name_that_the_user_gave_stays(processing, project, dem, mask):
    named = QgsProcessingOutputLayerDefinition(TEMPORARY, project)
    named.destinationName = "mine"
    processing.runAndLoadResults("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": named})
    assert names_in(project) == ["mine"]


def test_the_dems_style_comes_through_three_steps_of_a_model(processing, project, tmp_path):
    write_samples(tmp_path)
    model = QgsProcessingModelAlgorithm()
    model.fromFile(str(ROOT / "models" / "condition_dem.model3"))
    dem = QgsRasterLayer("valley/dem.tif", "valley")
    dem.setRenderer(QgsHillshadeRenderer(dem.dataProvider(), 1, 123, 45))
    inputs = {name.upper(): f"valley/{name}.gpkg" for name in ("lakes", "culverts", "rivers")}
    outputs = dict.fromkeys(("conditioned_dem", "report_of_rivers"), TEMPORARY)
    processing.runAndLoadResults(model, {"DEM": dem, "RIVER_WIDTH": 12, **inputs, **outputs})
    assert project.mapLayersByName("Conditioned DEM")[0].renderer().azimuth() == 123
    assert project.mapLayersByName("Report of rivers")[0].renderer().classAttribute() == "max_cut"


def test_an_output_that_a_batch_leaves_empty_is_not_loaded(processing, project, dem, mask):
    context = QgsProcessingContext()
    outputs = {"OUTPUT": os.path.abspath("out.tif"), "CHANGE": "", "REGIONS": ""}
    definitions = {name: QgsProcessingOutputLayerDefinition(path, project) for name, path in outputs.items()}
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:burn")
    algorithm.run({"INPUT": dem, "MASK": mask, **definitions}, context, QgsProcessingFeedback())
    assert list(context.layersToLoadOnCompletion()) == [outputs["OUTPUT"]]


def test_a_failed_run_leaves_nothing_to_load(processing, project, dem, mask):
    from processing.tools.dataobjects import createContext

    context, output = createContext(), QgsProcessingOutputLayerDefinition(TEMPORARY, project)
    parameters = {"INPUT": dem, "MASK": mask, "METHOD": "constant", "BURN_VALUES": "1e39", "OUTPUT": output}
    with pytest.raises(QgsProcessingException, match="does not fit"):
        processing.run("terraburn:burn", parameters, context=context)
    assert not context.layersToLoadOnCompletion()


@pytest.mark.parametrize("name", ["OUTPUT", "CHANGE"])
def test_on_windows_a_loaded_output_is_refused_before_the_work(name, processing, project, dem, mask, log, monkeypatch):
    parameters = {"INPUT": dem, "MASK": mask, "OUTPUT": "other.tif", name: os.path.abspath("loaded.vrt")}
    processing.run("terraburn:burn", parameters)
    earlier = read("loaded.vrt").tobytes()
    layer = project.addMapLayer(QgsRasterLayer(parameters[name], "Yesterday"))
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(QgsProcessingException, match=f"{name} cannot replace .* the layer 'Yesterday'"):
        processing.run("terraburn:burn", parameters | {"OFFSET": 1}, feedback=log)
    assert (log.phases, read("loaded.vrt").tobytes()) == ([], earlier)

    project.removeMapLayer(layer)
    processing.run("terraburn:burn", parameters | {"OFFSET": 1})
    assert read("loaded.vrt").tobytes() != earlier
