"""What is measured, and the targets that Terraburn's rows are held to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from . import growth, remote, series, whitebox
from .inputs import DAYS, GROUPERS, STACKS

SMALL, USUAL, DOUBLE, TENFOLD = 1024, 8192, 16384, 25600
GROWTH_TENFOLD = 6480
WIDE_RIVER_CELLS = 7  # The river covers at least so many times the cells with ten times the width.
MASKS = ("lakes", "buildings", "speckle")
PATCHES = ("patch", "coarse", "fine")
RICHDEM = "rd_depression_filling"
ADMIN = ["adm0", "adm1", "adm2"]


@dataclass
class Row:
    name: str
    contender: str
    options: dict[str, Any] = field(default_factory=dict)
    # A limit is a weighted sum of other rows' figures. The name "" stands for one second or megabyte.
    seconds: list[dict[str, float]] = field(default_factory=list)
    megabytes: list[dict[str, float]] = field(default_factory=list)
    size: int = USUAL
    state: str = "warm"  # "new": the first run of a process. "uncompiled": the first run ever.
    recipe: str = "inputs"  # The module that writes its inputs.
    program: str = ""  # The row is left out unless this is on the PATH.


def _burn_rows() -> list[Row]:
    def burn(name: str, times: float, of: str, mask: str = "lakes", **options: Any) -> Row:
        return Row(name, "ours.burn", {"mask": mask, **options}, [{of: times}], [{"": 400}])

    rows = [Row("copy", "peers.translate"), Row(f"copy, size {TENFOLD}", "peers.translate", size=TENFOLD)]
    for mask, times in zip(MASKS, (0.45, 1, 2)):
        tenfold = [{mask: (TENFOLD / USUAL) ** 2}], [{mask: 1.2}]
        rows += [
            burn(mask, times, "copy", mask),
            Row(f"{mask}, scipy", "peers.scipy_burn", {"mask": mask}),
            Row(f"{mask}, overflow", "peers.overflow_burn", {"mask": mask}),
            Row(f"{mask}, size {TENFOLD}", "ours.burn", {"mask": mask}, *tenfold, TENFOLD),
        ]
    rows += [
        burn("lakes, relative", 1.25, "copy", method="relative", burn_values=1),
        burn("lakes to .vrt", 0.6, "copy", output="vrt"),
        burn("lakes, DEM in strips", 1.5, "lakes", dem="strips"),
        Row("copy to tiled LZW", "peers.translate_lzw"),
        burn("lakes, DEM in LZW strips", 1, "copy to tiled LZW", dem="dem_lzw"),
    ]
    for mask in MASKS[:2]:
        rows.append(burn(f"{mask}, shoreline", 1.4, mask, mask, sample="shoreline"))
        rows.append(burn(f"{mask}, median", 2, mask, mask, statistic="median"))
    imports = "first run, imports"
    first_run = [{"": 1.5}, {imports: 1.0, "": 1.0}]
    return [
        *rows,
        Row("read footprints", "ours.read_features", {"path": "footprints.gpkg", "fields": []}),
        Row("footprints", "ours.footprints", {}, [{"buildings": 2, "read footprints": 1}]),
        Row("first run ever", "ours.burn", {"mask": "buildings"}, [{"": 15}], size=SMALL, state="uncompiled"),
        Row(imports, "peers.import_libraries", size=SMALL, state="new"),
        Row("first run of a process", "ours.burn", {"mask": "buildings"}, first_run, size=SMALL, state="new"),
    ]


def _country_rows() -> list[Row]:
    """The time is to be linear in the number of footprints. A quarter more is allowed for the noise."""
    row = partial(Row, recipe="country", megabytes=[{"": 1000}])
    rows = [row("country, 10 million shuffled", "ours.footprints", {"layer": "shuffled"}, size=TENFOLD)]
    for name, contender in (("country", "ours.footprints"), ("country in QGIS", "ours.footprints_in_qgis")):
        linear = [{f"{name}, 1 million": 1.25 * (TENFOLD / USUAL) ** 2}]
        as_in_python = [{"country, 1 million": 1.3}] if "QGIS" in name else []
        rows += [
            row(f"{name}, 1 million", contender, {}, as_in_python),
            row(f"{name}, 10 million", contender, {}, linear, size=TENFOLD),
        ]
    return rows


def _river_rows() -> list[Row]:
    """The larger DEM has the same rivers. So it may add the time of copying its other cells, but no memory."""
    row = partial(Row, recipe="rivers")
    copy, cut, overlay = "rivers, copy", "rivers, cut", "rivers, cut to .vrt"
    banked = "rivers, WIDTH 3 and BANK_WIDTH 5"
    larger_copy, larger_cut, larger_overlay = (f"{name}, size {TENFOLD}" for name in (copy, cut, overlay))
    return [
        row(copy, "peers.translate"),
        row(cut, "ours.rivers", {}, [{copy: 2}]),
        row("rivers, fit", "ours.rivers", {"method": "fit"}, [{copy: 3}]),
        row(banked, "ours.rivers", {"width": 3, "bank_width": 5}, [{copy: 4}]),
        row("rivers, 101 widths and banks", "ours.rivers_of_many_widths", {}, [{banked: 1.5}]),
        row("rivers, CHART", "ours.rivers", {"chart": "out/chart.html"}, [{cut: 1.5}]),
        row(overlay, "ours.rivers", {"output": "vrt"}),
        row("rivers, Whitebox FillBurn", "peers.whitebox_fill_burn", program=whitebox.PROGRAM),
        row(larger_copy, "peers.translate", size=TENFOLD),
        row(larger_cut, "ours.rivers", {}, [{cut: 1, larger_copy: 1}], [{cut: 1.2}], TENFOLD),
        row(larger_overlay, "ours.rivers", {"output": "vrt"}, [{overlay: 1.25}], [{overlay: 1.2}], TENFOLD),
    ]


def _short_tool_rows() -> list[Row]:
    """The footprints stand for lakes, and the rivers for culverts and levees."""
    on_lines = [Row(f"short tools, {name}", f"ours.{name}", recipe="rivers") for name in ("culverts", "levees")]
    return [Row("short tools, lakes", "ours.lakes"), *on_lines]


def _depression_rows() -> list[Row]:
    """The flats of `plain` may take twice as long as the same ground in centimetres."""
    row = partial(Row, recipe="depressions")
    rows = []
    for dem, times_the_copy in (("dem", (3, 6)), ("lidar", (4, 10)), ("plain", (None, None))):
        copy, given = f"depressions, {dem}, copy", {"dem": dem}
        if dem != "plain":
            rows.append(row(copy, "peers.translate", given))
            rows.append(row(f"depressions, {dem}, fill, RichDEM", "peers.richdem_fill", given, program=RICHDEM))
            rows.append(row(f"depressions, {dem}, fill, QGIS", "peers.qgis_fill", given))
        for method, times in zip(("fill", "breach"), times_the_copy):
            name, options = f"depressions, {dem}, {method}", given | {"method": method}
            limit = {copy: times} if times else {f"depressions, lidar, {method}": 2}
            rows.append(row(name, "ours.depressions", options, [{**limit}], [{"": 600}]))
            linear = [{name: (TENFOLD / USUAL) ** 2}]
            rows.append(row(f"{name}, size {TENFOLD}", "ours.depressions", options, linear, [{"": 600}], TENFOLD))
            if dem != "plain":
                rows.append(row(f"{name}, overflow", "peers.overflow_depressions", options))
                rows.append(row(f"{name}, Whitebox", "peers.whitebox_depressions", options, program=whitebox.PROGRAM))
    reports = {"dem": "lidar", "breaches": "out/breaches.gpkg", "depressions": "out/depressions.gpkg"}
    rows.append(row("depressions, lidar, breach, both reports", "ours.depressions", reports))
    rows.append(
        row("depressions, first run ever", "ours.depressions", {"dem": "lidar"}, size=SMALL, state="uncompiled")
    )
    return rows


def _flow_rows() -> list[Row]:
    """A DEM that does not drain may take twice as long. Only the tiles' edges and the streams may add memory."""
    row = partial(Row, recipe="depressions")
    copy, drained = "flow, copy", {"dem": "drained"}
    rows = [row(copy, "peers.translate")]
    for outputs, times in (("directions and accumulation", 7), ("all outputs", 15)):
        for dem in ("drained", "lidar", "plain"):
            name, options = f"flow, {dem}, {outputs}", {"dem": dem, "all_outputs": outputs == "all outputs"}
            limit = {copy: times * (1.0 if dem == "drained" else 2.0)}
            rows.append(row(name, "ours.flow", options, [limit], [{"": 700}]))
            rows.append(row(f"{name}, size {TENFOLD}", "ours.flow", options, size=TENFOLD))
    return [
        *rows,
        row("flow, drained, overflow", "peers.overflow_flow", drained),
        row("flow, drained, Whitebox", "peers.whitebox_flow", drained, program=whitebox.PROGRAM),
        row("flow, drained, pyflwdir", "peers.pyflwdir_flow", drained),
        row("flow, first run ever", "ours.flow", {"dem": "lidar", "all_outputs": True}, size=SMALL, state="uncompiled"),
    ]


