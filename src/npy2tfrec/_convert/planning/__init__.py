"""Placing every row before any is written, for the work that needs all rows at once: time order and duplicates."""
