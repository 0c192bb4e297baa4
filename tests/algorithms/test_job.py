"""What QGIS 4 asks of a plugin, imitated from its source."""

import gc
import os
import subprocess
from functools import partial

import numpy as np
import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingProvider,
    QgsProperty,
)
from qgis.PyQt import sip

from terraburn.algorithms.dem import DemJob
from terraburn.core.rasters.gdal_file import GdalRaster
from terraburn.provider import Provider

from helpers import info, raster, read, rows, snapshot, sweep, vector


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"terraburn:{name}")


def test_mistakes_show_before_the_run(processing, dem):
    shifted = raster("shifted.tif", [1], transform=(0.5, 1, 0, 0, 0, -1))
    parameters, context = {"INPUT": dem, "MASK": shifted, "OUTPUT": "TEMPORARY_OUTPUT"}, QgsProcessingContext()
    valid, message = algorithm("burn").checkParameterValues(parameters, context)
    assert (valid, "ALIGN" in message) == (False, True)
    assert algorithm("burn").checkParameterValues(parameters | {"ALIGN": True}, context) == (True, "")
    assert not context.layersToLoadOnCompletion()


def test_a_path_object_is_told_to_be_text(processing, dem, mask, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"OUTPUT: .* Give str\(path\)"):
        processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": tmp_path / "out.tif"})


def test_outputs_in_the_home_folder_are_returned_in_full(processing, dem, mask, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    results = processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": "~/a.tif", "REGIONS": "~/a.csv"})
    assert [os.path.isfile(results[name]) for name in ("OUTPUT", "REGIONS")] == [True, True]


def test_cancel_is_no_success(processing, dem, mask, log):
    before = snapshot()
    log.progressChanged.connect(lambda percent: percent > 50 and log.cancel())
    with pytest.raises(QgsProcessingException, match="cancelled"):
        processing.run(
            "terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": "out.tif", "TILE_SIZE": 1}, feedback=log
        )
    assert snapshot() == before


def test_a_failed_run_keeps_no_arrays_alive(processing, dem, mask):
    def rasters():
        gc.collect()
        return sum(type(item) is GdalRaster for item in gc.get_objects())

    before, parameters = rasters(), {"INPUT": dem, "MASK": mask, "METHOD": "constant", "BURN_VALUES": "1e39"}
    with pytest.raises(QgsProcessingException, match="does not fit"):
        processing.run("terraburn:burn", parameters | {"OUTPUT": "out.tif"})
    assert rasters() == before


def test_two_runs_at_once_in_the_background(processing):
    cells = np.random.default_rng(0).random((200, 200))
    files = {
        "INPUT": raster("dem.tif", cells, nodata=-1),
        "MASK": raster("mask.tif", np.tri(200), "u1"),
        "TILE_SIZE": 8,
    }
    kept, finished = [], []
    for name in ("min", "max"):
        kept += [QgsProcessingContext(), QgsProcessingFeedback()]
        parameters = files | {"STATISTIC": name, "OUTPUT": os.path.abspath(f"{name}.tif")}
        task = QgsProcessingAlgRunnerTask(algorithm("burn"), parameters, *kept[-2:])
        task.executed.connect(lambda succeeded, _: finished.append(succeeded))
        QgsApplication.taskManager().addTask(task)
    while len(finished) < 2:
        QgsApplication.processEvents()
    assert finished == [True, True]
    for name in ("min", "max"):
        assert (read(f"{name}.tif") == np.where(np.tri(200), getattr(np, name)(cells[np.tri(200) > 0]), cells)).all()


def test_a_background_run_loads_its_results_with_their_styles(project, dem, mask):
    context, feedback, finished = QgsProcessingContext(), QgsProcessingFeedback(), []
    paths = {"OUTPUT": os.path.abspath("out.tif"), "REGIONS": os.path.abspath("regions.gpkg")}
    outputs = {name: QgsProcessingOutputLayerDefinition(path, project) for name, path in paths.items()}
    task = QgsProcessingAlgRunnerTask(algorithm("burn"), {"INPUT": dem, "MASK": mask, **outputs}, context, feedback)
    task.executed.connect(lambda succeeded, _: finished.append(succeeded))
    QgsApplication.taskManager().addTask(task)
    while not finished:
        QgsApplication.processEvents()
    loaded = context.layersToLoadOnCompletion()
    assert {path for path, details in loaded.items() if details.postProcessor()} == set(paths.values())


