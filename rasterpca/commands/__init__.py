"""One file for each command, with its options and one function. The command line finds them here.

These files are imported for `--help`, so they import what they work with only when they run.
"""
