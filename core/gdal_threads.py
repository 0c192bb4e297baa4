"""GDAL's own pool of threads, which a forked process must not use.

A fork copies the pool but none of its threads, so GDAL would wait for ever for the work that it gives them.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from osgeo import gdal

ONE_THREAD = {"GDAL_NUM_THREADS": "1", "VRT_NUM_THREADS": "1"}  # Configuration options.

_IMPORTING_PROCESS = os.getpid()


def with_threads(options: Mapping[str, str], threads: int) -> dict[str, str]:
    """Creation options that compress on so many threads, unless they name a number themselves."""
    if _is_forked():
        return {**options, "NUM_THREADS": "1"}
    return {"NUM_THREADS": str(threads), **options}


def safe_after_fork() -> AbstractContextManager[object]:
    """Within this, GDAL does not turn to a lost pool by itself, as it would to read a mosaic."""
    return gdal.config_options(ONE_THREAD) if _is_forked() else nullcontext()


def _is_forked() -> bool:
    return os.getpid() != _IMPORTING_PROCESS
