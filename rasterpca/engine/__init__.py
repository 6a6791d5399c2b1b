"""Runs dask graphs in bounded memory, in threads or on a cluster."""
