"""The ways of Windows, as far as Linux can imitate them."""

import errno
import os
import stat
import tempfile
from itertools import cycle, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import xarray as xr

from terraburn.core import (
    Cancelled,
    TerraburnError,
    burn,
    burn_features,
    burn_rivers,
    burn_surface,
    remove_depressions,
    route_flow,
    scratch,
    storage_curves,
    zonal_statistics,
)
from terraburn.core.engine.dask import chunks
from terraburn.core.geo.reprojection import densify
from terraburn.core.kernels.geometry.shapes import OPEN, Shapes
from terraburn.core.tables import columns

from helpers import TILED, box, raster, rows, snapshot, sweep, vector


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", np.random.default_rng(0).random((64, 64)), nodata=-1, options=TILED)
    raster("mask.tif", np.eye(64), "u1")
    vector("lakes.gpkg", [box(2, 2, 40, 40)])
    vector("rivers.gpkg", ["LINESTRING (0.5 -0.5, 60 -50)"])


@pytest.fixture
def locks(monkeypatch):
    """A file that is open or mapped can be neither moved, replaced nor removed, and nor can the folder around it."""

    def locking(function):
        def unless_open(*paths, dir_fd=None):
            folder = os.getcwd() if dir_fd is None else os.readlink(f"/proc/self/fd/{dir_fd}")
            held = [file.path for file in psutil.Process().open_files()]
            if any(Path().rglob("*.npy")) or any(Path().rglob("?" * 32)):  # The list is long, so only if needed.
                maps = Path("/proc/self/maps").read_text().splitlines()
                held += [line[line.index("/") :] for line in maps if ".npy" in line or os.getcwd() in line]
            for path in paths:
                if any(Path(file).is_relative_to(Path(folder, path)) for file in held):
                    raise PermissionError(13, "The file is being used by another process", str(path))
            return function(*paths) if dir_fd is None else function(*paths, dir_fd=dir_fd)

        return unless_open

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, locking(getattr(os, name)))


JOBS = {
    "tif": lambda **given: burn("dem.tif", "mask.tif", "o.tif", change="c.tif", regions="r.shp", **given),
    "cog": lambda **given: burn("dem.tif", "mask.tif", "o.cog.tif", change="c.asc", regions="r.csv", **given),
    "vrt": lambda **given: burn_features("dem.tif", "lakes.gpkg", "o.vrt", regions="r.gpkg", **given),
    "rivers": lambda **given: burn_rivers(
        "dem.tif",
        "rivers.gpkg",
        "o.img",
        regions="r.gpkg|layername=a",
        profile="r.gpkg|layername=b",
        chart="c.html",
        **given,
    ),
    "zonal": lambda **given: zonal_statistics("dem.tif", zones="lakes.gpkg", output="z.gpkg", **given),
    "depressions": lambda **given: remove_depressions("dem.tif", "o.tif", breaches="b.gpkg", **given),
    "surface": lambda **given: burn_surface("dem.tif", "o.tif", surface="dem.tif", area="lakes.gpkg", **given),
    "storage": lambda **given: storage_curves("dem.tif", "lakes.gpkg", output="s.gpkg", chart="c.html", **given),
    "flow": lambda **given: route_flow("dem.tif", hand="o.tif", catchments="c.gpkg", threshold=2e-5, **given),
}


CHECKPOINTS = ["kept", None]


@pytest.mark.parametrize(
    ("job", "checkpoint"),
    [case if case in zip(JOBS, cycle(CHECKPOINTS)) else sweep(*case) for case in product(JOBS, CHECKPOINTS)],
)
def test_no_file_is_open_when_it_is_moved_or_removed(job, checkpoint, locks):
    with pytest.raises(Cancelled):
        JOBS[job](tile_size=32, checkpoint=checkpoint, progress=lambda done, _: done < 0.7)
    for _ in range(2):
        JOBS[job](tile_size=32, checkpoint=checkpoint)
    assert [path for path in Path().rglob("*") if "terraburn" in path.name] == []
    assert [file.path for file in psutil.Process().open_files() if file.path.startswith(os.getcwd())] == []


