"""Reaching a Dask cluster, and making sure before any work that its workers can do the job."""

from __future__ import annotations

import importlib.util
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from pathlib import Path

import distributed
from dask.base import get_scheduler

from ...errors import TerraburnError
from ...feedback import Feedback
from ...installation import PACKAGE, VERSION, checksum, require_gdal_and_numpy, require_numba
from ...parsing import file_name
from ...paths_and_urls import Address
from ...rasters.cf.chunks import Chunks
from ...rasters.opening import open_raster
from ...rasters.source import RasterSource

CONNECT_SECONDS = 5


@contextmanager
def connected(scheduler: object, feedback: Feedback) -> Iterator[distributed.Client]:
    """A client for an address or a scheduler file. One that the caller brought stays open."""
    is_theirs = isinstance(scheduler, distributed.Client)
    client: distributed.Client = scheduler if is_theirs else _connect(_address(scheduler), feedback)
    try:
        if client.status != "running":
            raise OSError(f"its client is {client.status}")
        yield client
    except (OSError, CancelledError, distributed.KilledWorker) as error:
        raise TerraburnError(
            f"The Dask cluster failed: {str(error).rstrip('.')}. Check the logs of its scheduler and workers."
        ) from error
    finally:
        if not is_theirs:
            client.close()


def default_client(arrays: Iterable[Chunks]) -> distributed.Client | None:
    """The client that holds a persisted array, or else the one that Dask would compute an array with."""
    candidates = [*_holders(arrays).values(), getattr(get_scheduler(), "__self__", None)]
    return next((client for client in candidates if isinstance(client, distributed.Client)), None)


def check_workers(client: distributed.Client, rasters: Sequence[RasterSource], folders: Sequence[str]) -> None:
    """Refuse a cluster whose workers lack this release, or cannot read the rasters or write to the folders."""
    _check_releases(client)
    shapes = {raster.file.address: raster.grid.window.shape for raster in rasters if raster.file}
    for worker, unseen in client.run(_first_unseen, shapes, list(folders)).items():
        if unseen:
            raise TerraburnError(
                f"The Dask worker {worker} cannot {unseen}. Inputs, the output folder and CHECKPOINT must have the "
                "same paths on every machine, as on a shared drive."
            )


def check_holders(client: distributed.Client, arrays: Iterable[Chunks]) -> None:
    """Refuse an array whose chunks are persisted where this client's workers cannot get them."""
    for name, holder in _holders(arrays).items():
        if holder.status != "running" or holder.scheduler_info()["id"] != client.scheduler_info()["id"]:
            raise TerraburnError(
                f"'{name}' is persisted on another Dask cluster, or by a client that is closed. "
                "Persist it on the cluster that is to do the work, or give it without persisting it."
            )


def _holders(arrays: Iterable[Chunks]) -> dict[str, distributed.Client]:
    """By the title of each persisted array, the client that holds its chunks."""
    return {chunks.title: future.client for chunks in arrays for future in distributed.futures_of(chunks.array)[:1]}


def _check_releases(client: distributed.Client) -> None:
    # First with the standard library alone, since a worker cannot even unpack a task of a package it lacks.
    found = client.run(importlib.util.find_spec, PACKAGE)
    if not found:
        raise TerraburnError("The Dask cluster has no workers. Start some with 'dask worker' and run again.")
    install = f"Install {PACKAGE} {VERSION}, the same release as here, beside GDAL and restart the worker."
    for worker, spec in found.items():
        if spec is None:
            raise TerraburnError(f"The Dask worker {worker} cannot import {PACKAGE}. {install}")
    try:
        releases = client.run(_release)
    except Exception as error:  # Whatever an import raises over there.
        raise TerraburnError(f"A Dask worker cannot load {PACKAGE} ({error}). {install}") from error
    for worker, release in releases.items():
        if release != _release():
            raise TerraburnError(f"The Dask worker {worker} runs {release}, but this is {_release()}. {install}")


def _release() -> str:
    require_gdal_and_numpy()
    require_numba()
    return f"{PACKAGE} {VERSION} (source {checksum()})"


def _first_unseen(shapes: dict[Address, tuple[int, int]], folders: list[str]) -> str | None:
    """Runs on a worker. In words, the first thing that it cannot do."""
    for address, shape in shapes.items():
        try:
            if open_raster(address, 1).grid.window.shape != shape:
                return f"see the same raster at '{address}'"
        except TerraburnError:
            return f"open '{address}'"
    for folder in folders:
        if not os.access(folder, os.W_OK):
            return f"write to '{Path(folder).parent}'"
    return None


def _address(scheduler: object) -> str:
    given = file_name("SCHEDULER", scheduler).strip()
    has_a_host = ":" in given[2:]  # A drive letter is none.
    if has_a_host and not os.path.isfile(given):
        return given
    try:
        return str(json.loads(Path(given).read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TerraburnError(
            f"SCHEDULER '{given}' is neither an address such as tcp://host:8786 nor a Dask scheduler file."
        ) from error


def _connect(address: str, feedback: Feedback) -> distributed.Client:
    """On a thread that can be left behind: Dask waits for ever on a port that accepts but does not answer."""
    attempt: futures.Future[distributed.Client] = futures.Future()

    def connect() -> None:
        try:
            attempt.set_result(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            attempt.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        while wait([attempt], 0.1).not_done and time.monotonic() < deadline:
            feedback.advance()
        if attempt.done() and not attempt.exception():
            return attempt.result()
        cause = attempt.exception() if attempt.done() else f"waited {CONNECT_SECONDS} seconds"
        raise TerraburnError(
            f"No Dask scheduler answered at '{address}' ({cause}). "
            "Check SCHEDULER, or leave it empty to run on this computer."
        )
    except BaseException:
        attempt.add_done_callback(_close_late)
        raise


def _close_late(attempt: futures.Future[distributed.Client]) -> None:
    if not attempt.exception():
        attempt.result().close()