def _surface_rows() -> list[Row]:
    row = partial(Row, recipe="surfaces")
    copy, zonal = "surface, copy", "storage, zonal sum"
    soundings, basins = {"survey": "soundings.gpkg"}, {"zones": "basins.gpkg"}
    limits: dict[str, Any] = {"seconds": [{copy: 8}], "megabytes": [{"": 1500}]}
    return [
        row(copy, "peers.translate"),
        *(row(f"surface, {name}", "ours.surface", {"surface": f"{name}.tif"}, [{copy: 1}]) for name in PATCHES),
        row("surface, patch, BLEND 20", "ours.surface", {"surface": "patch.tif", "blend": 20}),
        row("surface, soundings", "ours.surface", soundings, **limits),
        row("surface, soundings in a lake", "ours.surface", soundings | {"area": "lake.gpkg"}, **limits),
        row("surface, soundings, gdal_grid", "peers.gdal_grid"),
        row(zonal, "ours.zonal", basins | {"values": "dem", "groupers": []}),
        row("storage, basins", "ours.storage", basins, [{zonal: 1.5}]),
        row("storage, whole DEM", "ours.storage"),
    ]


def _zonal_rows() -> list[Row]:
    six, gigabyte = "sum by six rasters", [{"": 1000.0}]
    admin = {"zones": "admin.gpkg", "zone_fields": ADMIN, "groupers": ["year", "driver", "threshold"]}
    polygons = {"zones": "admin.gpkg", "groupers": []}
    by_lakes = {"values": "dem", "groupers": ["lakes"]}
    median = {"statistics": "median"}
    return [
        Row("read seven rasters", "peers.read_rasters"),
        Row("flox", "peers.flox_sum"),
        Row(six, "ours.zonal", {}, [{"read seven rasters": 1.4}, {"flox": 1 / 12}], [{"": 500}]),
        Row("Processing to GeoPackage", "ours.zonal_in_qgis", {"output": "gpkg"}, [{"flox": 1 / 3}]),
        Row("Processing to CSV", "ours.zonal_in_qgis", {"output": "csv"}, [{"flox": 1 / 3}]),
        Row("read polygons", "ours.read_features", {"path": "admin.gpkg", "fields": ADMIN}),
        Row("sum by three rasters and polygons", "ours.zonal", admin, [{six: 1.5, "read polygons": 1}]),
        Row("gdal raster zonal-stats", "peers.gdal_zonal"),
        Row("sum by polygons", "ours.zonal", polygons, [{"gdal raster zonal-stats": 1 / 2}]),
        Row("exactextract", "peers.exactextract_sum"),
        Row("sum by polygons, fraction", "ours.zonal", polygons | {"cell_rule": "fraction"}, [{"exactextract": 1 / 6}]),
        Row("sum by lakes", "ours.zonal", by_lakes),
        Row("median by lakes", "ours.zonal", by_lakes | median, [{"sum by lakes": 5}], gigabyte),
        Row(f"median by lakes, size {TENFOLD}", "ours.zonal", by_lakes | median, [], gigabyte, TENFOLD),
        Row("median by six rasters", "ours.zonal", median, [{six: 5}], gigabyte),
        Row("sum in a global VRT", "ours.zonal", {"pattern": "global/{}.vrt"}, [{six: 1, "": 5}], [{"": 600}]),
    ]


