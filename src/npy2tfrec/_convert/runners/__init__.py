"""Running the steps that read the sources, chunk by chunk, on threads or on a Dask cluster."""
