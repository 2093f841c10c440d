"""Layouts: the ways in which the files of a folder can make rows. `layout.py` says how to add one."""
