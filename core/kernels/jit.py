"""Every numba option, in one place.

With NUMBA_DISABLE_JIT=1 a kernel stays a Python function, which a debugger can step through. With
NUMBA_BOUNDSCHECK=1 it is compiled to raise IndexError instead of touching memory outside an array.
The results are the same in all three modes.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba.core.caching import FunctionCache

from ..installation import checksum

Function = TypeVar("Function", bound=Callable[..., Any])
IS_COMPILED = not numba.config.DISABLE_JIT
CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)

# With numpy's error model, a division by zero gives infinity or NaN, and needs no test before it.
# The C wrapper is for passing a function as a value, which no kernel does, and it takes time to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_kernels: list[Any] = []

# numba's decorator for a function that writes LLVM instructions itself. It is named here to give it a type.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def _ensure_cache_path(locator: Any) -> None:
    """Raise an `OSError` unless a folder for the cache is writable, so that numba goes on to its next.

    numba's own test uses `tempfile`. Where an access list of Windows forbids writing, that tries two billion names.
    """
    folder = Path(locator.get_cache_path())
    folder.mkdir(parents=True, exist_ok=True)
    trial = folder / uuid.uuid4().hex
    trial.touch()
    with suppress(OSError):  # A virus scanner may have it open.
        trial.unlink()


class _Cache(FunctionCache):
    """numba's cache in numba's folders, with that test. Subclasses leave the numba of other plugins as it is."""

    class _impl_class(FunctionCache._impl_class):
        _locator_classes = tuple(
            type(locator.__name__, (locator,), {"ensure_cache_path": _ensure_cache_path})
            for locator in FunctionCache._impl_class._locator_classes
        )


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached on disk where a folder is writable."""
    if not IS_COMPILED:
        return _without_arithmetic_warnings(function)
    function.__qualname__ += _cache_suffix()
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)  # As `enable_caching` does with numba's own class.
    _kernels.append(compiled)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Mark a step that only kernels call. Its code is copied into each of them, so calling it costs nothing.

    It compiles faster than a kernel, because it needs neither an entry point for Python nor a file in the cache.
    Called from Python, it runs uncompiled.
    """
    if IS_COMPILED:
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def compilations() -> int:
    """How often this process has begun to compile a kernel that was not in the cache."""
    return sum(len(compiled.stats.cache_misses) for compiled in _kernels)


def _cache_suffix() -> str:
    """What to add to a kernel's name, after which numba names its cache file.

    By itself numba would notice neither an edited step in another file, nor a second import name, nor that bounds
    checks were turned on. Compiled code uses nothing from outside this package, so other edits need no compiling.
    """
    checks = "_checked" if CHECKS_BOUNDS else ""
    return f"_{checksum('kernels')}{checks}"


def _without_arithmetic_warnings(function: Function) -> Function:
    """Compiled code wraps around, or gives infinity or NaN, in silence. Make numpy's scalars do the same."""

    @wraps(function)
    def quietly(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    return cast(Function, quietly)
