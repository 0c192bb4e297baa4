import numpy as np
import pytest

import oracles
from drained import scene
from routed import directions, routed


@pytest.mark.parametrize("kind", ["flat", "holed"])
def test_all_kernels_together(kind):
    """Small enough for the run without the JIT."""
    _, dem = scene(3, kind, largest=24)
    result = routed(dem, cells=5, tile_size=8)
    np.testing.assert_array_equal(result.direction, directions(dem)[0])
    assert result.accumulation[result.direction == 0].sum() == (~np.isnan(oracles.filled(dem))).sum()
    assert result.catchments.area.tolist() == pytest.approx((result.catchments.area_km2 * 1e6).tolist())
