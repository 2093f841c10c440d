"""Reading a dataset: a plan of shuffle buffers, checked blocks, and the transforms that make batches of them."""
