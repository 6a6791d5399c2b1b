"""Files in and out. The only code that touches rasterio."""
