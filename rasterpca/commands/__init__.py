"""One file for each command. The command line finds them here."""
