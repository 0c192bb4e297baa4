import io
import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

from terraburn import core
from terraburn.core import command_line
from terraburn.core.command_line import COMMANDS, run_command
from terraburn.core.parameters import parameters_of

from helpers import box, info, raster, read, rows, snapshot, vector

RIVERS = "burn-rivers dem.tif rivers.gpkg out.tif"
ZONAL = "zonal-statistics --values dem.tif --zones zones.gpkg"


@pytest.fixture(autouse=True)
def files(in_own_folder):
    raster("dem.tif", [5, 4, 9, 3], "f4", -1)
    raster("cover.tif", [1, 1, 2, 2], "u1")
    vector("rivers.gpkg", ["LINESTRING (0.5 -0.5, 3.5 -0.5)"], deep=[1.0])
    vector("zones.gpkg", [box(0, 0, 2, 1), box(2, 0, 4, 1)], name=["Łódź", "=east"], kind=["a", "a"])


@pytest.fixture
def run(capfd):
    def run(command):
        try:
            status = run_command(command.split())
        except SystemExit as error:
            status = error.code
        return status, *capfd.readouterr()

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_every_parameter_with_its_own_words(name, run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "9999")
    status, text, _ = run(f"{name} --help")
    assert status == 0
    assert name in run("--help")[1]
    for keyword, parameter in parameters_of(getattr(core, name.replace("-", "_"))).items():
        assert parameter.plain_help in text
        assert (keyword.upper() if parameter.is_required else f"--{keyword.replace('_', '-')}") in text


@pytest.mark.parametrize(
    ("command", "depth"),
    [(RIVERS, 0), (f"{RIVERS} --depth 2", 2), ("burn-rivers --depth=deep dem.tif --method CUT rivers.gpkg out.tif", 1)],
)
def test_a_burn_is_silent_and_does_as_its_function(command, depth, run):
    assert run(command) == (0, "", "")
    assert (read("out.tif") + depth).tolist() == [[5, 4, 4, 3]]


@pytest.mark.parametrize("output", ["out.tif", "out.tif --change cover.tif"])
def test_a_file_is_replaced_only_if_asked(output, run):
    raster("out.tif" if output == "out.tif" else "other.tif", [0])
    before = snapshot()
    status, _, message = run(f"burn-rivers dem.tif rivers.gpkg {output}")
    assert (status, "exists. Add --overwrite" in message, snapshot()) == (1, True, before)
    assert run(f"burn-rivers dem.tif rivers.gpkg {output} --overwrite")[0] == 0
    assert read("out.tif").tolist() == [[5, 4, 4, 3]]


def test_an_input_is_never_replaced(run):
    before = snapshot()
    assert (run("remove-depressions dem.tif dem.tif --overwrite")[0], snapshot()) == (1, before)


def test_a_new_layer_of_a_geopackage_replaces_nothing(run):
    statuses = [run(f"{ZONAL} --output zones.gpkg|layername={layer}")[0] for layer in ("sums", "SUMS", "more")]
    assert statuses == [0, 1, 0]


def test_creation_options(run):
    run(f"{RIVERS} --co COMPRESS=DEFLATE --co PREDICTOR=3")
    structure = info("out.tif")["metadata"]["IMAGE_STRUCTURE"]
    assert (structure["COMPRESSION"], structure["PREDICTOR"]) == ("DEFLATE", "3")


def test_a_table_goes_to_standard_output_as_it_would_to_a_file(run):
    status, text, errors = run(ZONAL)
    assert (status, errors) == (0, "")
    assert pd.read_csv(io.StringIO(text))[["name", "dem_sum"]].values.tolist() == [["Łódź", 9], ["'=east", 12]]
    assert run(f"{ZONAL} --output table.csv") == (0, "", "")
    assert snapshot()["table.csv"].decode() == text


@pytest.mark.parametrize(
    "lists",
    [
        "--values dem.tif cover.tif --statistics min max --zone-fields kind name --nodata dem=9 cover=7",
        "--values dem.tif --values cover.tif --statistics min,max --zone-fields kind,name --nodata dem=9;cover=7",
        "--statistics min --nodata dem=9 --values dem.tif cover.tif --zone-fields kind --statistics max "
        "--zone-fields name --nodata cover=7",
    ],
)
def test_lists_may_be_typed_in_any_usual_way(lists, run):
    _, text, _ = run(f"zonal-statistics --zones zones.gpkg {lists}")
    assert text.splitlines()[:2] == [
        "kind,name,cells,area_m2,dem_min,dem_max,cover_min,cover_max",
        "a,'=east,2.0,2.0,3.0,3.0,2.0,2.0",
    ]


