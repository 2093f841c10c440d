"""Where a loader's rows come from. `row_store.py` has the contract."""
