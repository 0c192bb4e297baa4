import inspect
import re
import subprocess
import sys

import pytest
from qgis.core import QgsApplication

from helpers import ROOT

ENGINE = "KEEP_FILL_VALUES MEASURE TILE_SIZE THREADS SCHEDULER CHECKPOINT OUTPUT"
RULE = "METHOD STATISTIC PERCENTILE SAMPLE OFFSET APPLY"
DEM = f"INPUT BAND FILL_VOIDS NODATA DATA_TYPE CREATION_OPTIONS Z_UNIT CHANGE REGIONS {ENGINE}"
BURN = f"{RULE} {DEM}"
# Saved models and scripts depend on these names.
PARAMETERS = {
    "burn": f"MASK MASK_BAND MASK_VALUES BURN_VALUES CONNECTIVITY ALIGN {BURN}",
    "burnfeatures": f"FEATURES BURN_VALUE CELL_RULE WIDTH REGION_FIELDS END_RADIUS BANK_WIDTH SIDE_SLOPE TAPER {BURN}",
    "burnrivers": "RIVERS DIRECTION METHOD DEPTH MIN_SLOPE MAX_CUT WIDTH BANK_WIDTH SIDE_SLOPE WATER PROFILE CHART "
    + DEM,
    "zonalstatistics": "VALUES GROUPERS ZONES ZONE_FIELDS CELL_RULE STATISTICS PERCENTILES GROUP_VALUES BINS NODATA "
    "KEEP_MISSING REFERENCE ALIGN WIDTH WEIGHTS AREA_WEIGHT RESAMPLING BANDS BAND_LAYOUT SHARES PIVOT KEEP_GEOMETRY "
    + ENGINE,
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
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in (name, "burn", "rasters"))
    assert [definition.name() for definition in definitions if f"`{definition.name()}`" not in manual] == []
    assert algorithm(name).helpUrl().endswith(f"docs/{name}.md")
    assert not algorithm(name).icon().pixmap(24).isNull()


@pytest.mark.parametrize("word", ["lake", "flatten", "stream", "river", "breach", "crosstab", "tabulate area"])
def test_searches_find_us(word, processing):
    assert any(word in algorithm(name).tags() for name in PARAMETERS)


def test_loading_the_plugin_imports_no_numba(child_environment):
    code = (
        "import sys, terraburn; from qgis.core import QgsApplication\n"
        "application = QgsApplication([], False); plugin = terraburn.classFactory(None); plugin.initGui()\n"
        "print(len(plugin.provider.algorithms()), 'numba' in sys.modules); plugin.unload()"
    )
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    assert result.stdout.split() == ["5", "False"]


# What each package of `core` may import, beside the modules that lie directly in `core`.
BELOW = {
    "kernels": "",
    "earth": "",
    "tables": "",
    "rasters": "earth",
    "features": "earth tables",
    "writing": "earth tables rasters",
    "engine": "kernels earth tables rasters features",
    "checkpoints": "earth rasters features writing engine",
    "burning": "kernels earth tables rasters features writing engine checkpoints",
    "rivers": "kernels earth tables rasters features writing engine burning",
    "zonal": "kernels earth tables rasters features writing engine checkpoints",
    "setup": "burning rivers zonal",
}


@pytest.mark.parametrize("package", BELOW)
def test_packages_import_only_those_below(package):
    imported = set()
    for path in (ROOT / "core" / package).rglob("*.py"):
        dots = "." * len(path.relative_to(ROOT / "core").parts)
        imported.update(re.findall(rf"^\s*from {re.escape(dots)}(\w+)", path.read_text(), re.MULTILINE))
    assert (imported & BELOW.keys()) - {package} <= set(BELOW[package].split())


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("core", r"qgis|algorithms"),
        *((f"core/{package}", r"\bnumba") for package in BELOW if package != "kernels"),
        ("core/kernels", r"osgeo"),
        ("algorithms", r"PyQt[56]|numba|kernels|QVariant\b|qgis\.gui|desktop"),
        ("desktop", r"PyQt[56]|numba|kernels"),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    lines = [line for path in (ROOT / folder).rglob("*.py") for line in path.read_text().splitlines()]
    assert [line for line in lines if re.match(rf"\s*(from|import) [^#]*({forbidden})", line)] == []
