"""Random combinations of all that shapes a zonal run, against pandas, also on a cluster."""

import itertools

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from cubes import PLACE, cube, days
from osgeo import gdal

from terraburn.core import zonal_statistics
from terraburn.core.statistics import STATISTICS

import oracles
from arrays import placed
from helpers import UTM, box, raster, seeds, sweep, vector

DATES = pd.to_datetime(["2020-01-30", "2020-01-31", "2020-02-01", "2020-02-03"])


def as_mosaic(name, cells, size):
    split = cells.shape[-1] // 2
    raster(f"{name}_1.tif", cells[..., :split], transform=(0, size, 0, 0, 0, -size))
    raster(f"{name}_2.tif", cells[..., split:], transform=(split * size, size, 0, 0, 0, -size))
    return f"{name}_*.tif"


def as_array(name, cells, size):
    array = placed(cells, name)
    declared = array.assign_coords(x=array.x * size, y=array.y * size)
    return declared.isel(y=slice(None, None, -1)).transpose("x", ...)


def as_file(name, cells, size):
    return raster(f"{name}.tif", cells, transform=(0, size, 0, 0, 0, -size))


PORTABLE_HOLDERS = [as_file, as_mosaic, as_array, lambda *given: as_array(*given).chunk({"x": 3, "y": 5})]
HOLDERS = [*PORTABLE_HOLDERS, lambda *given: gdal.Open(as_file(*given))]


def with_gaps(random, cells):
    return np.where(random.random(cells.shape) < 0.15, np.nan, cells)


def as_series(name, cells, size):
    for date, own in zip(DATES, cells):
        raster(f"{name}_{date:%Y.%m.%d}.tif", own, transform=(0, size, 0, 0, 0, -size))
    return f"{name}_*.tif"


def as_tiled_series(name, cells, size):
    for date, own in zip(DATES, cells):
        as_mosaic(f"{name}_{date:%Y%m%d}", own, size)
    return f"{name}_*.tif"


def as_dated_array(name, cells, size):
    return as_array(name, cells, size).assign_coords(time=DATES)


DATED_HOLDERS = [
    as_series,
    as_tiled_series,
    as_dated_array,
    lambda *given: as_dated_array(*given).chunk({"time": 2, "x": 3}),
]


