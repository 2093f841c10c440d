"""Parquet files, streamed in bounded memory whatever the size of their row groups."""
