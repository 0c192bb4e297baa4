"""The manual's examples and links, and the example model."""

import re
from pathlib import Path

import pytest
from qgis.core import QgsProcessingModelAlgorithm, QgsProperty

from terraburn.core import burn, burn_features
from terraburn.tools.samples import write_samples

from helpers import ROOT, read, rows, snapshot

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
}


@pytest.fixture(autouse=True)
def samples(in_own_folder, monkeypatch):
    monkeypatch.setenv("GDAL_PAM_ENABLED", "NO")
    write_samples(Path.cwd())


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_a_result(name, processing, capsys, request):
    code, before = EXAMPLES[name], snapshot()
    if "tcp://" in code:
        code = re.sub(r"tcp://[\w:-]+", request.getfixturevalue("cluster").address, code)
    names = {"processing": processing, "QgsProperty": QgsProperty}
    exec(code, names)
    made = snapshot().keys() - before.keys()
    assert made or capsys.readouterr().out or len(names["table"])
    for path in made:
        if path.endswith((".tif", ".vrt")):
            assert 0 < (read(path) != read("dem.tif")).mean() < 0.2
        elif path.endswith((".gpkg", ".csv")):
            assert all(float(row["cells"]) > 0 for row in rows(path) or [{}])


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_example_model(processing):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "models" / "lakes_streams_zones.model3"))
    inputs = {"DEM": "dem.tif", "WATER": "water.tif", "STREAMS": "streams.gpkg", "ZONES": "counties.gpkg", "DEPTH": 3}
    processing.run(model, inputs | {"burned_dem": "burned.tif", "summary": "summary.gpkg"})
    burn("dem.tif", "water.tif", "flat.tif")
    burn_features("flat.tif", "streams.gpkg", "expected.tif", method="relative", burn_value=3)
    expected = read("expected.tif")
    assert (read("burned.tif") == expected).all()
    counties = [expected[top : top + 200, left : left + 200] for left in (0, 200, 400) for top in (0, 200)]
    assert [row["burned_min"] for row in rows("summary.gpkg")] == [county.min() for county in counties]