class Case:
    """The keywords of a run, and beside them what numpy and shapely make of its inputs."""

    def __init__(self, seed, holders):
        self.random, self.holders = np.random.default_rng(seed), holders
        self.shape = tuple(2 * self.random.integers(4, 9, 2))
        self.resampling = self.pick(None, None, "auto", "auto", "nearest", "average", "sum")
        self.keywords = {
            "formula_inputs": [],
            "group_values": self.pick(None, "g=1,3"),
            "keep_missing": self.pick(False, True),
            "band_layout": self.pick("columns", "rows"),
            "shares": self.pick(False, True),
            "pivot": self.pick(None, "g"),
            "area_unit": self.pick("m2", "ha"),
            "tile_size": self.pick(3, 5, None),
        }
        self.add_values()
        self.add_groupers()
        self.add_weights()
        self.add_zones()
        is_averaged = self.keywords.get("period") or self.resampling in ("average", "sum")
        suitable = [name for name in STATISTICS if not (is_averaged and name == "circular_mean")]
        self.keywords["statistics"] = list(self.random.choice(suitable, 4, replace=False))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def held(self, name, cells, size=1):
        return self.pick(*self.holders)(name, cells, size)

    def add_values(self):
        """`values` has the cells of each band, by how its columns begin."""
        size = 2 if self.resampling else 1
        cells = with_gaps(
            self.random, self.random.integers(-4, 9, (len(DATES), *np.divide(self.shape, size).astype(int)))
        )
        holder = self.pick(*self.holders) if self.random.random() < 0.4 else self.pick(*DATED_HOLDERS)
        if self.pick(False, True):
            self.keywords["values"] = holder("v", cells, size)
        else:
            other = with_gaps(self.random, self.random.integers(0, 3, cells.shape[1:]))
            self.keywords["formula_inputs"] += [holder("raw", cells, size), self.held("other", other, size)]
            self.keywords["value_formulas"] = "v=if(other in (0, 1), _step, coalesce(raw, 3)); _step=raw/other-raw@1"
            step = cells / np.where(other, other, np.nan) - cells[0]
            cells = np.where(np.isnan(other), np.nan, np.where(other < 2, step, np.nan_to_num(cells, nan=3)))
        places = self.pick([0, 1, 2, 3], [3, 0], [1])
        self.keywords["bands"] = {"v": [place + 1 for place in places]}
        if holder in DATED_HOLDERS and len(places) > 1 and self.pick(False, True):
            self.keywords["dates"] = "2020-01-31..2020"
            places.remove(0)
        is_series = holder in (as_series, as_tiled_series)
        self.values = {
            f"v_{DATES[place]:%Y_%m_%d}_" if is_series else f"v_b{place + 1}_": cells[place] for place in places
        }
        self.band_numbers = [place + 1 for place in places]
        if holder in DATED_HOLDERS and self.pick(False, True, True):
            self.add_periods(pd.DataFrame(cells[places].reshape(len(places), -1), DATES[places]), cells.shape[1:])
        for start, own in self.values.items():
            self.values[start] = own.repeat(size, 0).repeat(size, 1) / (4 if self.resampling == "sum" else 1)

    def add_periods(self, frame, shape):
        period, statistic = self.pick("month", "all"), self.pick("mean", "sum", "min", "max")
        self.keywords |= {"period": period, "period_statistic": statistic}
        by_period = frame.groupby(frame.index.strftime("v_%Y_%m_" if period == "month" else "v_"))
        reduced = by_period.agg(statistic).where(by_period.count() > 0)
        self.values = {start: row.to_numpy().reshape(shape) for start, row in reduced.iterrows()}
        self.band_numbers = list(range(1, len(reduced) + 1))

    def add_groupers(self):
        classes = with_gaps(self.random, self.random.integers(1, 4, self.shape))
        heights = with_gaps(self.random, self.random.normal(0, 5, self.shape))
        self.keywords["groupers"] = [self.held("h", heights)]
        if self.pick(False, True):
            self.keywords["groupers"].append(self.held("g", classes))
        else:
            self.keywords["formula_inputs"].append(self.held("kinds", classes + 10))
            self.keywords["grouper_formulas"] = "g=kinds%10"
        self.keywords["bins"] = self.pick("h=-inf,1,inf", "h>=-inf,1")
        self.labels = {"g": classes, "h": np.select([heights < 1, heights >= 1], [-np.inf, 1], np.nan)}
        if self.resampling:
            reference = self.pick(None, self.keywords["groupers"][0])
            self.keywords |= {"align": True, "resampling": self.resampling, "reference": reference}
        if self.pick(False, True):
            parks = [oracles.random_polygon(self.random, self.shape) for _ in range(2)]
            self.keywords |= {"group_layer": vector("parks.gpkg", parks, park=[5, 4]), "group_field": "park"}
            inside = [oracles.coverage(park, self.shape, "center") > 0 for park in parks]
            self.labels["park"] = np.select(inside[::-1], [4, 5], np.nan)

    def add_weights(self):
        self.keywords["area_weight"] = "auto" if self.resampling == "sum" else self.pick("auto", "none", "ha")
        self.weights = 1e-4 if self.keywords["area_weight"] == "ha" else 1.0
        if self.pick(False, True):
            own = with_gaps(self.random, self.random.integers(0, 5, self.shape))
            self.keywords["weights"] = self.held("w", own)
            self.weights = self.weights * own

    def add_zones(self):
        """The last one is off the grid. `zone_shares` has what each takes of each cell, and last the whole."""
        self.geometries, self.zone_shares = [], [np.ones(self.shape)]
        self.cell_rule = self.pick(None, "auto", "center", "touched", "fraction")
        if not self.cell_rule:
            return
        rule = self.cell_rule.replace("auto", "fraction")
        polygons = [oracles.random_polygon(self.random, self.shape) | box(0.3, 0.3, 2.6, 2.6) for _ in range(2)]
        polygons += [box(1.2, 3.7, 2.4, 4.9)] * (self.cell_rule == "auto")
        others = []
        if self.pick(False, True):
            vertices = self.random.uniform(0, 1, (4, 2)) * (self.shape[1], -self.shape[0])
            others = [shapely.LineString(vertices[:3]), shapely.Point(vertices[3])]
        passed = [shapely.intersects(oracles.cell_boxes(self.shape), other) * 1.0 for other in others]
        self.geometries = [*polygons, *others, box(-9, -9, -8, -8)]
        self.zone_shares = [
            *(oracles.coverage(one, self.shape, rule) for one in polygons),
            *passed,
            np.zeros(self.shape),
        ]
        numbers = list(range(len(self.geometries)))
        frame = geopandas.GeoDataFrame({"zone": numbers}, geometry=self.geometries, crs=UTM)
        self.keywords |= {
            "zones": self.pick(frame, vector("z.gpkg", self.geometries, zone=numbers)),
            "cell_rule": self.cell_rule,
        }
        self.keywords |= {"zone_fields": self.pick(None, "zone"), "keep_geometry": self.pick(False, True)}
        if self.pick(False, True):
            self.keywords["subtotals"] = True
            self.zone_shares.append(
                np.max([oracles.coverage(shapely.union_all(polygons), self.shape, rule), *passed], 0)
            )

    def expected_rows(self):
        """A row for each zone, combination of labels and band."""
        keywords, frames = self.keywords, []
        for zone, shares in enumerate(self.zone_shares):
            cells = pd.DataFrame({name: own.ravel() for name, own in self.labels.items()})
            cells = cells.assign(zone=zone, part=shares.ravel(), weight=(shares * self.weights).ravel())
            cells = cells[cells.part > 0]
            frames.append(cells if keywords["keep_missing"] else cells.dropna(subset=["g", "h"]))
        cells = pd.concat(frames)
        area_of_zone = cells.groupby("zone").part.sum()
        if keywords["group_values"]:
            cells = cells[cells.g.isin([1, 3])]
        if ">=" in keywords["bins"]:
            cells = pd.concat([cells, cells[cells.h == 1].assign(h=-np.inf)])
        are_amounts = self.resampling == "auto" and keywords["area_weight"] != "ha" and "weights" not in keywords
        rows = []
        for keys, group in cells.groupby(["zone", *self.labels], dropna=False):
            row = dict(zip(["zone", *self.labels], keys))
            row |= {"cells": group.part.sum(), "area_m2": group.part.sum(), "area_ha": group.part.sum() / 1e4}
            row["share"] = row["cells"] / area_of_zone[row["zone"]]
            for band, own in zip(self.band_numbers, self.values.values()):
                in_group = np.where(group.weight.isna(), np.nan, own.ravel()[group.index])
                found = oracles.statistics_of(in_group, group.weight.to_numpy(), group.part.to_numpy())
                if self.cell_rule == "auto":
                    found |= oracles.ranks_by_fraction(in_group, group.part.to_numpy())
                found |= {name: found[name] / (4 if are_amounts else 1) for name in ("sum", "count")}
                rows.append(row | {"band": band} | found)
        return pd.DataFrame(rows)

    def as_long(self, table, measures, classes):
        """Any layout, as a row for each zone, combination of labels and band that has cells."""
        are_rows = self.keywords["band_layout"] == "rows"
        parts = []
        bands = zip(self.band_numbers, self.values)
        for (band, start), label in itertools.product(bands, classes if self.keywords["pivot"] else [None]):
            ending = "" if label is None else "_null" if np.isnan(label) else f"_{label:g}"
            names = {name + ending: name for name in measures}
            names |= {("v_" if are_rows else start) + name + ending: name for name in self.keywords["statistics"]}
            part = table[table.band == band] if are_rows else table
            parts.append(part.rename(columns=names).assign(band=band, g=part.g if label is None else label))
        rows = pd.concat(parts)
        return rows[rows.cells > 0]


