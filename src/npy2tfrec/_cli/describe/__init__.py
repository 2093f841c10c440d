"""What `inspect` prints of a dataset."""
