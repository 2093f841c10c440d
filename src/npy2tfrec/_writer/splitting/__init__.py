"""Choosing the split of each row."""
