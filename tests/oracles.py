"""Independent, in-memory versions of the jobs, and random input for them. NaN is missing."""

import heapq
from itertools import product

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage


def neighbourhood(connectivity):
    return ndimage.generate_binary_structure(2, 2 if connectivity == 8 else 1)


def mask_regions(mask, selected, connectivity):
    """A boolean array per region, in the order of their first cells."""
    regions = []
    for value in np.unique(mask[selected]):
        labels, count = ndimage.label(selected & (mask == value), neighbourhood(connectivity))
        regions += [labels == label for label in range(1, count + 1)]
    return sorted(regions, key=np.argmax)


def burn(dem, regions, amounts, method="statistic", statistic="min", percentile=10, sample="interior", **rest):
    """The new value of each written cell or NaN, and each region's own."""
    apply, selected, results = rest.get("apply", "always"), np.any(regions, axis=0), []
    for region, amount in zip(regions, amounts):
        level = dem - amount if method == "relative" else amount
        if method == "statistic":
            shore = ndimage.binary_dilation(region, neighbourhood(rest.get("connectivity", 8))) & ~selected
            values = dem[(shore if sample == "shoreline" else region) & ~np.isnan(dem)]
            reduce = (lambda v: np.percentile(v, percentile)) if statistic == "percentile" else getattr(np, statistic)
            level = reduce(values) - amount if len(values) else np.nan
        allowed = {"always": ~np.isnan(dem), "lower": level < dem, "raise": level > dem}[apply]
        results.append(np.where(region & (allowed | np.isnan(dem) & rest.get("fill_voids", False)), level, np.nan))
    return winning(results, dem, apply), results


def winning(levels, dem, apply="always"):
    """Of some arrays of levels, the one that each cell takes."""
    levels = [np.full(dem.shape, np.nan), *levels]
    lowest, highest = np.fmin.reduce(levels), np.fmax.reduce(levels)
    return np.where({"always": lowest > dem, "lower": False, "raise": True}[apply], highest, lowest)


def as_stored(values, dtype):
    return np.trunc(values + np.copysign(0.5, values)) if np.dtype(dtype).kind != "f" else values.astype(dtype)


CELL_RULES = ("center", "touched", "fraction")  # Those that `coverage` knows.


def cell_boxes(shape):
    rows, columns = np.indices(shape)
    return shapely.box(columns, -rows - 1, columns + 1, -rows)


def coverage(geometry, shape, cell_rule):
    """The weight of each cell of a grid with 1 m cells and its corner at the origin."""
    if cell_rule == "center":
        rows, columns = np.indices(shape)
        return shapely.contains_xy(geometry, columns + 0.5, -rows - 0.5) * 1.0
    areas = shapely.area(shapely.intersection(cell_boxes(shape), geometry))
    return areas if cell_rule == "fraction" else (areas > 1e-11) * 1.0


def zonal(values, groupers, shares=None, keep_missing=False, weights=1.0):
    """A pandas group-by with our column names, for one value raster named v. `shares` are those of a zone."""
    frame = pd.DataFrame({name: labels.ravel() for name, labels in groupers.items()})
    frame = frame.assign(v=values.ravel(), share=1.0 if shares is None else shares.ravel())
    frame["w"] = frame.share * np.broadcast_to(weights, values.shape).ravel()
    frame = frame[frame.share > 0]

    def describe(group):
        found = statistics_of(group.v.to_numpy(), group.w.to_numpy(), group.share.to_numpy())
        return pd.Series({"cells": group.share.sum()} | {f"v_{name}": value for name, value in found.items()})

    return frame.groupby(list(groupers), dropna=not keep_missing)[["v", "w", "share"]].apply(describe).reset_index()


def statistics_of(values, weights, areas=None):
    """Every statistic of one group. NaN in the values or the weights is missing. Without `areas`, cells are alike."""
    is_present = ~np.isnan(values + weights)
    v, w = (pd.Series(array[is_present], dtype=float) for array in (values, weights))
    total = w.sum() or np.nan
    mean = (v * w).sum() / total
    resultant = (w * np.exp(1j * np.radians(v))).sum()
    by_value = w.groupby(v).sum()
    is_half_reached = by_value.cumsum() >= total / 2 * (1 - 1e-12)
    is_heaviest = by_value >= by_value.max() - total * 1e-12
    return {
        "count": w.sum(),
        "sum": (v * w).sum(min_count=1),
        "mean": mean,
        "std": np.sqrt(((v - mean) ** 2 * w).sum() / total),
        "min": v.min(),
        "max": v.max(),
        "median": v.median(),
        "majority": v.mode().min(),
        "minority": v.value_counts().sort_index().idxmin() if len(v) else np.nan,
        "circular_mean": np.angle(resultant, deg=True).round(11) % 360 if abs(resultant) > 1e-10 * total else np.nan,
        "variety": v.nunique(),
        "range": v.max() - v.min(),
        "weighted_median": by_value.index[is_half_reached].min(),
        "weighted_majority": by_value.index[is_heaviest].min(),
        "coverage": np.average(is_present, weights=areas),
        "p5": np.percentile(v, 5) if len(v) else np.nan,
        "p97_5": np.percentile(v, 97.5) if len(v) else np.nan,
    }


