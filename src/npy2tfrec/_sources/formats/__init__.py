"""A module or a package for each file format."""
