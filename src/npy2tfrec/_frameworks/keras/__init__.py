"""Keras 3 on any back end: the PyDataset, and the callback that keeps data at the epoch of `fit`."""