def check_combination(seed, holders, **engine):
    case = Case(seed, holders)
    keywords = case.keywords

    table = zonal_statistics(**keywords, **engine, checkpoint="kept" if seed % 5 == 4 else None)

    expected = case.expected_rows()
    found = table.to_pandas()
    found["zone"] = found.zone.fillna(len(case.geometries)).astype(int) if case.geometries else 0
    assert set(found.zone) == set(range(len(case.zone_shares)))
    if keywords.get("keep_geometry"):
        assert table.to_geopandas().geometry.isna().tolist() == (found.zone == len(case.geometries)).tolist()
        is_zone = found.zone < len(case.geometries)
        assert shapely.equals(
            table.to_geopandas().geometry.values[is_zone], np.array(case.geometries)[found.zone[is_zone]]
        ).all()
    keys = ["zone", *case.labels, "band"]
    measures = ["cells", f"area_{keywords['area_unit']}", *["share"] * keywords["shares"]]
    found = case.as_long(found, measures, expected.g.unique())
    columns = [*keys, *measures, *keywords["statistics"]]
    pd.testing.assert_frame_equal(
        found[columns].astype(float).sort_values(keys, ignore_index=True),
        expected[columns].astype(float).sort_values(keys, ignore_index=True),
        rtol=1e-9,
        atol=1e-11,
    )


