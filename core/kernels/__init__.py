"""Compiled loops: arrays in, arrays out, and no I/O.

Start with `runs`, the form in which all kernels exchange sets of cells. `jit` says how to debug a kernel, and
`arithmetic` explains the two casts that appear in most of them. Kernels release the GIL and know nothing of GDAL. They
do not check their arguments, so each docstring states what the caller must ensure.

A user's first run waits for the kernels to compile. Four habits keep that short:

- Sort, concatenate and reduce whole arrays before or after a kernel. Inside one, `np.argsort` or an assignment of an
  array to a slice takes as long to compile as ten plain kernels.
- Mark a step `inlined`, unless Python calls it, or it is large or has many callers. A nested function is compiled anew
  for every place that calls it.
- Start a counter that is handed to another kernel as `wide(0)`. For a plain 0, numba compiles that kernel twice.
- Pass contiguous arrays of the usual types, since each other type or layout is one more compilation.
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
