"""A file for each topic that a report can have."""
