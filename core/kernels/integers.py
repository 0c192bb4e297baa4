"""The two integer casts that kernels use. Neither changes a value, and uncompiled both give a Python int.

`unsigned(index)` promises that an index is not negative. numba tests every signed index, in case it counts from the
array's end, and that test slows a tight loop and keeps it from being vectorised. Combine an unsigned integer only with
other unsigned ones, as in `count + unsigned(1)`: numba's result for a mixed pair is signed, or even a float.

`wide(number)` makes a number from a narrow array 64 bits wide. numba does that by itself in arithmetic, but numpy's
scalars do not, so an uncompiled kernel could overflow. It also spares numba from compiling a step once for each width.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .jit import IS_COMPILED

unsigned = cast(Callable[[Any], int], np.uintp if IS_COMPILED else int)
wide = cast(Callable[[Any], int], np.int64 if IS_COMPILED else int)
