# overflow-hydro needs numpy 1, so it gets an environment of its own.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - numpy<2
  - gdal
  - numba
  - shapely
  - rich
  - click
  - pip
  - pip:
      - overflow-hydro==0.5.0
