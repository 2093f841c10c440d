"""`parser`: records to tensors in stock TensorFlow ops, for pipelines that cannot call Python."""

import math
from collections.abc import Callable
from typing import Any, Literal

from ..._errors import UsageError, require
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.validation import read_manifest
from ..._options.checks import checked, switch
from ..._options.keywords import Dataset
from ..._wording import listed, option, quoted
from .stored import StoredValues, parse_records

_EXACT_IN_FLOAT64 = 2.0**53
_MISSING_CLASS_ID = -1


def parser(
    path: Dataset, one_hot: bool = True, missing: Literal["nan", "mask"] | None = None
) -> Callable[[Any], dict[str, Any]]:
    """Parse a dataset's records in stock TensorFlow ops, for pipelines that cannot call Python.

    Args:
        path: The dataset's folder or manifest.
        one_hot: Features converted with one_hot= come back so, and not as class ids.
        missing: Missing values become NaN, or zeros beside a bool `NAME_missing`. Without it, they are refused.

    Returns:
        A function from a batch of serialized records to a dict of every feature, as `load` gives them.
    """
    if not isinstance(missing, str | None) or missing not in ("nan", "mask", None):
        raise UsageError(f"missing cannot be {missing!r}.", 'parser() takes "nan" or "mask".')
    one_hot = one_hot is not None and checked("one_hot", one_hot, switch)
    tf = require("tensorflow", "tf", "parser()")
    profile = read_manifest(path)._profile
    if missing is None:
        _check_no_nan(profile)
    masks_missing = missing == "mask"
    if masks_missing:
        _check_mask_names_are_free(profile)

    @tf.autograph.experimental.do_not_convert
    def parse(records: Any) -> dict[str, Any]:
        records = tf.ensure_shape(records, [None])
        parsed = parse_records(tf, profile.features, records)
        tensors = {}
        for feature in profile.features:
            tensors[feature.name] = _tensor(tf, feature, parsed[feature.name], one_hot=one_hot, masked=masks_missing)
        if masks_missing:
            _add_masks(tf, profile, parsed, tensors)
        batch_size = records.shape[0]
        return {name: _with_batch_size(tf, tensor, batch_size) for name, tensor in tensors.items()}

    return parse


def _check_no_nan(profile: DataProfile) -> None:
    """Refuse a dataset in which an input or a label would be parsed with NaN."""
    with_nan = []
    for name in (*profile.inputs, *profile.labels):
        feature = profile.feature(name)
        if feature.is_text or feature.classes:
            continue
        # A missing row of a ragged feature is only empty.
        is_filled_with_nan = feature.gaps and not feature.ragged_rank
        if is_filled_with_nan or profile.holds_nan(feature):
            with_nan.append(name)
    if with_nan:
        raise UsageError(
            f"{listed(with_nan)} would be parsed with NaN for missing values, and one NaN stops a model learning.",
            'Pass missing="mask" for zeros and a mask, or keep them with missing="nan".',
        )


def _check_mask_names_are_free(profile: DataProfile) -> None:
    """Refuse a dataset in which a mask would take the place of a feature."""
    for feature in profile.features:
        mask_name = f"{feature.name}_missing"
        if mask_name in profile.by_name and (feature.gaps or profile.holds_nan(feature)):
            raise UsageError(
                f"{quoted(mask_name)} is both a feature and the name of a mask.",
                f'Pass missing="nan", or convert the dataset again with {option("drop", mask_name)}.',
            )


def _tensor(tf: Any, feature: Feature, stored: StoredValues, *, one_hot: bool, masked: bool) -> Any:
    """Return a feature's values in their final shape. `masked` says that a mask will tell which are missing."""
    if stored.lengths:
        item_count = tf.reduce_sum(stored.lengths[-1])
        items = tf.reshape(stored.values, [item_count, *feature.item_shape])
        return tf.RaggedTensor.from_nested_row_lengths(items, stored.lengths)
    # If rows have no elements, reshape cannot work out how many rows there are.
    rows = -1 if math.prod(feature.item_shape) else tf.shape(stored.values)[0]
    values = tf.reshape(stored.values, [rows, *feature.item_shape])
    if feature.is_optional:  # Some records lack its key, so `values` has only the other rows.
        if feature.widens_for_gaps and not masked:
            values = _as_float64(tf, feature, values)
        fill = _fill_value(tf, feature, values.dtype, masked=masked)
        values = _insert_missing_rows(tf, values, stored.is_present, tf.fill([1, *feature.item_shape], fill))
    if feature.classes and one_hot:
        is_class = tf.equal(values[..., None], tf.range(feature.classes))
        values = tf.cast(is_class, feature.one_hot_dtype)
    return values


