"""Arrow data between a source and the writer: batches, their types, and their values as columns."""