def _weight_rows() -> list[Row]:
    """Weights may add the time of reading them, and a fifth of the time without them."""
    rows = [Row("weights, read", "peers.read_rasters", {"names": ["areas"]})]
    for name, options in (
        ("by six rasters", {}),
        ("by one raster", {"groupers": ["driver"]}),
        ("by polygons", {"groupers": [], "zones": "admin.gpkg", "cell_rule": "fraction"}),
    ):
        plain = f"weights, none, {name}"
        rows.append(Row(plain, "ours.zonal", options))
        weighted = options | {"weights": "areas.tif"}
        rows.append(Row(f"weights, {name}", "ours.zonal", weighted, [{plain: 1.2, "weights, read": 1}]))
        rows.append(Row(f"weights, by area, {name}", "ours.zonal", options | {"area_weight": "ha"}, [{plain: 1.2}]))
    return rows


def _array_rows() -> list[Row]:
    """Both are given the same Dataset in memory. Its groupers are integers, or floats as in flox's own example."""
    rows = []
    for name, options in (("Dataset", {}), ("Dataset of float32", {"dtype": "float32"})):
        rows.append(Row(f"{name}, flox", "peers.flox_dataset", options))
        rows.append(Row(f"{name}, sum by six", "ours.zonal_dataset", options, [{f"{name}, flox": 1 / 12}]))
    return rows