def _as_float64(tf: Any, feature: Feature, integers: Any) -> Any:
    """Return integers as float64, which can hold NaN. The graph raises an error if one of them would be rounded."""
    floats = tf.cast(integers, tf.float64)
    if integers.dtype.size < tf.float64.size:
        return floats
    is_in_range = tf.abs(floats) <= _EXACT_IN_FLOAT64
    # 2**53 + 1 is rounded into that range, so the way back is checked too.
    cast_back = tf.cast(floats, integers.dtype)
    is_unchanged = tf.bitcast(cast_back, tf.int64) == tf.bitcast(integers, tf.int64)
    message = (
        f'{feature.name} has missing values, and integers past 2**53 that float64 would round. Use missing="mask".'
    )
    check = tf.Assert(tf.reduce_all(is_in_range & is_unchanged), [message])
    with tf.control_dependencies([check]):
        return tf.identity(floats)


def _fill_value(tf: Any, feature: Feature, dtype: Any, *, masked: bool) -> Any:
    """Return the scalar that stands in each element of a missing row."""
    if feature.classes:
        return tf.constant(_MISSING_CLASS_ID, dtype)
    if masked:
        return tf.zeros((), dtype)
    if feature.is_text:
        return tf.constant("", dtype)
    return tf.constant(math.nan, dtype)


def _insert_missing_rows(tf: Any, present_rows: Any, is_present: Any, fill_row: Any) -> Any:
    """Return a row for each item of `is_present`: the next of `present_rows`, or else `fill_row`."""
    table = tf.concat([fill_row, present_rows], axis=0)
    # The present rows are numbered from 1, and the missing ones get 0.
    ones_where_present = tf.cast(is_present, tf.int64)
    row_in_table = tf.cumsum(ones_where_present) * ones_where_present
    return tf.gather(table, row_in_table)


def _add_masks(tf: Any, profile: DataProfile, parsed: dict[str, StoredValues], tensors: dict[str, Any]) -> None:
    """Add a `NAME_missing` to `tensors` for each feature that has missing values, and put zeros in place of NaN."""
    for feature in profile.features:
        name = feature.name
        is_absent = ~parsed[name].is_present if feature.is_optional else None
        # A pack is several columns (its `members`) stacked into one feature. Its missing values are stored as NaN.
        is_pack_with_nan = feature.gaps and feature.members
        if is_pack_with_nan or profile.holds_nan(feature):
            mask = _mask_of_elements(tf, feature, tensors[name], is_absent)
            tensors[name] = _nan_to_zero(tf, tensors[name])
            tensors[f"{name}_missing"] = mask
        elif is_absent is not None:
            tensors[f"{name}_missing"] = is_absent


def _mask_of_elements(tf: Any, feature: Feature, tensor: Any, is_absent: Any) -> Any:
    """Return which elements are NaN, or lie in a row that is absent."""
    is_nan = tf.ragged.map_flat_values(tf.math.is_nan, tensor)
    if is_absent is None or feature.ragged_rank:  # An absent ragged row has no elements.
        return is_nan
    axes_to_broadcast = [1] * len(feature.shape)
    return is_nan | tf.reshape(is_absent, [-1, *axes_to_broadcast])


def _nan_to_zero(tf: Any, tensor: Any) -> Any:
    def replace_nan(values: Any) -> Any:
        return tf.where(values != values, tf.zeros_like(values), values)

    return tf.ragged.map_flat_values(replace_nan, tensor)


def _with_batch_size(tf: Any, tensor: Any, batch_size: int | None) -> Any:
    """Restore the static size of the batch, which TPUs need and reshaping has lost."""
    if batch_size is None:
        return tensor
    if isinstance(tensor, tf.RaggedTensor):
        row_splits = tf.ensure_shape(tensor.row_splits, [batch_size + 1])
        return tf.RaggedTensor.from_row_splits(tensor.values, row_splits, validate=False)
    return tf.ensure_shape(tensor, [batch_size, *tensor.shape[1:]])
