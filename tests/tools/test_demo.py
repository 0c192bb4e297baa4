import subprocess
import sys

import numpy as np
from PIL import Image

from helpers import ROOT, read, rows


def test_the_demo_finds_catchments_and_draws_the_picture_of_the_readme(child_environment):
    subprocess.run([sys.executable, "-m", "terraburn.tools.demo", "demo"], env=child_environment, check=True)
    assert 5 < len(rows("demo/reaches.gpkg")) == len(np.unique(read("demo/basins.tif"))) - 1
    with Image.open("demo/overview.png") as drawn, Image.open(ROOT / "docs" / "images" / "overview.png") as kept:
        # At a tenth of the size, since fonts differ between versions of matplotlib.
        ours, theirs = (np.asarray(image.convert("RGB").reduce(10), float) for image in (drawn, kept))
    assert np.abs(ours - theirs).mean() < 8