def _geography_rows() -> list[Row]:
    def polygons(name: str, **options: str) -> Row:
        return Row(f"geography, {name}", "ours.zonal", {"groupers": [], "zones": "admin.gpkg", **options})

    def areas(name: str, measure: str) -> Row:
        options = {"groupers": ["driver"], "pattern": f"{{}}_{name}.vrt", "measure": measure}
        return Row(f"geography, {name} on the {measure}", "ours.zonal", options)

    return [
        polygons("polygons in the raster's CRS"),
        polygons("polygons in another CRS", zones="admin_utm.gpkg"),
        polygons("polygons far away", values="dem"),
        *(areas(name, measure) for name in ("mercator", "polar") for measure in ("map", "ground")),
    ]


def _band_rows() -> list[Row]:
    """Time is to grow with the number of bands, and no faster: half as much again is allowed for the noise."""
    rows = []
    year, years = DAYS
    for layout, ending in STACKS.items():
        read, path = f"{year} bands {layout}, read", f"daily{year}{ending}"
        rows.append(Row(read, "peers.read_stack", {"path": path}))
        for statistic, times_reading in (("mean", 4), ("median", 20)):
            short, long = (f"{days} bands {layout}, {statistic}" for days in DAYS)
            options = {"groupers": [], "zones": "admin.gpkg", "zone_fields": ["adm0"], "statistics": statistic}
            options["pattern"] = "{}" + ending
            rows.append(Row(short, "ours.zonal", options | {"values": f"daily{year}"}, [{read: times_reading}]))
            theirs = {"path": path, "statistic": statistic}
            rows.append(Row(f"{short}, exactextract", "peers.exactextract_bands", theirs))
            rows.append(Row(long, "ours.zonal", options | {"values": f"daily{years}"}, [{short: 1.5 * years / year}]))
    return rows


def _report_rows() -> list[Row]:
    rows = []
    options: dict[str, Any]
    for by, options in (
        ("polygons", {"groupers": [], "zones": "admin.gpkg"}),
        ("one raster", {"groupers": ["driver"]}),
    ):
        both, two = f"report, two rasters by {by}", ["areas", "threshold"]
        formula = {"value_formulas": "index=(areas-threshold)/(areas+threshold)", "formula_inputs": two}
        rows.append(Row(both, "ours.report", options | {"values": two}))
        rows.append(Row(f"report, their formula by {by}", "ours.report", options | formula, [{both: 1.3}]))
    admin = {"values": ["areas"], "zones": "admin.gpkg", "zone_fields": ADMIN}
    for job, options in (
        ("sum by polygons", {}),
        ("sum by three rasters and polygons", {"groupers": GROUPERS[:3]}),
        ("sum by polygons, fraction", {"cell_rule": "fraction"}),
        ("median by polygons", {"statistics": "median"}),
    ):
        limits = [{f"report, {job}": 1.15}] if job.startswith("sum") else []
        rows.append(Row(f"report, {job}", "ours.report", admin | options))
        rows.append(Row(f"report, {job}, subtotals", "ours.report", admin | options | {"subtotals": True}, limits))
    return rows


