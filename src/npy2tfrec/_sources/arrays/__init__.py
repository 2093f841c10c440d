"""What all arrays share, in files and in memory: their types, and their rows as Arrow."""
