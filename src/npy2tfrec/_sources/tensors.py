"""Other libraries' arrays as NumPy arrays. They are told by their methods, so that none of them is imported."""

from typing import Any

import numpy as np


def is_array_like(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("shape", "dtype"))


def is_narrow_float(dtype: Any) -> bool:
    """Types that NumPy lacks, and whose every value float32 holds."""
    return any(name in str(dtype) for name in ("bfloat16", "float8"))


def as_numpy(value: Any) -> np.ndarray:
    """Without a copy where there need be none. A masked array stays one."""
    if hasattr(value, "detach"):  # PyTorch refuses NumPy a tensor that is on a GPU or has a gradient.
        value = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        value = value.float() if is_narrow_float(value.dtype) else value
    if hasattr(value, "toarray"):
        value = value.toarray()
    elif hasattr(value, "numpy"):
        value = value.numpy()
    # A bytes object would become a fixed-width string, and lose the zeros at its end.
    array = np.array(value, object) if isinstance(value, bytes) else np.asanyarray(value)
    if not array.dtype.names and is_narrow_float(array.dtype):
        return array.astype(np.float32)
    return np.asarray(array) if isinstance(array, np.matrix) else array
