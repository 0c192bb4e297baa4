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
  - rioxarray
  - geopandas-base
  - netcdf4
  - zarr
  # Oracles, checks, the demo's picture and the packages
  - scipy
  - shapely
  - pyproj
  - pyflwdir
  - matplotlib-base
  - pytest
  - pytest-xdist
  - ruff
  - mypy
  - bandit
  - markdown
  - psutil
  - py-spy
  - pip
  - setuptools
  - pip:
      - exactextract
      - pytest-qgis
      - types-markdown
