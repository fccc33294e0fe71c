"""Where long computations run: local processes or a Dask cluster."""
