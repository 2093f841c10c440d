"""Files that let other readers use a dataset's shards as they are."""
