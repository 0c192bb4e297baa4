"""Every numba option, in one place."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending

from ..installation import checksum

Function = TypeVar("Function", bound=Callable[..., Any])
_kernels: list[Any] = []
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached on disk where a folder is writable."""
    # numba names the cache file after this, and notices neither an edited helper nor a second import name.
    function.__qualname__ += f"_{checksum()}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    _kernels.append(compiled)
    return cast(Function, compiled)


def compilations() -> int:
    """How often this process has begun to compile a kernel that was not in the cache."""
    return sum(len(compiled.stats.cache_misses) for compiled in _kernels)
