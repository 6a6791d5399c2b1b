"""What a result says, as sections, and their rendering to a terminal, JSON and HTML."""
