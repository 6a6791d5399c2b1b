"""The files that tell a GIS how and where to show a result."""
