"""Finds fill that nobody declared, by how it behaves. docs/fill.md gives the rules.

Sensors are noisy and fill is not: it is one exact value over whole patches, and the pixels beside
it are ordinary. A real flat area, such as a lake or a saturated cloud, fades into its neighbours.
"""
