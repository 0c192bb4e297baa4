"""The manual's examples and links, and the example models."""

import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from osgeo import ogr
from PIL import Image
from qgis.core import QgsProcessingModelAlgorithm
from scipy import ndimage

from terraburn.core import (
    burn,
    burn_features,
    burn_rivers,
    flatten_lakes,
    open_culverts,
    remove_depressions,
    zonal_statistics,
)
from terraburn.core.command_line import run_command
from terraburn.tools import reference
from terraburn.tools.benchmark import drainage, hydrology
from terraburn.tools.examples import examples_in, run_examples
from terraburn.tools.pictures import catchments, river, zonal_map
from terraburn.tools.samples import write_samples

from helpers import ROOT, read, rows, snapshot, sweep

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CONDITIONING = ROOT / "docs" / "conditioning.md"
CATCHMENTS = ROOT / "docs" / "catchments.md"
RIVERBED = ROOT / "docs" / "riverbed.md"
REPORTS = ROOT / "docs" / "reports.md"
MIGRATING = ROOT / "docs" / "migrating.md"
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    if page not in (CONDITIONING, CATCHMENTS, RIVERBED)  # Their examples build on each other.
    for number, code in enumerate(examples_in(page), 1)
}


@pytest.fixture(scope="module")
def original_samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GDAL_PAM_ENABLED", "NO")
        write_samples(folder)
    return folder


