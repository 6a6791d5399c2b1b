"""netCDF, HDF5 and Zarr variables as bands, rows and columns, whatever the order of their axes."""
