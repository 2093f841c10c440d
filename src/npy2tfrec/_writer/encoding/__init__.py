"""From the batches of a chunk to its records: cast, pack, split, encode and measure."""
