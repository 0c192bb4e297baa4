import subprocess
import sys

import numpy as np

from helpers import read


def test_the_demo_flattens_three_lakes_and_draws_them(child_environment):
    subprocess.run([sys.executable, "-m", "terraburn.tools.demo", "demo"], env=child_environment, check=True)
    before, after, wet = read("demo/dem.tif"), read("demo/burned.tif"), read("demo/water.tif") > 0
    assert (len(np.unique(after[wet])), (after[~wet] == before[~wet]).all()) == (3, True)
    assert read("demo/before-after.png").std() > 10
