"""Change between two cubes: its magnitude, its map and its patches."""
