# The development environment. `tools/dev` builds it and adds the QGIS version under test.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - qgis
  - gdal
  - numpy
  - numba
  # Optional for users
  - libgdal-arrow-parquet
  - distributed
  - pandas
  - xarray
  - sparse
  # Oracles, checks, the demo's picture and the packages
  - scipy
  - shapely
  - pyproj
  - matplotlib-base
  - pytest
  - ruff
  - mypy
  - bandit
  - markdown
  - psutil
  - pip
  - setuptools
  - pip:
      - pytest-qgis
      - types-markdown