def _series_rows() -> list[Row]:
    """Ten times as many files are to take ten times as long. A tenth more is allowed for the noise."""
    row = partial(Row, recipe="series")
    rows = []
    few, many = series.COUNTS
    for side in series.SIDES:
        name, folder = f"series, {few} {side} files", {"folder": f"{side}{few}"}
        rows.append(row(f"{name}, read", "peers.read_files", folder))
        rows.append(row(f"{name}, read unplaced", "peers.read_files", folder | {"is_placed": False}))
        rows.append(row(f"{name}, exactextract", "peers.exactextract_files", folder))
        for job, options in (("by day", {}), ("by month", {"period": "month", "period_statistic": "sum"})):
            rows.append(row(f"{name}, {job}", "ours.series", folder | options, [{f"{name}, read": 2}], [{"": 600}]))
            tenfold = options | {"folder": f"{side}{many}"}
            rows.append(row(f"series, {many} {side} files, {job}", "ours.series", tenfold, [{f"{name}, {job}": 11}]))
    return rows


def _remote_rows() -> list[Row]:
    """The server waits 50 ms before each answer."""
    rows = []
    values, *groupers = remote.THREE
    plots = {"zones": "plots.gpkg", "statistics": "mean"}
    options: dict[str, Any]
    for name, job, rasters, options in (
        ("three COGs", "zonal_statistics", {"values": values, "groupers": groupers}, {"statistics": "sum"}),
        ("60 daily COGs", "zonal_statistics", {"values": remote.DAILY}, plots),
        ("5 plots", "zonal_statistics", {"values": values}, plots),
        ("median", "zonal_statistics", {"values": values, "groupers": groupers[0]}, {"statistics": "median"}),
        ("burn", "burn", {"input": "dem", "mask": "buildings"}, {"output": "out/dem.tif"}),
    ):
        local, options = f"remote, {name}, on disk", {"job": job, "rasters": rasters, **options}
        limits = {"three COGs": [{local: 4.0}], "60 daily COGs": [{"": 5.0}]}.get(name, [])
        rows.append(Row(local, "ours.served", options | {"is_remote": False}, recipe="remote"))
        rows.append(Row(f"remote, {name}", "ours.served", options | {"is_remote": True}, limits, recipe="remote"))
    for name, names in (("60 daily COGs", remote.DAILY), ("5 plots", [values])):
        rows.append(
            Row(f"remote, {name}, exactextract", "peers.exactextract_served", {"names": names}, recipe="remote")
        )
    return rows


def _growth_rows(size: int) -> list[Row]:
    """Time and memory are to follow the cells covered. A river grows with the grid, in width too."""

    def named(job: str) -> str:
        return f"growth, {job}, size {size}"

    def row(job: str, contender: str, options: dict[str, Any], **limits: Any) -> Row:
        return Row(named(job), f"ours.{contender}", options, **limits, size=size, recipe="growth")

    def dissolved(rule: str) -> dict[str, Any]:
        return {"count": 2000, "zone_fields": "kind", "cell_rule": rule}

    def river(method: str, width: int) -> dict[str, Any]:
        return {"method": method, "width": width * size / growth.USUAL_SIZE}

    rows = [row(f"{count} buffers", "buffers", {"count": count}, megabytes=[{"": 500}]) for count in (500, 5000)]
    rows.append(row("dissolved, center", "buffers", dissolved("center")))
    for rule in ("fraction", "touched"):
        rows.append(row(f"dissolved, {rule}", "buffers", dissolved(rule), seconds=[{named("dissolved, center"): 3}]))
    for width in (200, 600):
        relative = f"relative, width {width}"
        rows.append(row(relative, "river", river("relative", width)))
        limits = {"seconds": [{named(relative): 3.0}], "megabytes": [{"": 400.0}]}
        rows.append(row(f"z, width {width}", "river", river("z", width), **limits))
    plots, joined, tapered = {"layer": "plots", "offset": 2}, {"region_fields": "pair"}, {"taper": 3}
    each_alone = [{named("plots, joined"): 1.0, named("plots, tapered"): 1.0}]
    rows += [row("plots, joined", "footprints", plots | joined), row("plots, tapered", "footprints", plots | tapered)]
    rows.append(row("plots, joined and tapered", "footprints", plots | joined | tapered, seconds=each_alone))
    for job, contender, crowd, options in (
        ("lines as rivers", "rivers", "near", {}),
        ("lines with z", "footprints", "star", {"method": "z", "width": 2}),
    ):
        rows.append(row(f"{job}, strewn", contender, {"layer": "strewn", **options}))
        rows.append(
            row(f"{job}, {crowd}", contender, {"layer": crowd, **options}, seconds=[{named(f"{job}, strewn"): 2}])
        )
    linear = [{named("relative, width 200"): WIDE_RIVER_CELLS}]
    return [*rows, row("relative, width 2000", "river", river("relative", 2000), seconds=linear)]


