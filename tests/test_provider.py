import ast
import inspect
import re
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter

import pytest
from qgis.core import Qgis, QgsApplication

from helpers import ROOT

ENGINE = "KEEP_FILL_VALUES MEASURE TILE_SIZE THREADS SCHEDULER CHECKPOINT OUTPUT"
RULE = "METHOD STATISTIC PERCENTILE SAMPLE OFFSET APPLY"
DEM = f"INPUT BAND FILL_VOIDS NODATA DATA_TYPE CREATION_OPTIONS Z_UNIT CHANGE {ENGINE}"
BURN = f"{RULE} REGIONS {DEM}"
# Saved models and scripts depend on these names.
SHORT = f"FEATURES REGIONS {DEM.replace('FILL_VOIDS', '')}"
PARAMETERS = {
    "flattenlakes": f"REGION_FIELDS OFFSET {SHORT}",
    "openculverts": f"WIDTH END_RADIUS {SHORT}",
    "raiselevees": f"LEVEL HEIGHT WIDTH SIDE_SLOPE {SHORT}",
    "burn": f"MASK MASK_BAND MASK_VALUES BURN_VALUES CONNECTIVITY ALIGN {BURN}",
    "burnfeatures": f"FEATURES BURN_VALUE CELL_RULE WIDTH REGION_FIELDS END_RADIUS BANK_WIDTH SIDE_SLOPE TAPER {BURN}",
    "burnrivers": "RIVERS DIRECTION METHOD DEPTH MIN_SLOPE MAX_CUT WIDTH BANK_WIDTH SIDE_SLOPE WATER PROFILE CHART "
    + f"REGIONS {DEM}",
    "burnsurface": f"SURFACE SURVEY Z_FIELD VALUES AREA CENTERLINE BLEND OFFSET APPLY {DEM}",
    "storagecurves": f"INPUT BAND ZONES ZONE_FIELDS STEP MAX_LEVEL LEVELS Z_UNIT NODATA CHART {ENGINE}",
    "removedepressions": f"METHOD MAX_LENGTH MAX_CUT SINKS HOLES MIN_DEPTH BREACHES DEPRESSIONS {DEM}",
    "routeflow": "INPUT BAND THRESHOLD OUTLETS SNAP SINKS HOLES D8 WEIGHTS ALIGN UNIT NODATA STREAMS CATCHMENTS "
    + f"DIRECTION ACCUMULATION BASINS HAND {ENGINE.removesuffix('OUTPUT')}",
    "zonalstatistics": "VALUES GROUPERS ZONES ZONE_FIELDS CELL_RULE STATISTICS PERCENTILES GROUP_VALUES BINS NODATA "
    "KEEP_MISSING REFERENCE ALIGN WIDTH WEIGHTS AREA_WEIGHT RESAMPLING BANDS BAND_LAYOUT SHARES PIVOT KEEP_GEOMETRY "
    "DATES PERIOD PERIOD_STATISTIC VALUE_FORMULAS GROUPER_FORMULAS FORMULA_INPUTS GROUP_LAYER GROUP_FIELD SUBTOTALS "
    "AREA_UNIT " + ENGINE,
}


def algorithm(name):
    return QgsApplication.processingRegistry().algorithmById(f"terraburn:{name}")


@pytest.mark.parametrize("name", PARAMETERS)
def test_every_parameter_has_help_a_keyword_and_a_line_in_the_manual(name, processing):
    definitions = algorithm(name).parameterDefinitions()
    assert {definition.name() for definition in definitions} == set(PARAMETERS[name].split())
    assert all(definition.help() for definition in definitions)
    keywords = inspect.signature(type(algorithm(name)).function).parameters
    assert set(keywords) == {*PARAMETERS[name].lower().split(), "progress"}
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in (name, "parameters"))
    assert [definition.name() for definition in definitions if f"`{definition.name()}`" not in manual] == []
    assert algorithm(name).helpUrl().endswith(f"docs/{name}.md")
    assert not algorithm(name).icon().pixmap(24).isNull()


def test_the_toolbox_is_grouped_by_the_tasks_of_the_manual(processing):
    for name in PARAMETERS:
        page = (ROOT / "docs" / f"{algorithm(name).groupId()}.md").read_text()
        assert page.startswith(f"# {algorithm(name).group()}\n")
        assert f"]({name}.md" in page


def test_qgis_process_calls_nothing_deprecated(processing):
    """It does for an algorithm with any part of that flag."""
    flags = [algorithm(name).flags() for name in (*PARAMETERS, "setup")]
    assert not any(flag & Qgis.ProcessingAlgorithmFlag.Deprecated for flag in flags)


@pytest.mark.parametrize(
    "word", ["lake", "flatten", "stream", "river", "breach", "fill sinks", "watershed", "crosstab", "tabulate area"]
)
def test_searches_find_us(word, processing):
    assert any(word in algorithm(name).tags() for name in PARAMETERS)


def test_loading_the_plugin_imports_no_numba(child_environment):
    code = (
        "import sys, terraburn; from qgis.core import QgsApplication\n"
        "application = QgsApplication([], False); plugin = terraburn.classFactory(None); plugin.initGui()\n"
        "print(len(plugin.provider.algorithms()), 'numba' in sys.modules); plugin.unload()"
    )
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    assert result.stdout.split() == ["12", "False"]


# Each package of `core` may import those on earlier lines, and the modules that lie directly in `core`.
LAYERS = [
    ["kernels"],
    ["geo"],
    ["rasters"],
    ["outputs"],
    ["tables"],
    ["features"],
    ["engine"],
    ["dem"],
    ["burning", "depressions", "rivers", "zonal"],
    ["flow", "storage", "surfaces"],
    ["setup"],
]


@cache
def imports():
    """For each module of the plugin, those of the plugin that it imports, anywhere in its file."""
    paths = [*(ROOT / "core").rglob("*.py"), *(ROOT / "algorithms").rglob("*.py")]
    files = {path.relative_to(ROOT).with_suffix("").parts: path for path in paths}
    found = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                origin = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
                found[module] |= {origin, *((*origin, name.name) for name in node.names)} & files.keys()
    return found


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter(imports()).static_order())) == len(imports())


def test_packages_import_only_those_below():
    ranks = {package: rank for rank, packages in enumerate(LAYERS, 1) for package in packages}
    assert ranks.keys() == {path.parent.name for path in (ROOT / "core").glob("*/__init__.py")}
    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if module[0] == "core" and module[1] not in ("__init__", "command_line", other[1])
        if other[1] in ranks and ranks[other[1]] >= ranks.get(module[1], 0)
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("folder", "exception", "forbidden"),
    [
        ("core", None, r"qgis|algorithms"),
        ("core", "kernels", r"\b(numba|llvmlite)"),
        ("core", "dask", r"(from|import) (dask|distributed)\b"),
        ("core/kernels", None, r"osgeo"),
        ("algorithms", None, r"PyQt[56]|numba|kernels|QVariant\b"),
        ("algorithms", "desktop", r"qgis\.gui|desktop"),
    ],
)
def test_imports_point_one_way(folder, exception, forbidden):
    paths = [path for path in (ROOT / folder).rglob("*.py") if exception not in path.relative_to(ROOT).parts]
    lines = [line for path in paths for line in path.read_text().splitlines()]
    assert [
        line for line in lines if re.match(r"\s*(from \S+ import|import) ", line) and re.search(forbidden, line)
    ] == []
