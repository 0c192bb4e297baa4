"""Jobs of every kind on small inputs, and ways to stop them in mid-course."""

import json
import logging
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import shapely
import xarray as xr

from terraburn.core import (
    Cancelled,
    burn,
    burn_features,
    burn_rivers,
    burn_surface,
    flatten_lakes,
    open_culverts,
    raise_levees,
    remove_depressions,
    route_flow,
    storage_curves,
    zonal_statistics,
)
from terraburn.core.statistics import STATISTICS

import oracles
from helpers import TILED, UTM, raster, read, vector

MEDIAN = {"statistic": "median", "sample": "shoreline", "regions": True, "tile_size": 16}


def write_inputs(side=42):
    """A job's time goes by its tiles, of which this side gives a burn 3 x 3."""
    shape = side, side + 2
    random = np.random.default_rng(0)
    heights = random.normal(100, 10, shape)
    raster("dem.tif", heights, nodata=-1, options=[*TILED, "PREDICTOR=3"])
    raster("masked.tif", heights, valid=random.random(shape) > 0.1)
    raster("mask.tif", oracles.random_mask(random, shape, 6), "u1")
    vector("zones.gpkg", [oracles.random_polygon(random, shape) for _ in range(8)])
    lines = [[(0.05, -0.1), (0.4, -0.55), (0.95, -0.65)], [(0.1, -0.9), (0.4, -0.55)]]
    vector("rivers.gpkg", [shapely.LineString(np.multiply(line, side)) for line in lines])
    vector("gauges.gpkg", shapely.points(np.multiply(lines[0], side)), depth=[1.0, 3.0, 2.0])
    vector("valley.gpkg", [shapely.LineString(np.multiply(lines[0], side)).buffer(side / 8)])


def of_burn(summary, *rasters):
    """Every result, to the bit."""
    numbers = [summary.burned_cells, summary.region_count, summary.skipped_regions, summary.cut_m3, summary.fill_m3]
    return [*numbers, *of_table(summary.regions), *(read(path).tobytes() for path in rasters)]


def of_table(table):
    return [table.to_pandas().to_csv(float_format=float.hex)]


def mask_to(output, dem="dem.tif", **options):
    def job(**more):
        return of_burn(
            burn(dem, "mask.tif", output, change="change.tif", **MEDIAN | options | more), output, "change.tif"
        )

    return job


def polygons(**more):
    return of_burn(burn_features("dem.tif", "zones.gpkg", "out.tif", bank_width=3, **MEDIAN | more), "out.tif")


def culverts(**more):
    options = {"width": 4, "regions": True, "tile_size": 16}
    return of_burn(open_culverts("dem.tif", "rivers.gpkg", "out.tif", **options | more), "out.tif")


def lakes(**more):
    options = {"regions": True, "tile_size": 16}
    return of_burn(flatten_lakes("masked.tif", "zones.gpkg", "out.tif", **options | more), "out.tif")


def levees(**more):
    options = {"level": 110, "side_slope": 0.2, "regions": True, "tile_size": 16}
    return of_burn(raise_levees("dem.tif", "rivers.gpkg", "out.tif", **options | more), "out.tif")


def rivers(**more):
    options = {"width": 3, "water": "zones.gpkg", "regions": True, "tile_size": 16}
    return of_burn(burn_rivers("dem.tif", "rivers.gpkg", "out.tif", **options | more), "out.tif")


def depressions(dem="masked.tif", **more):
    options = {"sinks": "rivers.gpkg", "breaches": True, "depressions": True, "tile_size": 16}
    summary = remove_depressions(dem, "out.tif", **options | more)
    tables = of_table(summary.breaches) + of_table(summary.depressions)
    return [summary.burned_cells, summary.cut_m3, summary.fill_m3, *tables, read("out.tif").tobytes()]


def depressions_on_dask(**more):
    return depressions(as_array("dem.tif").chunk(24), **more)


def flow(dem="masked.tif", **more):
    rasters = {name: f"{name}.tif" for name in ("direction", "accumulation", "basins")} | {"hand": "out.tif"}
    options = {"sinks": "rivers.gpkg", "threshold": 2e-5, "streams": True, "catchments": True, "tile_size": 24}
    summary = route_flow(dem, weights="mask.tif", **rasters | options | more)
    tables = of_table(summary.streams) + of_table(summary.catchments)
    return [summary.max_accumulation, *tables, *(read(path).tobytes() for path in rasters.values())]


def flow_on_dask(**more):
    return flow(as_array("dem.tif").chunk(24), outlets="gauges.gpkg", snap=9, **more)


