"""From the paths that the user named to files, each with its format, split and role. No rows are read here."""
