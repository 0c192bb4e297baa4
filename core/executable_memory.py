"""Whether this process may run the machine code that numba makes."""

from __future__ import annotations

import ctypes
import os
import sys

# From `codesign.h` and `cs_blobs.h` of Apple's kernel, XNU.
_CS_OPS_STATUS = 0
_CS_ENFORCEMENT = 0x1000  # Only signed pages may be executed.
_CS_RUNTIME = 0x10000  # The hardened runtime.


def is_fatal() -> bool:
    """Whether macOS would kill the process for it, as it does a hardened program that is not entitled to such code.

    llvmlite's own check passes there, since it is given the memory, and only running it is punished. A trial in a
    child process would tell nothing either, since each program has its own entitlements. So the kernel is asked.
    """
    if sys.platform != "darwin":
        return False
    flags = ctypes.c_uint32()  # They stay 0 for a program without a signature.
    size = ctypes.c_size_t(ctypes.sizeof(flags))
    ctypes.CDLL(None).csops(os.getpid(), _CS_OPS_STATUS, ctypes.pointer(flags), size)
    return bool(flags.value & _CS_RUNTIME and flags.value & _CS_ENFORCEMENT)


def was_denied(error: BaseException) -> bool:
    """Whether importing numba failed at llvmlite's check, as it does under SELinux."""
    return isinstance(error, OSError) and "executable memory" in str(error)
