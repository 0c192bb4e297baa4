import shutil
import socket

import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine.dask import client

from helpers import ROOT, raster


def refused(scheduler, message, path="g.tif"):
    raster(path, [1])
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(groupers=path, scheduler=scheduler)


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        refused(f"tcp://127.0.0.1:{silent.getsockname()[1]}", "No Dask scheduler answered")
    refused("scheduler.json", "neither an address")


def test_no_workers_and_then_one_without_the_package(bare_cluster):
    refused(bare_cluster.address, "has no workers")
    bare_cluster.add_worker(PYTHONPATH="")
    refused(bare_cluster.address, "cannot import terraburn")


def test_a_worker_with_another_release(cluster, tmp_path):
    shutil.copytree(ROOT / "core", "other/terraburn/core", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "__init__.py", "other/terraburn")
    with open("other/terraburn/core/installation.py", "a") as file:
        file.write('VERSION = "0.0.1"\n')
    with cluster.extra_worker(PYTHONPATH=str(tmp_path / "other")):
        refused(cluster.address, r"runs terraburn 0\.0\.1")


def test_a_worker_that_cannot_see_an_input(cluster):
    refused(cluster.address, r"cannot open '/vsimem/only-here\.tif'", "/vsimem/only-here.tif")


def test_a_worker_that_cannot_see_the_output_folder(cluster):
    with pytest.raises(TerraburnError, match="cannot write to '/not/shared'"):
        client.check_workers(cluster.client, [], ["/not/shared/stage"])
