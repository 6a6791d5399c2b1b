"""Principal component analysis of multispectral satellite rasters."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so `rasterpca --help` does not wait for GDAL.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
