"""Writes GeoTIFFs, and makes files appear whole or not at all."""
