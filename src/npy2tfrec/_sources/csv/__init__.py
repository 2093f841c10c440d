"""Delimited text. Detection goes in phases, a file each: encoding, dialect, header, then the cells' types."""
