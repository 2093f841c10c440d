"""Reading a dataset: a pure plan of windows, checked blocks, and the steps that make batches of them."""
