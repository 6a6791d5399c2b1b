"""Change between two dates. docs/change.md describes the method."""
