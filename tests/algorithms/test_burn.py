import os

import pytest
from qgis.core import QgsProcessingException

from helpers import read, rows, snapshot


def test_two_layers_are_enough(processing, dem, mask, log):
    result = processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": "TEMPORARY_OUTPUT"}, feedback=log)
    assert read(result.pop("OUTPUT")).tolist() == [[4, 4, 3, 9]]
    counts = {"BURNED_CELLS": 3, "REGION_COUNT": 2, "SKIPPED_REGIONS": 0}
    assert result == counts | {"CUT_M3": 1, "FILL_M3": 0, "DEEPEST_CUT": 1, "HIGHEST_FILL": 0}
    assert "Burned 3 cell(s). Regions: 2, of which 0 were skipped." in log.infos
    assert (log.percents == sorted(log.percents), log.percents[-1], "Burning" in log.phases) == (True, 100, True)


def test_parameters_reach_the_engine(processing, dem, mask):
    parameters = {
        "METHOD": "relative",
        "BURN_VALUES": "1:0.5,2:7",
        "MASK_VALUES": 1,
        "CONNECTIVITY": "4",
        "TILE_SIZE": 1,
    }
    outputs = {"OUTPUT": os.path.abspath("out.vrt"), "REGIONS": os.path.abspath("regions.gpkg"), "DATA_TYPE": "float64"}
    result = processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, **parameters, **outputs})
    assert (read(result["OUTPUT"]).tolist(), read("out.vrt").dtype) == ([[4.5, 3.5, 3, 9]], "f8")
    assert rows(result["REGIONS"])[0]["cut_m3"] == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"METHOD": "flat"}, "METHOD cannot be 'flat'"),
        ({"METHOD": "constant", "BURN_VALUES": "225,5"}, "decimal comma"),
        ({"OFFSET": "1,5"}, "decimal comma"),
        ({"TILE_SIZE": 100_000}, "from 1 to 8192"),
        ({"MASK": "nowhere.tif"}, "nowhere.tif"),
        ({"OUTPUT": "dem.tif"}, "is an input"),
        ({"METHOD": "constant", "BURN_VALUES": "1e39"}, "does not fit"),
    ],
)
def test_errors_name_the_cause(parameters, message, processing, dem, mask):
    before = snapshot()
    with pytest.raises(QgsProcessingException, match=message):
        processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": "out.tif", **parameters})
    assert snapshot() == before
