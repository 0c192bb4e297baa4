"""The columns of the tables without their rows, so that a file that cannot hold them is refused in time."""

from __future__ import annotations

import numpy as np

_INTEGERS = np.empty(0, np.int64)
_REALS = np.empty(0)

REGIONS_COLUMNS = {
    "region": _INTEGERS,
    "reversed": np.empty(0, bool),
    **dict.fromkeys(("length_m", "level_start", "level_end", "max_cut", "max_fill"), _REALS),
    "blocked": _INTEGERS,
}
PROFILE_COLUMNS = {"region": _INTEGERS, **dict.fromkeys(("to_outlet_m", "before", "after"), _REALS)}
