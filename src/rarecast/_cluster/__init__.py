"""Running passes on Dask. Nothing here computes a statistic."""