@pytest.mark.parametrize("zones", ["zones.gpkg", "--zones zones.gpkg"])
def test_negative_values_and_an_optional_argument(zones, run):
    _, text, _ = run(f"storage-curves dem.tif --levels -5,6 --nodata -3.4e38 {zones}")
    table = pd.read_csv(io.StringIO(text))
    assert table[table.level == 6].volume_m3.tolist() == [3, 3]


def test_a_switch_that_is_on_can_be_turned_off(run):
    raster("holed.tif", [5, -1, 9, 3], "f4", -1)
    for switch, hole in (("", 1), ("--no-fill-voids", -1)):
        run(f"burn-surface holed.tif out.tif --surface cover.tif --overwrite {switch}")
        assert read("out.tif").tolist() == [[1, hole, 2, 2]]


def test_summaries_as_json(run):
    summary = json.loads(run(f"{RIVERS} --regions report.gpkg --json")[1])
    assert (summary["deepest_cut"], summary["regions"]["rows"], summary["warnings"]) == (5, 1, [])
    assert len(rows("report.gpkg")) == 1
    saved = json.loads(run(f"{ZONAL} --json --output table.csv")[1])
    assert (saved["output"], saved["rows"], "table" in saved) == ("table.csv", 2, False)
    raster("holed.tif", [-1, -1, float("inf"), 3], "f4", -1)
    text = run("zonal-statistics --values holed.tif --zones zones.gpkg --statistics max --keep-fill-values --json")[1]
    assert json.loads(text, parse_constant=pytest.fail)["table"]["holed_max"] == [None, "inf"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("burn-rivers absent.tif rivers.gpkg out.tif", "absent.tif"),
        ("burn-rivers rivers.gpkg dem.tif out.tif", "dem.tif"),
        (f"{RIVERS} --depth shallow", "--depth: "),
        (f"{RIVERS} --side-slope 2", "--side-slope needs --bank-width"),
        ("raise-levees dem.tif rivers.gpkg out.tif", "give --level or --height"),
        ("route-flow dem.tif", "--streams"),
    ],
)
def test_bad_input_is_one_message(command, words, run):
    before = snapshot()
    status, text, message = run(command)
    assert (status, text, message.count("\n"), snapshot()) == (1, "", 1, before)
    assert message.startswith("terraburn: error: ")
    assert words in message


@pytest.mark.parametrize(
    "command",
    [
        "",
        "dig",
        "burn-rivers dem.tif",
        f"{RIVERS} more.tif",
        f"{RIVERS} --dept 2",
        f"{RIVERS} --method dig",
        f"{RIVERS} --threads many",
        f"{RIVERS} --depth 1 --depth 2",
        "storage-curves dem.tif zones.gpkg --zones zones.gpkg",
    ],
)
def test_a_wrong_call(command, run):
    status, text, message = run(command)
    assert (status, text, message[:6], os.path.exists("out.tif")) == (2, "", "usage:", False)


@pytest.mark.parametrize("quiet", ["", "-q"])
def test_a_terminal_shows_progress_and_warnings_always(quiet, run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, _, shown = run(f"burn-features dem.tif zones.gpkg out.tif --burn-value 3 {quiet}")
    assert "terraburn: warning: --burn-value sets no level" in shown
    assert ["100% " in shown, "The deepest cut is 6" in shown] == [not quiet] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_and_leaves_nothing(number, run, monkeypatch):
    def phase(terminal, name, share, begin=command_line._Terminal.phase):
        if name == "Burning":
            signal.raise_signal(number)
        begin(terminal, name, share)

    monkeypatch.setattr(command_line._Terminal, "phase", phase)
    before, handler = snapshot(), signal.getsignal(number)
    assert run(RIVERS) == (128 + number, "", "terraburn: The run was cancelled.\n")
    assert (snapshot(), signal.getsignal(number)) == (before, handler)


def test_the_module_runs_without_qgis_into_a_pipe_that_is_closed(child_environment):
    code = "import runpy, sys; sys.modules['qgis'] = None; runpy.run_module('terraburn', run_name='__main__')"
    command = [sys.executable, "-c", code, *ZONAL.split()]
    with subprocess.Popen(command, env=child_environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (f"{ZONAL} >/dev/full", 1, "No space left"),
        ("burn-features dem.tif zones.gpkg out.tif --burn-value 3 2>/dev/full", 0, ""),
    ],
)
def test_a_stream_that_fails(command, status, message, child_environment):
    line = f"{sys.executable} -m terraburn {command}"
    child = subprocess.run(line, shell=True, env=child_environment, capture_output=True, text=True)
    assert (os.path.exists("out.tif"), child.stderr.count("\n"), message in child.stderr) == (not status, status, True)
    assert child.returncode == status


def test_a_shapefile_replaces_no_table_unasked(run):
    run(f"{ZONAL} --output report.dbf")
    assert "'report.dbf' exists" in run(f"{RIVERS} --regions report.shp")[2]