@pytest.mark.parametrize("seed", seeds(10, 150))
def test_equals_pandas(seed):
    check_combination(seed, HOLDERS)


@pytest.mark.parametrize("seed", seeds(2, 20))
def test_equals_pandas_on_a_cluster(seed, cluster):
    check_combination(100 + seed, PORTABLE_HOLDERS, scheduler=cluster.client)


def random_raster(random, name, cells, size=1.0, shift=0.0, crs=UTM):
    """Of a random extent around the middle of 12 x 12 units, with gaps. In a VRT, its margin is known to be empty."""
    top, left = random.integers(0, 4, 2) // size * size + shift
    shape = tuple(np.ceil((random.integers(8, 13, 2) - [top, left]) / size).astype(int))
    stored = with_gaps(random, random.choice(cells, shape))
    path = raster(f"{name}.tif", stored, nodata=np.nan, transform=(left, size, 0, -top, 0, -size), crs=crs)
    if size != 1 or shift or random.random() < 0.5:
        return path
    gdal.BuildVRT(f"{name}.vrt", [path], outputBounds=(0, -12, 12, 0))
    return f"{name}.vrt"


def random_settings(random, crs):
    keywords = {"shares": True, "keep_missing": random.random() < 0.5, "group_values": None, "bins": None}
    keywords |= [{}, {"group_values": "g=1,3"}, {"bins": "g=2,3,4"}][random.integers(3)]
    if random.random() < 0.6:
        polygons = [oracles.random_polygon(random, (12, 12)) for _ in range(3)]
        keywords["zones"] = geopandas.GeoDataFrame(geometry=polygons, crs=crs)
    return keywords


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_a_value_raster_on_the_same_grid_changes_no_row_and_no_size(seed):
    random = np.random.default_rng(seed)
    crs = [UTM, "EPSG:4326"][seed % 2]
    keywords = random_settings(random, crs)
    keywords["groupers"] = [random_raster(random, name, [1, 2, 3], crs=crs) for name in "gh"[: 1 + seed // 2 % 2]]
    if keywords["keep_missing"]:  # It also keeps what a value raster has beyond the groupers, so one spans them all.
        keywords["groupers"].append(raster("whole.tif", np.ones((12, 12)), crs=crs))
    values = [random_raster(random, name, [1.5, 7, np.nan], crs=crs) for name in "vw"]
    without = zonal_statistics(**keywords).to_pandas()
    for some in (values[:1], values):
        table = zonal_statistics(some, **keywords, tile_size=random.choice([1, 2, 3, 64])).to_pandas()
        pd.testing.assert_frame_equal(table[without.columns], without, rtol=1e-9, check_dtype=False)


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_the_order_of_the_inputs_changes_no_number(seed):
    random = np.random.default_rng(seed)
    keywords = random_settings(random, UTM) | {"align": seed % 4 > 0, "statistics": list(STATISTICS)}
    # Cell sizes, shifts and systems. Several are equally fine.
    grids = [(1, 0, UTM), (1, 0.4, UTM), (1, 0.7, UTM), (1, 0, "EPSG:26917"), (2, 0, UTM), (2.5, 0.4, UTM)]
    own_grids = [grids[place] for place in random.integers(len(grids) if keywords["align"] else 1, size=5)]
    rasters = [random_raster(random, name, [1, 2, 3], *grid) for name, grid in zip("ghuvw", own_grids)]
    groupers, values = rasters[:2], rasters[2:]
    if "zones" in keywords and seed % 3 == 0:
        groupers, keywords = [], keywords | {"group_values": None, "bins": None, "shares": False}
    first = zonal_statistics(values, groupers, **keywords).to_pandas()
    second = zonal_statistics([values[2], values[0], values[1]], groupers[::-1], **keywords).to_pandas()
    keys = [name for name in ("zone", "g", "h") if name in first]
    pd.testing.assert_frame_equal(second[first.columns].sort_values(keys, ignore_index=True), first, rtol=1e-12)


@pytest.mark.parametrize("tile_size", [2, sweep(1), sweep(3), sweep(None)])
def test_a_frame_and_a_turned_array_give_what_their_files_give(tile_size):
    cells = np.random.default_rng(0).random((3, 4, 5)).astype("f4")
    zones = geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=[box(0, 0, 2.5, 3), box(2, 1, 5, 4)])
    zones = zones.set_crs(PLACE["crs"])
    array = placed(cells, crs=PLACE["crs"]).assign_coords(time=pd.date_range("2020-01-01", periods=3))
    turned = array.isel(y=slice(None, None, -1)).transpose("x", "time", "y")
    keywords = {"zone_fields": "name", "band_layout": "rows", "cell_rule": "fraction", "tile_size": tile_size}
    files = cube("v.nc", cells, time=days(0, 1, 2)), vector("z.gpkg", zones.geometry, PLACE["crs"], name=["a", "b"])
    table = zonal_statistics(turned, zones=zones, **keywords)
    pd.testing.assert_frame_equal(table.to_pandas(), zonal_statistics(files[0], zones=files[1], **keywords).to_pandas())
    assert (table.to_xarray().time == array.time).all()


def test_chosen_bands_on_a_cluster(cluster):
    cells, labels = np.random.default_rng(0).integers(1, 4, (12, 5, 7)), np.arange(35).reshape(5, 7) % 3
    options = {"bands": "v=9,2", "band_layout": "rows", "statistics": "sum,median", "tile_size": 3}
    files = raster("v.tif", cells, "i2"), raster("g.tif", labels, "u1")
    table = zonal_statistics(*files, scheduler=cluster.address, **options)
    assert table["v_sum"].tolist() == [cells[band][labels == label].sum() for label in range(3) for band in (8, 1)]


def test_resampling_on_a_cluster(cluster):
    people, grouper = (
        raster("v.tif", [[100]], "i2", transform=(0, 2, 0, 0, 0, -2)),
        raster("g.tif", [[1, 1], [1, 2]], "u1"),
    )
    table = zonal_statistics(people, grouper, reference=grouper, align=True, resampling="sum", scheduler=cluster.client)
    assert table["v_sum"].tolist() == [75, 25]


def test_a_geodataframe_on_a_cluster(cluster):
    zones = geopandas.GeoDataFrame(geometry=[box(0, 0, 1, 1), box(1, 0, 3, 1), box(3, 0, 4, 1)], crs=UTM)
    table = zonal_statistics(raster("v.tif", [1, 2, 3, 4], "f4"), zones=zones, scheduler=cluster.client)
    assert table["v_sum"].tolist() == [1, 5, 4]


@pytest.mark.parametrize("cell_rule", oracles.CELL_RULES)
def test_lines_and_points_on_a_cluster(cluster, cell_rule):
    values = raster("v.tif", np.arange(64).reshape(8, 8))
    zones = vector("z.gpkg", ["POINT (3 -3)", "LINESTRING (0 -1.2, 7 -6)"])
    keywords = {"zones": zones, "width": [3, 0], "cell_rule": cell_rule, "tile_size": 4}
    there = zonal_statistics(values, scheduler=cluster.address, **keywords)
    assert there["v_sum"].tolist() == zonal_statistics(values, **keywords)["v_sum"].tolist()