def survey(**more):
    options = {"survey": "gauges.gpkg", "z_field": "depth", "values": "depths", "area": "valley.gpkg", "tile_size": 16}
    summary = burn_surface("masked.tif", "out.tif", centerline="rivers.gpkg", **options | more)
    return [summary.burned_cells, summary.cut_m3, summary.warnings, read("out.tif").tobytes()]


def surface(dem="masked.tif", patch="dem.tif", **more):
    options = {"surface": patch, "values": "depths", "area": "valley.gpkg", "blend": 3, "tile_size": 16}
    summary = burn_surface(dem, "out.tif", **options | more)
    return [summary.burned_cells, summary.cut_m3, summary.warnings, read("out.tif").tobytes()]


def surface_on_dask(**more):
    return surface(as_array("dem.tif").chunk(24), as_array("dem.tif").chunk(16), **more)


def storage(dem="masked.tif", **more):
    return of_table(storage_curves(dem, "zones.gpkg", **{"tile_size": 16} | more))


def storage_on_dask(**more):
    return storage(as_array("dem.tif").chunk(24), **more)


def zonal(values="dem.tif", **more):
    options = {"zones": "zones.gpkg", "statistics": list(STATISTICS), "cell_rule": "fraction", "tile_size": 12}
    return of_table(zonal_statistics(values, "mask.tif", **options | more))


def report(values="dem.tif", **more):
    """Of a series, with all that a report may have."""
    for day in range(3):
        if not os.path.exists(f"rain_2020.01.{29 + day}.tif"):
            raster(f"rain_2020.01.{29 + day}.tif", read("dem.tif") + day)
    formulas = {"value_formulas": 'wet="rain_*.tif"*dem; _low=dem<100', "grouper_formulas": "kind=if(_low, mask, 7)"}
    options = {"zones": "zones.gpkg", "subtotals": True, "group_layer": "zones.gpkg", "bins": "kind>=0,2"}
    options |= {"period": "month", "statistics": "sum,median", "tile_size": 16}
    return of_table(zonal_statistics(formula_inputs=[values, "mask.tif"], **formulas | options | more))


def as_array(path):
    cells = read(path)
    height, width = cells.shape
    coordinates = {"y": -0.5 - np.arange(height), "x": 0.5 + np.arange(width)}
    return xr.DataArray(cells, coordinates, name="dem", attrs={"crs": UTM})


def zonal_on_dask(**more):
    return zonal(as_array("dem.tif").chunk(24), **more)


def mask_on_dask(**more):
    return mask_to("out.tif", as_array("dem.tif").chunk(24))(**more)


JOBS = {
    "GeoTIFF": mask_to("out.tif"),
    "overlay": mask_to("out.vrt"),
    "COG": mask_to("out.cog.tif"),
    "masked": mask_to("out.tif", "masked.tif"),
    "odd tiles": mask_to("out.tif", tile_size=13),
    "mask on Dask": mask_on_dask,
    "polygons": polygons,
    "culverts": culverts,
    "lakes": lakes,
    "levees": levees,
    "rivers": rivers,
    "depressions": depressions,
    "depressions on Dask": depressions_on_dask,
    "flow": flow,
    "flow on Dask": flow_on_dask,
    "survey": survey,
    "surface": surface,
    "surface on Dask": surface_on_dask,
    "storage": storage,
    "storage on Dask": storage_on_dask,
    "zonal": zonal,
    "zonal on Dask": zonal_on_dask,
    "report": report,
    "report on Dask": lambda **more: report(as_array("dem.tif").chunk(24), **more),
}


def cancel(job, at, **options):
    """Run a job until its progress reaches `at`."""
    with pytest.raises(Cancelled):
        job(progress=lambda fraction, _: fraction < at, **options)


def run_until_killed(name, at, seconds, scheduler):
    """For a process of its own. It is killed a moment after its progress has reached `at`, whatever it then does."""
    killer = threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGKILL])

    def progress(fraction, _):
        if fraction >= at and killer.ident is None:
            killer.start()

    logging.basicConfig(filename="warnings.txt")
    result = JOBS[name](checkpoint="kept", scheduler=scheduler, progress=progress)
    killer.cancel()
    Path("result").write_bytes(pickle.dumps(result))


def run_again_and_again(folder, name, scheduler, moments):
    """The exit code of a run for each moment. Forking spares each the time of loading the kernels."""
    os.chdir(folder)
    JOBS[name]()
    for path in Path().glob("out.*"):
        os.rename(path, f"earlier-{path}")
    for at, seconds in moments:
        if (child := os.fork()) == 0:
            try:
                run_until_killed(name, at, seconds, scheduler)
                os._exit(0)
            finally:
                os._exit(1)
        yield os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    import distributed  # noqa: F401  Once for all runs.

    for request in sys.stdin:
        print(json.dumps(list(run_again_and_again(*json.loads(request)))), flush=True)