@pytest.mark.parametrize(
    ("job", "held"), [("tif", "o.tif"), ("tif", "r.shp"), ("cog", "r.csv"), ("vrt", "o.vrt.tiles/*")]
)
def test_an_output_that_is_open_is_refused_before_the_work(job, held, locks):
    JOBS[job]()
    before, phases = snapshot(), []
    with next(Path().glob(held)).open(), pytest.raises(TerraburnError, match=r"in use.*remove its layer"):
        JOBS[job](progress=lambda _, phase: phases.append(phase))
    assert (phases, snapshot()) == ([], before)


def test_a_geopackage_that_is_open_takes_another_layer(locks):
    zonal_statistics("dem.tif", "mask.tif", output="z.gpkg|layername=first")
    with open("z.gpkg"):
        zonal_statistics("dem.tif", "mask.tif", output="z.gpkg|layername=second")
    assert len(rows("z.gpkg")) == 2


def test_the_folder_of_an_output_is_not_made_private(monkeypatch):
    """On Windows the mode 0o700, and no other, gives an access list that shuts out everyone else."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), mkdir(path, mode)))
    burn("dem.tif", "mask.tif", "out.vrt")
    assert set(modes) == {0o777}


def test_a_folder_that_forbids_writing_is_tried_once(monkeypatch):
    tries = []

    def denied(path, *_):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", denied)
    with pytest.raises(TerraburnError, match=r"Cannot write.*Access is denied"):
        burn("dem.tif", "mask.tif", "out.tif")
    assert len(tries) == 1


def test_the_read_only_mark_of_a_folder_is_not_copied(monkeypatch):
    monkeypatch.setattr(scratch, "os", SimpleNamespace(name="nt"))
    Path("Desktop/ours").mkdir(parents=True)
    Path("Desktop").chmod(0o555)
    scratch.share_like_parent(Path("Desktop/ours"))
    assert Path("Desktop/ours").stat().st_mode & stat.S_IWUSR
    Path("Desktop").chmod(0o755)


def test_a_dask_chunk_stays_while_it_is_mapped_and_goes_in_the_end(locks, monkeypatch):
    monkeypatch.setattr("terraburn.core.engine.dask.executor.room_for", lambda *_: 0)
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    saved, save = [], np.save
    monkeypatch.setattr(np, "save", lambda path, chunk: (saved.append(path), save(path, chunk)))
    cells = xr.DataArray(np.ones((64, 64)), name="v").chunk(32) * 2
    array = cells.rolling(dim_0=3, min_periods=1).max()  # Some of its steps are views of saved chunks.
    table = zonal_statistics(array, xr.DataArray(np.ones((64, 64), "u1")), tile_size=16, threads=2)
    assert table["v_sum"].tolist() == [2 * 64 * 64]
    assert saved
    assert os.listdir("temporary") == []


def test_a_chunk_that_was_mapped_at_its_release_goes_with_the_next(locks, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    store = chunks.ChunkStore(room=0, readers={"first": 2, "second": 2})

    def tasks_for(keys):
        return {keys[0]: (np.ones, 3)}

    mapped = store.get("first", tasks_for)
    store.release(["first"] * 2)
    assert (mapped.sum(), len(list(Path().rglob("*.npy")))) == (3, 1)
    del mapped
    store.start("second", tasks_for)
    store.release(["second"] * 2)
    assert not list(Path().rglob("*.npy"))
    store.close()


ODD_NAMES = {
    "OUTPUT": lambda **given: burn("dem.tif", "mask.tif", "what?.tif", **given),
    "CHANGE": lambda **given: burn("dem.tif", "mask.tif", "o.tif", change="what?.vrt", **given),
    "REGIONS": lambda **given: burn_features("dem.tif", "lakes.gpkg", "o.tif", regions="what?.shp", **given),
    "PROFILE": lambda **given: burn_rivers("dem.tif", "rivers.gpkg", "o.tif", profile="what?.gpkg", **given),
    "CHART": lambda **given: burn_rivers("dem.tif", "rivers.gpkg", "o.tif", chart="what?.html", **given),
    "OUTPUT of a table": lambda **given: zonal_statistics("dem.tif", "mask.tif", output="what?.csv", **given),
}


# Windows objects even when it is asked about such a name. Its disks under Linux object only when the file is made.
@pytest.mark.parametrize(("objecting", "phases_begun"), [("lstat", set()), ("open", {"Starting"})])
@pytest.mark.parametrize("output", ODD_NAMES)
def test_a_name_that_the_disk_cannot_hold_is_refused_before_the_work(output, objecting, phases_begun, monkeypatch):
    real = getattr(os, objecting)

    def unless_odd(path, *arguments, **keywords):
        if "?" in os.fsdecode(path):
            raise OSError(errno.EINVAL, "The filename, directory name, or volume label syntax is incorrect")
        return real(path, *arguments, **keywords)

    before, phases = snapshot(), set()
    monkeypatch.setattr(os, objecting, unless_odd)
    with pytest.raises(TerraburnError, match=rf"{output.split()[0]} '.*what\?.*name that the disk cannot hold"):
        ODD_NAMES[output](progress=lambda _, phase: phases.add(phase))
    assert (phases, snapshot()) == (phases_begun, before)


def test_a_name_that_windows_takes_for_a_stream_of_another_file_is_refused(monkeypatch):
    real = os.open
    monkeypatch.setattr(os, "open", lambda path, *more, **named: real(str(path).partition(":")[0], *more, **named))
    with pytest.raises(TerraburnError, match="name that the disk cannot hold"):
        burn("dem.tif", "mask.tif", "at 12:30.tif")


def test_a_name_that_only_windows_forbids_is_written_elsewhere():
    burn("dem.tif", "mask.tif", "what? 12:30.tif")
    assert Path("what? 12:30.tif").is_file()


@pytest.fixture
def narrow_integers(monkeypatch):
    """In numpy 1 on Windows, an integer has 32 bits unless a type is given."""

    def narrowing(function, place_of_type):
        def narrow(*arguments, **keywords):
            made = function(*arguments, **keywords)
            has_type = "dtype" in keywords or len(arguments) > place_of_type
            return made if has_type or made.dtype.kind != "i" else made.astype(np.int32)

        return narrow

    theirs = SimpleNamespace(**vars(np) | {"arange": narrowing(np.arange, 3), "full": narrowing(np.full, 2)})
    for module in (densify, columns):
        monkeypatch.setattr(module, "np", theirs)


def test_the_vertices_of_an_edge_that_is_cut_many_times_stay_in_order(narrow_integers):
    def with_a_jump(points):
        return points + np.where(points[:, :1] > 0.95, [[50.0, 50.0]], 0)

    densifier = densify.Densifier(with_a_jump, (-99.0, -99.0, 99.0, 99.0), 0.0, 1.0, False, False)
    densified = densifier.densify(Shapes(np.array([[0.0, 0], [1, 0]]), np.array([[0, 2, 0, OPEN, 0]], np.int64)))
    x = densified.points[:, 0]
    assert len(x) > 2 * densify.MOST_CUTS
    assert (np.diff(x[~np.isnan(x)]) >= 0).all()


def test_a_pivot_keeps_apart_more_combinations_of_labels_than_32_bits_hold(narrow_integers):
    shape = (257, 256)  # The places of cell 0 and cell 65,536 among all combinations then differ by 2 ** 32.
    cells = np.arange(np.prod(shape)).reshape(shape)
    groupers = [raster("a.tif", cells, "i4"), raster("b.tif", cells % 2**16, "i4"), raster("c.tif", cells % 2, "u1")]
    table = zonal_statistics(groupers=groupers, pivot="c")
    assert table["a"].tolist() == cells.ravel().tolist()
