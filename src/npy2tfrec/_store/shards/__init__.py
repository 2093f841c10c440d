"""The store whose rows are in a dataset's TFRecord shards."""
