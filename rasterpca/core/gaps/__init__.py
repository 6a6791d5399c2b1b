"""Pixels that lack some bands. docs/gaps.md describes the method."""
