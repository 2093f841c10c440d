"""Columns of values in memory: their types, their casts, and the ways from and to Arrow."""
