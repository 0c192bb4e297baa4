import re

import numpy as np

from terraburn.core import burn
from terraburn.core.burning import mask as mask_regions
from terraburn.core.engine import seams

from helpers import ROOT, raster, read


def test_the_manuals_worked_example(monkeypatch):
    (picture,) = re.findall(r"```text\n.*?\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    numbers = np.array(picture.replace("|", "").replace(".", "0").split(), int).reshape(3, 18)
    mask, dem, result = np.split(numbers, 3, axis=1)
    joins = []
    monkeypatch.setattr(mask_regions, "join", lambda *given: joins.append(seams.join(*given)) or joins[0])

    summary = burn(raster("dem.tif", dem, "f4", -1), raster("mask.tif", mask, "u1"), "out.tif", tile_size=3)
    assert np.array_equal(read("out.tif"), result)
    ((tiles, shared_count),) = joins
    assert [tile.payload.shared.tolist() for tile in tiles] == [[0, 0], [0, -1]]
    assert (shared_count, summary.region_count) == (1, 2)
