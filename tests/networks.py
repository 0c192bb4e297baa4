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


def lowland(random, fall, noise):
    """A DEM and its lines, drawn downstream, and how many of those come before the coastline, which is level.

    Rivers grow inland from their mouths over a lattice, and `fall` by so much per cell. Among them are deltas, canals,
    divides, gaps and mouths on roads.
    """
    spacing, rows, columns = int(random.integers(5, 14)), int(random.integers(5, 9)), int(random.integers(5, 9))

    def beside(junction):
        row, column = junction
        around = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
        return [one for one in around if 0 <= one[0] < rows and 0 < one[1] < columns]

    def pick(items, count):
        return [items[index] for index in random.permutation(len(items))[:count]]

    mouths = [(row, 0) for row in sorted(pick(range(rows), random.integers(1, 4)))]
    levels = dict.fromkeys(mouths, 4.0)
    reaches = []

    def grow(junctions, rise):
        """A reach from one of the junctions to a new one, which lies higher or lower."""
        free = [(old, new) for old in junctions for new in beside(old) if new not in levels]
        for old, new in pick(free, 1):
            levels[new] = levels[old] + rise
            reaches.append((new, old) if rise > 0 else (old, new))

    for _ in range(rows * (columns - 1) * 2 // 3):
        grow(list(levels), random.uniform(0.7, 1.3))
    sources = sorted({upper for upper, _ in reaches} - {lower for _, lower in reaches})
    for _ in range(random.integers(3)):  # Deltas.
        grow([one for one in levels if 4 < levels[one] < 7], -1)
    for _ in range(random.integers(3)):  # Divides.
        grow(sources, -1)
    downhill = [(upper, lower) for upper in levels for lower in beside(upper) if lower in dict(reaches)]
    downhill = [pair for pair in downhill if levels[pair[0]] > levels[pair[1]] + 0.7 and pair not in reaches]
    reaches += pick(downhill, random.integers(4))  # Canals.
    coast = list(pairwise(mouths)) if random.integers(2) else []

    shape = (rows * spacing, columns * spacing)
    dem = random.normal(20, noise, shape)
    lines = []
    for upper, lower in reaches + coast:
        ends = np.array([upper, lower]) * spacing + (1, 0)
        cells = np.linspace(*ends, np.ptp(ends, axis=0).sum() + 1).round().astype(int)
        heights = np.linspace(levels[upper], levels[lower], len(cells)) * spacing * fall
        is_coast = (upper, lower) in coast
        dem[tuple(cells.T)] = heights + random.normal(0, 0 if is_coast else noise, len(cells))
        is_mouth = lower not in dict(reaches) and not coast
        if is_mouth and random.integers(2):
            dem[tuple(cells[-1])] += 3  # A road.
        has_gap = not is_coast and random.random() < 0.08
        lines.append(line(*cells[[0, -2 if has_gap else -1], ::-1] + 0.5))
    return dem, lines, len(reaches)
