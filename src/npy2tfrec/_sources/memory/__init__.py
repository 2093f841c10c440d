"""Sources that the caller holds: arrays, tables and iterators."""
