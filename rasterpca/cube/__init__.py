"""The lazy (band, y, x) cube: opening files as one, passes over it, and writing it."""
