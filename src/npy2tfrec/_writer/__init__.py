"""From Arrow batches to a committed dataset: cast, split, encode, write shards, commit."""
