"""Tables in memory: their columns, and how they become those of pandas and xarray."""
