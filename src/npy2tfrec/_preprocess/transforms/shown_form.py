"""Between a stored column and the form in which a user's function sees it, with one-hot vectors and NaN."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._columns.one_hot import to_one_hot
from ..._columns.row_arrays import JaggedRow, row_shapes, row_views
from ..._format.schema import Feature
from ..fills import filled
from ..tensors import as_array, as_objects


def shown_values(column: Column, feature: Feature) -> Sequence[Any]:
    """Return the value of each row as `rows` shows it. A function may change arrays, so they are copies."""
    if feature.is_text:
        return list(as_array(as_objects(column)))
    if feature.classes:
        column = Column(to_one_hot(column.values, feature.classes, feature.one_hot_dtype or ""))
    elif feature.gaps and not feature.ragged_rank:
        column = filled(column, np.nan, as_shown(feature).dtype)
    column = replace(column, values=column.values.copy())
    if feature.classes or feature.gaps:  # A change in place could not be told from no change.
        column.values.flags.writeable = False
    try:
        return list(row_views(column, row_shapes(column, feature)))
    except JaggedRow:
        return list(as_array(column))


def as_shown(feature: Feature) -> Feature:
    """Return the type in which a function gets a feature: one-hot vectors for class ids, and floats to hold NaN."""
    if feature.classes:
        return Feature(feature.name, feature.one_hot_dtype or "", (*feature.shape, feature.classes))
    if feature.widens_for_gaps:
        return replace(feature, dtype="float64")
    return feature


def in_stored_form(shown: Column, feature: Feature) -> tuple[Column, np.ndarray]:
    """Return a column of the type `as_shown` as it is stored, and which of its rows lose nothing by that."""
    values = np.nan_to_num(shown.values)
    if feature.classes:
        stored = values.argmax(axis=-1).astype(feature.dtype)
        restored = to_one_hot(stored, feature.classes, values.dtype.name)
    else:
        with np.errstate(invalid="ignore"):
            stored = values.astype(feature.dtype)
        restored = stored
    are_exact = (restored == values).reshape(len(values), -1).all(axis=1)
    return replace(shown, values=stored), are_exact


def missing_where_nan(column: Column, feature: Feature) -> Column:
    """Return a column whose rows of only NaN are missing, if its feature may have missing rows."""
    if not feature.is_optional or feature.ragged_rank or feature.is_text:
        return column
    is_nan = np.isnan(column.values)
    return replace(column, valid=~is_nan.all(axis=tuple(range(1, is_nan.ndim))))
