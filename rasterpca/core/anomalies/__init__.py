"""Scores of how strange each pixel is. docs/anomalies.md describes the methods."""
