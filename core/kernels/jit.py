"""Every numba option, in one place.

With NUMBA_DISABLE_JIT=1 a kernel stays a Python function, which a debugger can step through. With
NUMBA_BOUNDSCHECK=1 it is compiled to raise IndexError instead of touching memory outside an array.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending

from ..installation import checksum

Function = TypeVar("Function", bound=Callable[..., Any])
IS_COMPILED = not numba.config.DISABLE_JIT
_kernels: list[Any] = []
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached on disk where a folder is writable."""
    if not IS_COMPILED:
        return function
    # numba names the cache file after the function. By itself it would notice neither an edited helper in another
    # file, nor a second import name, nor that bounds checks were turned on.
    checks = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ += f"_{checksum()}{checks}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
    _kernels.append(compiled)
    return cast(Function, compiled)


def compilations() -> int:
    """How often this process has begun to compile a kernel that was not in the cache."""
    return sum(len(compiled.stats.cache_misses) for compiled in _kernels)
