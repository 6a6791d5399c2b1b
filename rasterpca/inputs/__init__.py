"""Decides what to read: from what the user typed to a stack of bands on one grid."""
