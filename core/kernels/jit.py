"""Every numba option, in one place.

With NUMBA_DISABLE_JIT=1 a kernel stays a Python function, which a debugger can step through. With
NUMBA_BOUNDSCHECK=1 it is compiled to raise IndexError instead of touching memory outside an array.
The results are the same in all three modes.

numba is imported when the first kernel is called, and not before. So any module may import kernels, and the dialogs,
the checks of a run's input and the set-up still work where numba is not installed yet.
"""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ..installation import checksum

Function = TypeVar("Function", bound=Callable[..., Any])
IS_COMPILED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")

# With numpy's error model, a division by zero gives infinity or NaN, and needs no test before it.
# The C wrapper is for passing a function as a value, which no kernel does, and it takes time to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Is added to a kernel's name, after which numba names its cache file. By itself numba would notice neither an edited
# step in another file, nor a second import name, nor that bounds checks were turned on. Compiled code uses nothing from
# outside this package, so other edits need no compiling. It is taken now, since the files may change once imported.
_CACHE_SUFFIX = f"_{checksum('kernels')}{'_checked' if CHECKS_BOUNDS else ''}"
_dispatchers: dict[Callable[..., Any], Any] = {}  # numba's, by the function of each kernel that has been needed.
_unregistered: list[Callable[..., Any]] = []  # The inlined functions that numba has not been told of yet.
_REGISTERING = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile on first use: without the GIL, and cached on disk where a folder is writable.

    It is never `parallel`, with which numba aborts the process when two runs overlap.
    """
    return cast(Function, _Kernel(function)) if IS_COMPILED else _without_arithmetic_warnings(function)


def inlined(function: Function) -> Function:
    """Mark a step that only kernels call. Its code is copied into each of them, so calling it costs nothing.

    It compiles faster than a kernel, because it needs neither an entry point for Python nor a file in the cache.
    Called from Python, it runs uncompiled.
    """
    _unregistered.append(function)
    return function


def intrinsic(function: Callable[..., Any]) -> Any:
    """Mark a step that writes LLVM instructions itself, as `numba.extending.intrinsic` describes."""
    return _Intrinsic(function)


def compilations() -> int:
    """How often this process has begun to compile a kernel that was not in the cache."""
    return sum(len(dispatcher.stats.cache_misses) for dispatcher in list(_dispatchers.values()))


class _Kernel:
    """Stands for numba's dispatcher of a function, both to Python and to other kernels."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        function.__qualname__ += _CACHE_SUFFIX

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__name__

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    @property
    def dispatcher(self) -> Any:
        if self._function not in _dispatchers:
            _dispatchers.setdefault(self._function, _new_dispatcher(self._function))  # Another thread may be first.
        return _dispatchers[self._function]


class _Intrinsic:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        self._registered = intrinsic(self._function)  # numba refers to it only weakly.
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._registered)


def _new_dispatcher(function: Callable[..., Any]) -> Any:
    import numba.extending

    with _REGISTERING:
        while _unregistered:
            numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _cache_class()(function)  # As `enable_caching` does with numba's own class.
    return dispatcher


@cache
def _cache_class() -> Any:
    """numba's cache in numba's folders, with our test of those. A subclass leaves the numba of other plugins alone."""
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        class _impl_class(FunctionCache._impl_class):
            _locator_classes = tuple(
                type(locator.__name__, (locator,), {"ensure_cache_path": _ensure_cache_path})
                for locator in FunctionCache._impl_class._locator_classes
            )

    return Cache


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


def _without_arithmetic_warnings(function: Function) -> Function:
    """Compiled code wraps around, or gives infinity or NaN, in silence. Make numpy's scalars do the same."""

    @wraps(function)
    def quietly(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    return cast(Function, quietly)
