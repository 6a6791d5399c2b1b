"""The errors a user can cause. Each message is one line: the file, the value, the remedy."""


class RasterPCAError(Exception):
    """Base of every error that rasterpca raises on purpose."""


class OptionError(RasterPCAError, ValueError):
    """An option is wrong, whatever the data."""


class InputError(RasterPCAError):
    """An input cannot be read, or cannot be analysed as asked."""


class OutputError(RasterPCAError):
    """A result cannot be written. What was there before is unchanged."""


class ClusterError(RasterPCAError):
    """A dask cluster cannot be reached, or failed."""


class ModelError(RasterPCAError):
    """A model is missing, damaged, or does not fit the data it is given."""
