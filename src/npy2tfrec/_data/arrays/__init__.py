"""Training from arrays where they are, in memory or in files. Nothing is copied whole, and nothing is written.

`convert`'s own code gives their types, splits and statistics. This package adds reading rows in any order.
"""
