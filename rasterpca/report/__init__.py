"""What a result says: its values first, then as a table, as JSON and as CSV."""
