"""The cluster that rasters on Dask belong to, whether or not SCHEDULER names it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ..errors import TerraburnError
from ..rasters.chunks import chunks_of
from ..rasters.source import RasterSource


def default_client(rasters: Sequence[RasterSource]) -> Any:
    """The client that holds a persisted raster, or else the one that Dask would compute a raster with, or None."""
    distributed = sys.modules.get("distributed")  # Whoever has a client has imported it.
    if distributed is None or not any(chunks_of(raster) for raster in rasters):
        return None
    from dask.base import get_scheduler

    default = getattr(get_scheduler(), "__self__", None)
    holders = list(_holders(rasters).values())
    return next((client for client in [*holders, default] if isinstance(client, distributed.Client)), None)


def check_holders(client: Any, rasters: Sequence[RasterSource]) -> None:
    """Refuse a raster whose chunks are persisted where this client's workers cannot get them."""
    for name, holder in _holders(rasters).items():
        if holder.status != "running" or holder.scheduler_info()["id"] != client.scheduler_info()["id"]:
            raise TerraburnError(
                f"'{name}' is persisted on another Dask cluster, or by a client that is closed. "
                "Persist it on the cluster that is to do the work, or give it without persisting it."
            )


def _holders(rasters: Sequence[RasterSource]) -> dict[str, Any]:
    """By the name of each persisted raster, the client that holds its chunks."""
    from distributed import futures_of

    on_dask = filter(None, map(chunks_of, rasters))
    return {chunks.title: future.client for chunks in on_dask for future in futures_of(chunks.array)[:1]}
