"""Counts and moments that merge, so that they can be taken a chunk at a time."""
