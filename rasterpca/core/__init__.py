"""The mathematics, on NumPy arrays alone: no files, no dask, no printing."""
