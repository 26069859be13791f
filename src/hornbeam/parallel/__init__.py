"""Running tasks on threads or on a Dask cluster."""
