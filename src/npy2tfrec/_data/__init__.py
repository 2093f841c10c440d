"""What a loader can be given: a dataset, arrays or a mix. `opening.py` makes a `RowStore` of each."""
