"""`parser`: records to tensors in stock TensorFlow ops, for pipelines that cannot call Python."""

import math
from collections.abc import Callable
from typing import Any, Literal

from ..._errors import UsageError, listed, require
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._format.validation import read_manifest
from ..._options.checks import checked, switch
from ..._options.keywords import Dataset
from .stored import Stored, parse_records


def parser(
    path: Dataset, one_hot: bool = True, missing: Literal["nan", "mask"] | None = None
) -> Callable[[Any], dict[str, Any]]:
    """Parse a dataset's records in stock TensorFlow ops, for pipelines that cannot call Python.

    Args:
        path: The dataset's folder or manifest.
        one_hot: Features converted with one_hot= come back so, and not as class ids.
        missing: Gaps become NaN, or zeros beside a bool `NAME_missing`. Without it, missing numbers are refused.

    Returns:
        A function from a batch of serialized records to a dict of every feature, as `load` gives them.
    """
    if not isinstance(missing, str | None) or missing not in ("nan", "mask", None):
        raise UsageError(f"missing cannot be {missing!r}.", 'parser() takes "nan" or "mask".')
    one_hot = one_hot is not None and checked("one_hot", one_hot, switch)
    tf = require("tensorflow", "tf", "parser()")
    manifest = read_manifest(path)
    features = manifest.features
    if missing is None:
        _check_no_nan(manifest)

    @tf.autograph.experimental.do_not_convert
    def parse(records: Any) -> dict[str, Any]:
        records = tf.ensure_shape(records, [None])
        parsed = parse_records(tf, features, records)
        tensors = {f.name: _tensor(tf, f, parsed[f.name], one_hot, missing == "mask") for f in features}
        for feature in features if missing == "mask" else ():
            name = feature.name
            mask = ~parsed[name].present if feature.is_optional else None
            if (feature.gaps and feature.members) or manifest._profile.holds_nan(feature):
                holes = tf.ragged.map_flat_values(tf.math.is_nan, tensors[name])
                tensors[name] = tf.ragged.map_flat_values(
                    lambda v: tf.where(v != v, tf.zeros_like(v), v), tensors[name]
                )
                has_absent_rows = mask is not None and not feature.ragged_rank
                mask = holes | tf.reshape(mask, [-1, *[1] * len(feature.shape)]) if has_absent_rows else holes
            if mask is not None:
                tensors[f"{name}_missing"] = mask
        return {name: _with_batch_size(tf, tensor, records.shape[0]) for name, tensor in tensors.items()}

    return parse


def _with_batch_size(tf: Any, tensor: Any, batch_size: int | None) -> Any:
    """Restore the static size of the batch, which TPUs need and reshaping has lost."""
    if batch_size is None:
        return tensor
    if isinstance(tensor, tf.RaggedTensor):
        row_splits = tf.ensure_shape(tensor.row_splits, [batch_size + 1])
        return tf.RaggedTensor.from_row_splits(tensor.values, row_splits, validate=False)
    return tf.ensure_shape(tensor, [batch_size, *tensor.shape[1:]])


def _check_no_nan(manifest: Manifest) -> None:
    fed = [manifest.feature(name) for name in (*manifest.inputs, *manifest.labels)]
    numbers = [feature for feature in fed if not feature.is_text and not feature.classes]
    # A missing row of a ragged feature is only empty.
    with_nan = [f.name for f in numbers if (f.gaps and not f.ragged_rank) or manifest._profile.holds_nan(f)]
    if with_nan:
        raise UsageError(
            f"{listed(with_nan)} would be parsed with NaN for missing values, and one NaN stops a model learning.",
            'Pass missing="mask" for zeros and a mask, or keep them with missing="nan".',
        )


def _as_float64(tf: Any, feature: Feature, values: Any) -> Any:
    floats = tf.cast(values, tf.float64)
    if values.dtype.size < 8:
        return floats
    message = f'{feature.name} has gaps, and integers past 2**53 that float64 would round. Use missing="mask".'
    exact = (tf.abs(floats) <= 2.0**53) & (
        tf.bitcast(tf.cast(floats, values.dtype), tf.int64) == tf.bitcast(values, tf.int64)
    )
    with tf.control_dependencies([tf.Assert(tf.reduce_all(exact), [message])]):
        return tf.identity(floats)


def _tensor(tf: Any, feature: Feature, stored: Stored, one_hot: bool, masked: bool) -> Any:
    values, lengths, present = stored
    if lengths:
        values = tf.reshape(values, [tf.reduce_sum(lengths[-1]), *feature.item_shape])
        return tf.RaggedTensor.from_nested_row_lengths(values, lengths)
    rows = -1 if math.prod(feature.item_shape) else tf.shape(values)[0]
    values = tf.reshape(values, [rows, *feature.item_shape])
    if feature.is_optional:
        if feature.widens_for_gaps and not masked:
            values = _as_float64(tf, feature, values)
        if masked and not feature.classes:
            fill = tf.zeros((), values.dtype)
        else:
            fill = tf.constant("" if feature.is_text else -1 if feature.classes else math.nan, values.dtype)
        with_fill = tf.concat([tf.fill([1, *feature.item_shape], fill), values], axis=0)
        numbers = tf.cast(present, tf.int64)
        values = tf.gather(with_fill, tf.cumsum(numbers) * numbers)
    if feature.classes and one_hot:
        values = tf.cast(tf.equal(values[..., None], tf.range(feature.classes)), feature.one_hot_dtype)
    return values
