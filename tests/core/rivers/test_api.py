"""What holds for any network under any options."""

import numpy as np
import pytest
import shapely
from shapely import ops

from helpers import box, seeds, vector
from networks import VOID, burned, cells_along, hillside, lowland, steps_of, tangle

SHAPE = (16, 24)


def random_job(seed):
    """The random numbers to go on with, a DEM, lines, and a function that burns some of them, given by index."""
    random = np.random.default_rng(seed)
    dem = hillside(random, SHAPE)
    dem[random.random(SHAPE) < random.choice([0, 0.1])] = VOID
    lines = tangle(random, SHAPE)
    dem[cells_along(lines[0], SHAPE)[-1]] = 1
    dtype = str(random.choice(["f4", "f8", "i2"]))
    bank_widths = random.choice([0, 1.3, 2.6], len(lines)) * random.integers(2)
    of_lines = {
        "depth": random.choice([0, 1, 2], len(lines)) * random.integers(2),
        "width": random.choice([0, 1.7, 4.2], len(lines)) * random.integers(2),
        "bank_width": bank_widths,
    }
    water = [box(*corner, *(corner + random.uniform(2, 9, 2))) for corner in random.uniform(0, 14, (2, 2))]
    keywords = {
        "method": random.choice(["cut", "fit"]),
        "direction": random.choice(["auto", "drawn"]),
        "min_slope": random.choice([0, 1e-9, 0.05]) if dtype != "i2" else 0,
        "max_cut": random.choice([None, None, 3]),
        "side_slope": random.choice([None, 1.5]) if bank_widths.all() else None,
        "water": vector("water.gpkg", water) if random.integers(2) else None,
        "fill_voids": bool(random.integers(2)),
    }

    def burn(geometries, originals, **more):
        values = {name: numbers[originals] for name, numbers in of_lines.items()}
        return burned(dem, geometries, dtype, **keywords | values | more)

    return random, dem.astype(dtype), lines, keywords, burn


@pytest.mark.parametrize("seed", seeds(8, 150))
def test_no_step_goes_up_in_the_written_raster(seed):
    _, dem, lines, keywords, burn = random_job(seed)
    cells, summary = burn(lines, np.arange(len(lines)), regions=True, tile_size=7)
    downstream = [one.reverse() if is_turned else one for one, is_turned in zip(lines, summary.regions["reversed"])]
    uphill = set()
    for geometry in downstream:
        with_values = [cell for cell in cells_along(geometry, SHAPE) if cells[cell] != VOID]
        uphill |= {lower for upper, lower in zip(with_values, with_values[1:]) if cells[lower] > cells[upper]}
    assert len(uphill) <= summary.blocked_places
    if keywords["max_cut"] is None:
        assert summary.blocked_places == 0
    else:
        river = tuple(np.array([cell for step in steps_of(lines, SHAPE) for cell in step]).T)
        assert (dem[river] - cells[river]).max() <= keywords["max_cut"] + 2 + 1e-5
    if keywords["method"] == "cut" and not keywords["water"]:
        assert (cells <= dem)[dem != VOID].all()


@pytest.mark.parametrize("seed", seeds(4, 60))
def test_tiles_threads_order_and_cutting_a_line_change_no_cell(seed):
    random, _, lines, _, burn = random_job(seed)
    each = np.arange(len(lines))
    expected, first = burn(lines, each, threads=1)

    cells, second = burn(lines, each, tile_size=int(random.integers(2, 9)), threads=3)
    assert np.array_equal(cells, expected)
    assert (second.burned_cells, second.cut_m3, second.fill_m3) == (first.burned_cells, first.cut_m3, first.fill_m3)

    order = random.permutation(each)
    assert np.array_equal(burn([lines[index] for index in order], order)[0], expected)

    halves = [shapely.LineString(one.coords[part]) for one in lines for part in (slice(2), slice(1, None))]
    assert np.array_equal(burn(halves, each.repeat(2))[0], expected)

    # A new vertex is rounded, and so moves the line by a hair.
    pieces = [ops.substring(one, *part, normalized=True) for one in lines for part in ((0, 0.37), (0.37, 1))]
    assert np.allclose(burn(pieces, each.repeat(2))[0], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("seed", seeds(2, 20))
def test_reversing_lines_on_falling_ground_changes_no_channel_bank_or_water(seed):
    random, _, _, keywords, _ = random_job(seed)
    dem, lines, river_count = lowland(random, fall=1, noise=0.2)
    options = keywords | {"direction": "auto", "depth": 1, "width": 1.7, "bank_width": 2.6}
    turned = [one.reverse() if random.integers(2) else one for one in lines[:river_count]]
    expected, _ = burned(dem, lines[:river_count], **options)
    assert np.allclose(burned(dem, turned, **options)[0], expected, rtol=0, atol=1e-5)
