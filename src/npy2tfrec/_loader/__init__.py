"""`batches`, `rows` and `verify`: sampling, reading and preprocessing put together, ahead of the training loop."""
