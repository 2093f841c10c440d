"""Choosing which columns are stored, what part each plays, and which features they become."""
