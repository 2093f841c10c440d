"""What a user should know of a dataset: how to load it, how it could be smaller, and what will hurt training."""
