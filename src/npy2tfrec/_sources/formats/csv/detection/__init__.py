"""Finding a file's layout from a sample of its first rows: the dialect, the start of the table, and the header.

`file.py` puts the steps together.
"""
