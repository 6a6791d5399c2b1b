"""Grids, coordinates, projections and polygons."""
