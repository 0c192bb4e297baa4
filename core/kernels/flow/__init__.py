"""The loops of `core/flow/`.

A cell's *way* is a byte: 0 to 7 for the neighbour that it drains to, clockwise from east, or one of the other values
in `directions`. `moves` is an int64 array that gives the rows and the columns to each of those eight neighbours, so
kernels need not know which way up a grid is stored.
"""
