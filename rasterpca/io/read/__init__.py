"""Describes rasters, and reads windows of them as physical values."""
