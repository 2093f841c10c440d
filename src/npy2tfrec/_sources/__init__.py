"""Inputs: one reader for each format, behind the protocol in `protocol.py`."""