def ranks_by_fraction(values, fractions):
    """What CELL_RULE 'auto' takes by the fractions. Quantiles invert the distribution, averaging ties."""
    by_value = pd.Series(fractions).groupby(values).sum()
    reached = by_value.cumsum() / by_value.sum()

    def quantile(share):
        return (reached.index[reached >= share - 1e-12].min() + reached.index[reached > share + 1e-12].min()) / 2

    majority = statistics_of(values, fractions)["weighted_majority"]
    minority = by_value.index[by_value <= by_value.min() + by_value.sum() * 1e-12].min()
    return {
        "median": quantile(0.5),
        "majority": majority,
        "minority": minority,
        "p5": quantile(0.05),
        "p97_5": quantile(0.975),
    }


def spiral(shape):
    cells, (row, column), (down, across) = np.zeros(shape, "u1"), (0, -1), (0, 1)
    height, width = shape
    for turn in range(min(shape) + 1):
        length = width if turn == 0 else (height - turn if turn % 2 else width - turn + 1)
        if length <= 0:
            break
        for _ in range(length):
            row, column = row + down, column + across
            cells[row, column] = 1
        down, across = across, -down
    return cells


def random_mask(random, shape, kind):
    rows, columns = np.indices(shape)
    patterns = [
        lambda: spiral(shape),
        lambda: (rows + columns) % 2,
        lambda: 1 + (rows + columns) % 2,
        lambda: (rows % 5 == columns % 5) | (rows % 7 == -columns % 7),
        lambda: random.integers(0, 3, shape),
        lambda: random.random(shape) < 0.5,
        lambda: np.digitize(ndimage.uniform_filter(random.random(shape), 4), [0.5, 0.56]),
    ]
    return patterns[kind % len(patterns)]().astype(int)


def random_polygon(random, shape):
    """Valid, often concave, with holes or several parts, and partly off the grid."""

    def blob():
        centre, size = random.uniform(-0.1, 1.1, 2) * (shape[1], -shape[0]), random.uniform(0.5, max(shape) / 2 + 1)
        angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(3, 12)))
        ring = centre + (size * random.uniform(0.2, 1, len(angles)) * [np.cos(angles), np.sin(angles)]).T
        return shapely.Polygon(ring).buffer(0)

    first = blob()
    polygon = [first, first | blob(), first - first.centroid.buffer(np.sqrt(first.area) / 5, 2)][random.integers(3)]
    return first if polygon.is_empty else polygon


def at_edge(shape):
    return np.pad(np.zeros(np.maximum(np.subtract(shape, 2), 0), bool), 1, constant_values=True)[: shape[0], : shape[1]]


def filled(dem, is_sink=False, holes="cross"):
    """A plain priority-flood. Holes come out as their water, and other missing cells stay NaN."""
    eight = neighbourhood(8)
    voids, count = ndimage.label(np.isnan(dem), eight)
    is_outlet = at_edge(dem.shape) | is_sink
    heights = dem.astype(float)
    for void in (voids == number for number in range(1, count + 1)):
        shore = ndimage.binary_dilation(void, eight) & ~void
        if holes == "drain" or is_outlet[void].any():
            is_outlet |= shore
        else:
            heights[void] = dem[shore].min()
    is_done = is_outlet | np.isnan(heights)
    front = [(heights[row, column], row, column) for row, column in np.argwhere(is_outlet & ~np.isnan(heights))]
    heapq.heapify(front)
    while front:
        level, row, column = heapq.heappop(front)
        for cell in product(range(max(row - 1, 0), row + 2), range(max(column - 1, 0), column + 2)):
            if cell[0] < dem.shape[0] and cell[1] < dem.shape[1] and not is_done[cell]:
                is_done[cell] = True
                heights[cell] = max(heights[cell], level)
                heapq.heappush(front, (heights[cell], *cell))
    return heights


TERRAINS = ("rough", "flat", "integer", "holed")


def random_terrain(random, shape, kind):
    """As float32, or as int16 without missing cells."""
    hills = 40 * ndimage.gaussian_filter(random.normal(size=shape), random.uniform(0.7, 3))
    if kind == "flat":
        return np.round(hills / 4).astype("f4")
    if kind == "integer":
        return np.round(hills + random.normal(0, 0.7, shape)).astype("i2")
    dem = (hills + random.normal(0, 1, shape)).astype("f4")
    if kind == "holed":
        dem = dem.round(random.integers(2))
        dem[ndimage.gaussian_filter(random.normal(size=shape), 1.3) > 0.25] = np.nan
        dem[random.random(shape) < 0.03] = np.nan
    return dem