@pytest.fixture(autouse=True)
def samples(in_own_folder, original_samples, monkeypatch):
    monkeypatch.setenv("GDAL_PAM_ENABLED", "NO")
    shutil.copytree(original_samples, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_a_result(name, processing, capsys, request):
    code, before = EXAMPLES[name], snapshot()
    if "tcp://" in code:
        code = re.sub(r"tcp://[\w:-]+", request.getfixturevalue("cluster").address, code)
    names = {"processing": processing, "zonal_statistics": zonal_statistics}
    exec(code, names)
    made = snapshot().keys() - before.keys()
    assert made or capsys.readouterr().out or len(names["table"])
    for path in made:
        if path.endswith((".tif", ".vrt")):
            assert 0 < (read(path) != read("valley/dem.tif" if "valley/" in code else "dem.tif")).mean() < 0.2
        elif path == "ponds.gpkg":
            assert len(rows(path)) >= len(rows("valley/culverts.gpkg"))
        elif path.endswith((".gpkg", ".csv")):
            cells = [sum(float(row[name]) for name in row if name.startswith("cells")) for row in rows(path)]
            assert min(cells) > 0


def test_the_beds_and_the_dam():
    names = run_examples(RIVERBED)
    (volume,) = names["pool"].volume_m3
    assert (rows("curve.csv")[-1]["level"], rows("curve.csv")[-1]["volume_m3"]) == (292, pytest.approx(volume))
    assert names["lake"]["depth"].max() > 2
    assert names["pond"].cut_m3 > 0
    assert 0 < (read("river_bed.vrt") != read("valley/dem.tif")).mean() < 0.2


def test_the_commands_follow_each_other(capfd):
    commands = re.findall(r"^terraburn (.+)", (ROOT / "docs" / "commandline.md").read_text(), re.MULTILINE)
    assert [run_command(command.split()) for command in commands] == [0] * 4
    assert "landcover,cells,area_m2,burned_mean,burned_max" in capfd.readouterr().out


def test_the_tables_of_parameters_are_as_declared():
    """`python -m terraburn.tools.reference` writes them."""
    assert [page.name for page, text in reference.pages().items() if page.read_text() != text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    ("subject", "name"), [(river, "river.png"), (zonal_map, "zonal-map.png"), sweep(catchments, "catchments.png")]
)
def test_a_picture_can_be_drawn_again(subject, name):
    subject.draw(Path.cwd())
    with Image.open(name) as drawn, Image.open(ROOT / "docs" / "images" / name) as kept:
        # At a tenth of the size, since fonts differ between versions of matplotlib.
        ours, theirs = (np.asarray(image.convert("RGB").reduce(10), float) for image in (drawn, kept))
    assert np.abs(ours - theirs).mean() < 8


def test_the_two_burns_for_agree_drop_the_streams_by_both_drops():
    (code,) = (code for code in examples_in(MIGRATING) if "agree.tif" in code and "relative" in code)
    exec(code, {})
    burn_features("dem.tif", "streams.gpkg", "streams.tif", method="constant", burn_value=0)
    is_stream, drops = read("streams.tif") == 0, read("dem.tif") - read("agree.tif")
    assert drops[is_stream] == pytest.approx(2 + 3, abs=1e-3)
    assert 0 == drops.min() < drops[~is_stream].max() < 2


@pytest.mark.parametrize("prefix", ["", "weighted_"])
def test_fractions_agree_with_exactextract(prefix):
    exactextract = pytest.importorskip("exactextract")
    names = {f"{prefix}sum": "sum", f"{prefix}mean": "mean", f"{prefix}stdev": "std", "min": "min", "max": "max"}
    weights = "carbon.tif" if prefix else None
    theirs = exactextract.exact_extract("dem.tif", "lakes.gpkg", list(names), weights=weights, output="pandas")
    ours = zonal_statistics(
        "dem.tif", zones="lakes.gpkg", cell_rule="fraction", weights=weights, statistics=list(names.values())
    )
    for their_name, our_name in names.items():
        assert ours[f"dem_{our_name}"] == pytest.approx(theirs[their_name].to_numpy(), rel=1e-6)


def run_recipe(output):
    (code,) = (code for code in examples_in(REPORTS) if f'"{output}"' in code)
    exec(code, {"zonal_statistics": zonal_statistics})
    return pd.DataFrame(rows(output))


def is_in(path):
    with ogr.Open(path) as file:
        return cells_in([shapely.from_wkt(feature.geometry().ExportToWkt()) for feature in file.GetLayer()])


def cells_in(polygons):
    """For each, the cells of the sample landscape whose centres it holds."""
    x, y = np.meshgrid(500_002.5 + 5 * np.arange(600), 3_999_997.5 - 5 * np.arange(400))
    return [shapely.contains_xy(polygon, x, y) for polygon in polygons]


def test_the_recipe_of_forest_loss():
    table = run_recipe("loss.gpkg")
    admin = pd.DataFrame(rows("admin.gpkg"))
    cells = admin.iloc[np.argmax(is_in("admin.gpkg"), axis=0).ravel()].assign(
        year=read("year.tif").ravel(),
        reserves=np.any(is_in("reserves.gpkg"), axis=0).ravel() * 1,
        area_ha=0.0025,
        co2_sum=read("carbon.tif").ravel().astype(float) * 44 / 12 * 0.0025,
    )
    is_lost, cover = cells.year.to_numpy() > 0, read("cover.tif").ravel()
    cells = pd.concat(cells[is_lost & (cover >= least)].assign(cover=least) for least in (10, 30, 50))
    for level in range(4):
        keys = [*admin.columns[:level], "year", "cover", "reserves"]
        expected = cells.groupby(keys, as_index=False)[["area_ha", "co2_sum"]].sum()
        found = table[table.level == level].reset_index()[expected.columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_the_recipe_of_monthly_rainfall():
    table = run_recipe("monthly.csv")
    assert table.dates.tolist() == [31, 30] * 2
    for month, rows_of_month in zip(("05", "06"), (table[::2], table[1::2])):
        total = sum(read(path).astype(float) for path in Path("daily").glob(f"rain_2024.{month}.*"))
        expected = [total.repeat(50, 0).repeat(50, 1)[inside].mean() for inside in is_in("catchments.gpkg")]
        assert rows_of_month.rain_mean.tolist() == pytest.approx(expected, rel=1e-4)


def test_the_recipe_of_ndvi():
    table, (red, near, classes) = run_recipe("ndvi.gpkg"), read("s2.tif").astype(float)
    clear = [inside & (classes != 9) for inside in is_in("fields.gpkg")]
    assert table.ndvi_mean.tolist() == pytest.approx([((near - red) / (near + red))[cells].mean() for cells in clear])
    assert table.ndvi_coverage.tolist() == pytest.approx([cells.sum() / (55 * 45) for cells in clear])
    assert 0 < table.ndvi_coverage.min() < 0.9


def test_the_recipe_of_land_cover_change():
    table = run_recipe("change.csv")
    expected = pd.crosstab(read("landcover_2000.tif").ravel(), read("landcover.tif").ravel()) * 0.0025
    np.testing.assert_allclose(table.filter(like="area_ha_"), expected)
    assert table.before.tolist() == [1, 2, 3, 4]
    assert table.area_ha_3[3] > 0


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


def test_the_conditioned_valley_drains(capsys):
    summary = run_examples(CONDITIONING)["summary"]
    assert "Turned 3 lines" in capsys.readouterr().out
    dem, lines = Path("valley/dem.tif"), Path("report.gpkg")
    before, after = (drainage.scores(dem, drainage.Burned("", path, lines)) for path in (dem, Path(summary.output)))
    assert (before.uphill_steps > 100, before.share_in_pits > 0.05) == (True, True)
    assert (after.uphill_steps, after.share_in_pits) == (0, 0)

    def ponds(path):
        """How many pits are more than a metre deep."""
        heights = read(path).astype(float)
        return ndimage.label(hydrology.flood(heights).filled - heights > 1)[1]

    flattened, with_culverts, with_rivers = map(ponds, ("lakes.vrt", "culverts.vrt", summary.output))
    assert flattened - len(rows("valley/culverts.gpkg")) == with_culverts > with_rivers == 0
    is_lake = read("lakes.vrt") != read(dem)
    assert len(np.unique(read(summary.output)[is_lake])) == 1
    conditioned = read("conditioned.tif").astype(float)
    assert (hydrology.flood(conditioned).filled == conditioned).all()
    assert (conditioned != read(summary.output)).any()


def test_the_breaches_of_the_valley_are_where_its_culverts_are():
    breaches = remove_depressions("valley/dem.tif", "drained.tif", breaches=True).breaches.to_geopandas()
    with ogr.Open("valley/culverts.gpkg") as file:
        culverts = [shapely.from_wkt(feature.geometry().ExportToWkt()) for feature in file.GetLayer()]
    assert [breaches.distance(culvert).min() < 25 for culvert in culverts] == [True] * 3


def test_the_model_that_conditions_does_as_the_manual(processing):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "models" / "condition_dem.model3"))
    inputs = {name.upper(): f"valley/{name}.gpkg" for name in ("lakes", "culverts", "rivers")}
    inputs |= {"DEM": "valley/dem.tif", "RIVER_WIDTH": 12}
    outputs = {"conditioned_dem": "model.tif", "report_of_rivers": "model.gpkg", "chart": "model.html"}
    processing.run(model, inputs | outputs)

    page = Path("page.md")
    page.write_text(CONDITIONING.read_text().replace('width="width"', "width=12"))
    run_examples(page)
    assert (read("model.tif") == read("conditioned.tif")).all()
    assert rows("model.gpkg") == rows("report.gpkg")
    assert "<svg" in Path("model.html").read_text("utf-8")


