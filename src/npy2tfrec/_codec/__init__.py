"""Converts rows to TFRecord bytes and back, a block at a time. Nothing here touches a file."""
