"""Compiled loops: arrays in, arrays out, and no I/O.

Loops over cells count with unsigned integers, which spares numba's check for negative indices.
"""

import numpy as np

# glibc returns a tile's arrays to the system, to fault them in again for the next, until it has freed a larger one.
np.empty(2**24, np.uint8)