def test_copied_commands_run(processing, dem, mask, polygons, child_environment):
    depth = {"METHOD": "relative", "BURN_VALUE": QgsProperty.fromExpression('"depth" * 2')}
    zonal = {"VALUES": [dem], "GROUPERS": [mask], "ZONES": polygons, "ZONE_FIELDS": ["name", "depth"]}
    jobs = [
        (
            "burn",
            "a.tif",
            {"INPUT": dem, "MASK": mask, "METHOD": "constant", "BURN_VALUES": "1:7, 2:8"},
            [[7, 7, 8, 9]],
        ),
        ("burnfeatures", "b.tif", {"INPUT": dem, "FEATURES": polygons, **depth}, [[3, 2, 3, 9]]),
        ("zonalstatistics", "c.csv", zonal | {"STATISTICS": ["min", "max"], "GROUP_VALUES": "mask=1-2"}, [3, 5]),
    ]
    shell = {"shell": True, "env": child_environment, "check": True, "capture_output": True}
    for name, output, parameters, expected in jobs:
        parameters["OUTPUT"], context = os.path.abspath(output), QgsProcessingContext()
        python = algorithm(name).asPythonCommand(parameters, context)
        command, is_possible = algorithm(name).asQgisProcessCommand(parameters, context)
        assert is_possible
        names = {"processing": processing, "QgsProperty": QgsProperty}
        for run in (partial(exec, python, names), partial(subprocess.run, command, **shell)):
            run()
            assert (
                read(output).tolist() if output.endswith("tif") else [row["dem_max"] for row in rows(output)]
            ) == expected
            os.remove(output)


def test_choices_as_people_type_them(processing, dem, mask):
    choices = {"CONNECTIVITY": 4, "STATISTIC": "Median", "DATA_TYPE": "Float32"}
    processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": "out.tif"} | choices)
    assert read("out.tif").tolist() == [[4.5, 4.5, 3, 9]]


@pytest.mark.parametrize("name", [sweep("burn"), sweep("burnfeatures"), "burnrivers", "zonalstatistics"])
def test_a_run_leaves_no_object_of_qgis_to_the_garbage_collector(processing, name, dem, mask, polygons):
    """That may run on any thread, and PyQt then takes a later layer at the same address for deleted."""
    inputs = {
        "burn": {"INPUT": dem, "MASK": mask},
        "burnfeatures": {"INPUT": dem, "FEATURES": polygons},
        "burnrivers": {"INPUT": dem, "RIVERS": vector("r.gpkg", ["LINESTRING (0.5 -0.5, 3.5 -0.5)"])},
        "zonalstatistics": {"VALUES": [dem], "ZONES": polygons},
    }
    parameters = inputs[name] | {"OUTPUT": "TEMPORARY_OUTPUT", "REGIONS": "TEMPORARY_OUTPUT"}
    processing.run(f"terraburn:{name}", parameters)  # Compiling leaves garbage of its own.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        processing.run(f"terraburn:{name}", parameters)
        gc.collect()
        left = {type(one).__name__ for one in gc.garbage if issubclass(type(one), sip.simplewrapper)}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not left


def test_the_formats_of_the_file_dialog(qgis_app, monkeypatch):
    built_in = [("GTiff", "tif"), ("COG", "tif"), ("GPKG", "gpkg")]
    method = "supportedOutputRasterLayerFormatAndExtensions"
    monkeypatch.setattr(QgsProcessingProvider, method, lambda _: built_in, raising=False)
    offered = getattr(Provider(), method)()
    assert offered == [("GTiff", "tif"), ("VRT", "vrt"), ("AAIGrid", "asc"), ("COG", "tif"), ("GPKG", "gpkg")]


@pytest.mark.parametrize(
    ("ending", "answer", "layout"), [(".tif", "COG", "COG"), (".tif", "GTiff", None), (".cog.tif", "GTiff", "COG")]
)
def test_the_format_that_was_picked(ending, answer, layout, processing, dem, mask, monkeypatch):
    monkeypatch.setattr(DemJob, "parameterAsOutputRasterFormat", lambda *_: answer, raising=False)
    outputs = {"OUTPUT": f"out{ending}", "CHANGE": f"change{ending}"}
    results = processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, **outputs})
    for name, path in outputs.items():
        assert results[name] == path
        assert info(path)["metadata"]["IMAGE_STRUCTURE"].get("LAYOUT") == layout
