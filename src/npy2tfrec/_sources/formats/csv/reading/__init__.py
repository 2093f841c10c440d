"""Reading the rows of a table whose layout is known.

`cutting.py` cuts the file into segments, in order. `columns.py` then makes a batch of one segment, on any thread.
"""