@pytest.mark.parametrize("given", [(), ("culverts",), ("lakes", "rivers")])
def test_the_model_that_conditions_leaves_out_the_steps_without_a_layer(given, processing):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "models" / "condition_dem.model3"))
    inputs = {name.upper(): f"valley/{name}.gpkg" for name in given}
    processing.run(model, inputs | {"DEM": "valley/dem.tif", "CULVERT_WIDTH": 20, "conditioned_dem": "model.tif"})
    steps = {
        "lakes": flatten_lakes,
        "culverts": partial(open_culverts, width=20),
        "rivers": partial(burn_rivers, bank_width=10, water="valley/lakes.gpkg"),
    }
    dem = "valley/dem.tif"
    for name in given:
        dem = steps[name](dem, f"valley/{name}.gpkg", f"{name}.tif").output
    assert (read("model.tif") == read(remove_depressions(dem, "expected.tif").output)).all()


def test_the_model_of_land_cover_by_catchment_does_as_the_manual(processing):
    names = run_examples(CATCHMENTS)
    lake_foot, old_mill, north_beck = polygons = names["flow"].catchments.to_geopandas().geometry
    assert (
        old_mill.contains(lake_foot) and old_mill.contains(north_beck) and not lake_foot.intersects(north_beck.centroid)
    )
    (warning,) = names["flow"].warnings
    assert "reaches the edge of the DEM" in warning
    cover = read("landcover.tif")
    forest = [(cover[inside] == 4).mean() for inside in cells_in(polygons)]
    assert names["table"]["share_4"].tolist() == pytest.approx(forest)
    assert names["by_reach"]["basins"].tolist() == list(range(1, read("basins.tif").max() + 1))

    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "models" / "land_cover_by_catchment.model3"))
    given = {"DEM": "valley/dem.tif", "LAND_COVER": "landcover.tif", "land_cover_by_catchment": "model.gpkg"}
    processing.run(model, given | {"OUTLETS": "valley/gauges.gpkg", "streams": "lines.gpkg"})
    assert [row["share_4"] for row in rows("model.gpkg")] == pytest.approx(forest)
    assert rows("lines.gpkg") == rows("reaches.gpkg")
    processing.run(model, given)
    assert len(rows("model.gpkg")) == len(names["by_reach"])