def _strip_rows(size: int) -> list[Row]:
    """A strip is to be decoded once in each of the burn's two passes over the DEM, at the most."""
    tiles, strip, decode = (f"growth, LZW {job}, size {size}" for job in ("tiles", "strip", "strip, read"))
    row = partial(Row, size=size, recipe="strips")
    return [
        row(decode, "peers.read_blocks", {"path": "strip.tif"}),
        row(tiles, "ours.burn", {"mask": "lakes", "dem": "tiles"}),
        row(strip, "ours.burn", {"mask": "lakes", "dem": "strip"}, [{tiles: 1, decode: 2}]),
    ]


def _dask_rows() -> list[Row]:
    rows = []
    for job, contender, options in (
        ("overlay", "ours.burn", {"mask": "lakes", "output": "vrt"}),
        ("GeoTIFF", "ours.burn", {"mask": "lakes"}),
        ("zonal", "ours.zonal", {}),
    ):
        local = f"{job}, size {DOUBLE}, threads"
        rows.append(Row(local, contender, options, size=DOUBLE))
        rows.append(Row(f"{job}, size {DOUBLE}, Dask", contender, options | {"dask": True}, [{local: 1.2}], [], DOUBLE))
    return rows


def _with_checkpoints(rows: list[Row]) -> list[Row]:
    """The rows, with some of them followed at once by the same job with a checkpoint, which may add a tenth."""
    names = ["lakes", "buildings", "lakes to .vrt", "footprints", "rivers, cut", "sum by six rasters"]
    names += ["median by six rasters", *(f"{job}, size {DOUBLE}, Dask" for job in ("overlay", "GeoTIFF", "zonal"))]
    all_rows = []
    for row in rows:
        all_rows.append(row)
        if row.name in names:
            options = row.options | {"checkpoint": "out/kept"}
            limits: dict[str, Any] = {"seconds": [{row.name: 1.1}], "megabytes": []}
            all_rows.append(replace(row, name=f"{row.name}, checkpoint", options=options, **limits))
    return all_rows


ROWS = [*_burn_rows(), *_river_rows(), *_zonal_rows(), *_weight_rows(), *_array_rows(), *_geography_rows()]
ROWS += [*_depression_rows(), *_flow_rows(), *_surface_rows(), *_band_rows(), *_report_rows(), *_series_rows()]
ROWS += [*_short_tool_rows(), *_dask_rows(), *_country_rows(), *_remote_rows()]
ROWS += [*_growth_rows(growth.USUAL_SIZE), *_growth_rows(GROWTH_TENFOLD), *_strip_rows(USUAL), *_strip_rows(TENFOLD)]
ROWS = _with_checkpoints(ROWS)

# One row or a few for each job, with the highest share of its work that may be serial.
SERIAL_ROWS: dict[str, float | None] = {
    **dict.fromkeys(["country, 1 million", "geography, polygons in another CRS", "Processing to GeoPackage"], 0.15),
    **dict.fromkeys([*MASKS, "country in QGIS, 1 million", "rivers, cut"]),
    **dict.fromkeys(["depressions, lidar, fill", "depressions, lidar, breach"]),
    **dict.fromkeys(["flow, drained, directions and accumulation", "flow, drained, all outputs"]),
    **dict.fromkeys(["sum by six rasters", "median by six rasters", "sum by polygons"]),
    **dict.fromkeys(["365 bands by band, mean", "365 bands netCDF by day, mean", "series, 3650 large files, by day"]),
}
