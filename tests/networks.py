"""Random rivers, and an account of their cells that shares no code with the engine. Places are (column, row)."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from terraburn.core import burn_rivers

from helpers import raster, read, vector

VOID = -9999


def line(*places):
    return shapely.LineString([(x, -y) for x, y in places])


def along_row(first, last, row=0):
    """From the centre of one column to that of another."""
    return line((first + 0.5, row + 0.5), (last + 0.5, row + 0.5))


def burned(dem, lines, dtype="f8", fields=None, **keywords):
    """The output as an array, and the summary."""
    Path("rivers.gpkg").unlink(missing_ok=True)
    rivers = vector("rivers.gpkg", lines, **(fields or {}))
    summary = burn_rivers(raster("dem.tif", dem, dtype, VOID), rivers, "out.tif", **keywords)
    return read("out.tif"), summary


def cells_along(geometry, shape):
    """The (row, column) of each cell of the grid that a line enters, in order. It must miss all corners."""
    found = []
    for start, end in pairwise(shapely.get_coordinates(geometry) * (1, -1)):
        shares = [0.0, 1.0]
        for low, high in zip(start, end):
            borders = np.arange(np.ceil(min(low, high)), max(low, high))
            shares += list((borders - low) / (high - low))
        for before, after in pairwise(sorted(set(shares))):
            column, row = np.floor(start + (end - start) * (before + after) / 2).astype(int).tolist()
            if 0 <= row < shape[0] and 0 <= column < shape[1] and found[-1:] != [(row, column)]:
                found.append((row, column))
    return found


def steps_of(lines, shape):
    return {step for geometry in lines for step in pairwise(cells_along(geometry, shape))}


def lowest_upstream(beds, steps):
    """Each cell lowered to the lowest that flows into it, by repeating that until nothing changes."""
    levels = beds.copy()
    while lowering := [(upper, lower) for upper, lower in steps if levels[lower] > levels[upper]]:
        for upper, lower in lowering:
            levels[lower] = min(levels[lower], levels[upper])
    return levels


def hillside(random, shape):
    """Rough ground that falls towards the first column, where the networks have their mouth."""
    return np.arange(shape[1]) * 0.3 + random.uniform(10, 16, shape)


def tangle(random, shape, count=14, beyond=3):
    """A tree of lines, drawn downstream, which cross each other and may leave the grid. The first ends at the mouth."""
    height, width = shape
    mouth = np.array([0.4, height / 2 + 0.3])
    junctions = [mouth]
    lines = []
    for _ in range(count):
        lower = junctions[random.integers(1, len(junctions))] if lines else mouth
        moves = random.normal((1, 0), 3, (3, 2)) * random.choice([0.1, 1, 1, 1]) if lines else np.full((2, 2), 1.37)
        places = lower + moves.cumsum(axis=0)
        places = np.clip(places, (1.2, -beyond), (width + beyond, height + beyond)) + random.uniform(
            0, 0.1, places.shape
        )
        junctions.append(places[-1])
        lines.append(line(*places[::-1], lower))
    return lines


def lattice_tree(random, shape):
    """Lines between the centres of neighbouring cells, drawn downstream, whose cells form a tree."""
    reached = [(shape[0] // 2, 0)]
    lines = []
    for _ in range(200):
        row, column = reached[random.integers(max(len(reached) - 6, 0), len(reached))]
        down, across = [(0, 1), (1, 0), (0, -1), (-1, 0)][random.integers(4)]
        upper = (row + down, column + across)
        if upper not in reached and 0 <= upper[0] < shape[0] and 0 <= upper[1] < shape[1]:
            reached.append(upper)
            lines.append(line((upper[1] + 0.5, upper[0] + 0.5), (column + 0.5, row + 0.5)))
    return lines
