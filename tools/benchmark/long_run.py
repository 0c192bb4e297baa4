"""One job on Dask over a VRT that repeats the workload, checked against known totals. `long_run.py FOLDER JOB`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import distributed
import numpy as np
from osgeo import gdal
from scipy import ndimage

from ... import core
from ...core.engine.tiling import USUAL_CELLS
from .cluster import local_cluster
from .inputs import GROUPERS
from .measure import THREADS, enter, peak_megabytes
from .rows import USUAL

COPIES = 13  # Per side: 1.13e10 cells.
Check = Callable[[], tuple[list[float], list[float]]]  # Gives what was found, and what is known.


def repeated(name: str) -> str:
    copies = []
    for down, across in np.ndindex(COPIES, COPIES):
        copy = gdal.Translate("", f"{name}.tif", format="VRT")
        left, width, _, top, _, height = copy.GetGeoTransform()
        copy.SetGeoTransform((left + across * USUAL * width, width, 0, top + down * USUAL * height, 0, height))
        copies.append(f"out/{name}_{down}_{across}.vrt")
        gdal.GetDriverByName("VRT").CreateCopy(copies[-1], copy).Close()
    gdal.BuildVRT(f"out/{name}.vrt", copies).Close()
    return f"out/{name}.vrt"


def burn(paths: list[str], scheduler: str) -> Check:
    summary = core.burn(paths[0], paths[1], "out/burned.vrt", scheduler=scheduler)

    def check() -> tuple[list[float], list[float]]:
        dem, mask = (gdal.Open(f"{name}.tif").ReadAsArray() for name in ("dem", "lakes"))
        # Lakes join where copies meet, so their number is bilinear in the copies down and across.
        counts = [
            sum(ndimage.label(np.tile(mask == value, (1 + down, 1 + across)), np.ones((3, 3)))[1] for value in (1, 2))
            for down, across in np.ndindex(2, 2)
        ]
        weights = np.array([2 - COPIES, COPIES - 1])
        known = [COPIES**2 * np.count_nonzero((mask > 0) & (dem != -9999)), np.outer(weights, weights).ravel() @ counts]
        return [summary.burned_cells, summary.region_count or 0], known

    return check


def zonal(paths: list[str], scheduler: str) -> Check:
    table = core.zonal_statistics(paths[0], paths[1:], statistics="sum", scheduler=scheduler)

    def check() -> tuple[list[float], list[float]]:
        areas, *labels = (gdal.Open(f"{name}.tif").ReadAsArray().ravel() for name in ("areas", *GROUPERS))
        _, groups = np.unique(np.ravel_multi_index(labels, [int(label.max()) + 1 for label in labels]), False, True)
        known = np.concatenate([np.bincount(groups), np.bincount(groups, areas)]) * COPIES**2
        return [*table["cells"], *table["areas_sum"]], known.tolist()

    return check


def main(folder: str, job: str) -> None:
    enter(folder)
    run, names = (burn, ["dem", "lakes"]) if job == "burn" else (zonal, ["areas", *GROUPERS])
    paths = [repeated(name) for name in names]
    with local_cluster(THREADS) as address:
        start, client_start = time.perf_counter(), time.process_time()
        check = run(paths, address)
        seconds, client_seconds = time.perf_counter() - start, time.process_time() - client_start
        with distributed.Client(address) as client:
            peaks = [peak_megabytes(), client.run_on_scheduler(peak_megabytes), *client.run(peak_megabytes).values()]
    found, known = check()
    enter(folder)
    if found != known:
        raise SystemExit(f"The long {job} run is wrong: {found[:5]} instead of {known[:5]}.")
    speed = (COPIES * USUAL) ** 2 / seconds / 1e6
    client_milliseconds = 1000 * client_seconds / ((COPIES * USUAL) ** 2 / USUAL_CELLS)
    memory = " | ".join(f"{peak:.0f}" for peak in (peaks[0], peaks[1], max(peaks[2:])))
    print(f"| {job} | {seconds:.0f} | {speed:.0f} | {client_milliseconds:.2f} | {memory} |")


if __name__ == "__main__":
    gdal.UseExceptions()
    main(*sys.argv[1:])
