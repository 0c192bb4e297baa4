"""The warning that an output of whole numbers cannot hold a change."""

from __future__ import annotations

import numpy as np

from ..feedback import Feedback
from ..rasters.band import Band


def rounded_among(changes: np.ndarray, output: Band) -> np.ndarray:
    """Those of the changes that the output cannot hold."""
    if output.dtype.kind == "f":
        return changes[:0]
    steps = changes / output.scale
    return changes[np.abs(steps - np.rint(steps)) > 1e-6]


def warn_of_rounding(changes: np.ndarray, output: Band, feedback: Feedback) -> None:
    """Half a metre cut into whole metres changes nothing."""
    rounded = rounded_among(changes, output)
    if len(rounded):
        feedback.warn(
            f"The DEM holds heights in steps of {abs(output.scale):g}, so a change by {abs(rounded[0]):g} is "
            "rounded. Set DATA_TYPE to float32 to keep it."
        )
