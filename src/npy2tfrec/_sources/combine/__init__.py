"""Sources that are made of other sources: end to end, side by side, or with other columns."""
