"""Class ids as one-hot vectors."""

import numpy as np


def to_one_hot(ids: np.ndarray, classes: int, dtype: str) -> np.ndarray:
    """Return the ids with one more axis, of length `classes`. An id that is out of range gives all zeros."""
    vectors = np.zeros((*ids.shape, classes), dtype)
    in_range = np.flatnonzero((ids >= 0) & (ids < classes))
    vectors.reshape(-1, classes)[in_range, ids.ravel()[in_range]] = 1
    return vectors
