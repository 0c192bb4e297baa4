"""Compiled loops: arrays in, arrays out, and no I/O.

Loops over cells count with unsigned integers, which spares numba's check for negative indices.
"""
