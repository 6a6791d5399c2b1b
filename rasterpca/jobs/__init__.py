"""What the commands share: one life cycle from input files to a folder of results."""
