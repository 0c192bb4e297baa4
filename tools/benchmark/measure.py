"""Time one contender in this process, and print the result as JSON. `measure.py FOLDER SMALL_FOLDER ROW_AS_JSON`."""

from __future__ import annotations

import importlib
import json
import logging
import os
import resource
import shutil
import sys
import time

THREADS = 2
MAX_RUNS, ENOUGH_SECONDS = 15, 3


def peak_megabytes() -> float:
    """Of this process, or of the largest child that it has waited for."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def enter(folder: str) -> None:
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")


def main(folder: str, small_folder: str, row: str) -> None:
    logging.disable(logging.WARNING)
    contender, options, is_warm = json.loads(row)
    module, name = contender.split(".")
    times: list[float] = []
    start = time.perf_counter()
    prepare = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    enter(small_folder)
    run = prepare(**options)
    answer = run()
    if is_warm:
        enter(folder)
        run = prepare(**options)
        while len(times) < MAX_RUNS and sum(times) < ENOUGH_SECONDS:
            enter(folder)
            start = time.perf_counter()
            answer = run()
            times.append(time.perf_counter() - start)
    # Other load on the computer only ever adds time.
    seconds = min(times, default=time.perf_counter() - start)
    enter(folder)
    print(json.dumps({"seconds": seconds, "megabytes": peak_megabytes(), "answer": answer}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
