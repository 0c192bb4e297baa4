"""Compiled loops: arrays in, arrays out, and no I/O.

Start with `runs`, the form in which all kernels exchange sets of cells. `jit` says how to debug a kernel, and
`integers` explains the two casts that appear in most of them. Kernels do not check their arguments, so each docstring
states what the caller must ensure.
"""

import numpy as np


def _make_allocator_reuse_tiles() -> None:
    """Allocate and free one block that is larger than a tile's arrays.

    glibc hands a large block back to the system when it is freed, so every tile would pay for fresh pages. Its
    threshold for "large" rises to the size of the largest such block freed so far (see M_MMAP_THRESHOLD in
    `man mallopt`). The block is never touched, so this costs nothing with other allocators.
    """
    np.empty(16 * 2**20, np.uint8)


_make_allocator_reuse_tiles()
