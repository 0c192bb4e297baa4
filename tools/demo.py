"""Go from a generated DEM to its catchments through qgis_process, and draw the way. `demo.py FOLDER`."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from .pictures.overview import BASINS, CHANGE, DRAINED, FLATTENED, LAKES, RAW, STREAMS, THRESHOLD, draw_results
from .samples import write_samples

STEPS = {
    "flattenlakes": [f"INPUT={RAW}", f"FEATURES={LAKES}", f"OUTPUT={FLATTENED}"],
    "removedepressions": [f"INPUT={FLATTENED}", f"OUTPUT={DRAINED}", f"CHANGE={CHANGE}"],
    "routeflow": [f"INPUT={DRAINED}", f"THRESHOLD={THRESHOLD}", f"STREAMS={STREAMS}", f"BASINS={BASINS}"],
}


def main(folder: Path) -> None:
    write_samples(folder)
    os.chdir(folder)
    subprocess.run(["qgis_process", "plugins", "enable", "terraburn"], capture_output=True)  # Fails if it already is.
    for name, parameters in STEPS.items():
        subprocess.run(["qgis_process", "run", f"terraburn:{name}", "--", *parameters], check=True)
    draw_results(folder / "overview.png")
    print(f"The results are in {folder}, and the picture is overview.png there.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
