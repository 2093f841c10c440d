"""Delimited text. Detection goes in phases, a file each: encoding, dialect, header, then the cells' types.

`misreads.py` and `totals.py` refuse a result that looks wrong, and `notes.py` says what is only doubtful.
"""
