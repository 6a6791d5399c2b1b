"""report.html and composite.png."""
