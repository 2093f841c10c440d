"""`parser`: records to tensors in stock TensorFlow ops, for pipelines that cannot call Python."""

import math
from collections.abc import Callable
from typing import Any, Literal

from ..._errors import UsageError, require
from ..._format.schema import Feature
from ..._format.validation import read_manifest
from ..._options.checks import checked, switch
from ..._options.keywords import Dataset

# decode_raw lacks these, so their bits are read as signed.
_SIGNED = {"uint32": "int32", "uint64": "int64"}


def parser(
    path: Dataset, one_hot: bool = True, missing: Literal["nan", "mask"] = "nan"
) -> Callable[[Any], dict[str, Any]]:
    """Parse a dataset's records in stock TensorFlow ops, for pipelines that cannot call Python.

    Args:
        path: The dataset's folder or manifest.
        one_hot: Features converted with one_hot= come back so, and not as class ids.
        missing: Gaps become NaN, or zeros beside a bool `NAME_missing`.

    Returns:
        A function from a batch of serialized records to a dict of every feature, as `load` gives them.
    """
    if not isinstance(missing, str) or missing not in ("nan", "mask"):
        raise UsageError(f"missing cannot be {missing!r}.", 'parser() takes "nan" or "mask".')
    one_hot = one_hot is not None and checked("one_hot", one_hot, switch)
    tf = require("tensorflow", "tf", "parser()")
    manifest = read_manifest(path)
    features = manifest.features
    spec = {}
    for feature in features:
        stored = {"int64": tf.int64, "float": tf.float32}.get(feature.encoding, tf.string)
        if feature.is_optional or (feature.is_text and feature.ragged_rank):
            spec[feature.name] = tf.io.RaggedFeature(stored, row_splits_dtype=tf.int64)
        else:
            spec[feature.name] = tf.io.FixedLenFeature(feature.shape if feature.is_text else (), stored)
        spec |= {key: tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64) for key in feature.length_keys}

    @tf.autograph.experimental.do_not_convert
    def parse(records: Any) -> dict[str, Any]:
        parsed = tf.io.parse_example(tf.ensure_shape(records, [None]), spec)
        tensors = {f.name: _tensor(tf, f, parsed, one_hot, missing == "mask") for f in features}
        for feature in features if missing == "mask" else ():
            name, mask = feature.name, None
            if feature.is_optional:
                # An empty list of text has no values either, but it has a length.
                mask = parsed[feature.length_keys[0] if feature.ragged_rank else name].row_lengths() == 0
            if (feature.gaps and feature.members) or manifest._holds_nan(name):
                holes = tf.ragged.map_flat_values(tf.math.is_nan, tensors[name])
                tensors[name] = tf.ragged.map_flat_values(
                    lambda v: tf.where(v != v, tf.zeros_like(v), v), tensors[name]
                )
                has_absent_rows = mask is not None and not feature.ragged_rank
                mask = holes | tf.reshape(mask, [-1, *[1] * len(feature.shape)]) if has_absent_rows else holes
            if mask is not None:
                tensors[f"{name}_missing"] = mask
        return tensors

    return parse


def _numbers(tf: Any, feature: Feature, values: Any) -> Any:
    if feature.encoding == "raw":
        return (
            tf.bitcast(tf.io.decode_raw(values, _SIGNED[feature.dtype]), feature.dtype)
            if feature.dtype in _SIGNED
            else tf.io.decode_raw(values, feature.dtype)
        )
    return tf.bitcast(values, tf.uint64) if feature.dtype == "uint64" else tf.cast(values, feature.dtype)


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


def _tensor(tf: Any, feature: Feature, parsed: dict[str, Any], one_hot: bool, masked: bool) -> Any:
    stored = parsed[feature.name]
    values = stored.values if isinstance(stored, tf.RaggedTensor) else stored
    if feature.ragged_rank:
        outer, *inner = (parsed[key] for key in feature.length_keys)
        lengths = [tf.reduce_sum(outer, axis=1), *(level.values for level in inner)]
        if not feature.is_text:
            values = _numbers(tf, feature, tf.strings.reduce_join(values))
        values = tf.reshape(values, [tf.reduce_sum(lengths[-1]), *feature.item_shape])
        return tf.RaggedTensor.from_nested_row_lengths(values, lengths)
    if not feature.is_text:
        values = _numbers(tf, feature, values)
    rows = -1 if math.prod(feature.item_shape) else tf.shape(values)[0]
    values = tf.reshape(values, [rows, *feature.item_shape])
    if feature.is_optional:
        if feature.widens_for_gaps and not masked:
            values = _as_float64(tf, feature, values)
        if masked and not feature.classes:
            fill = tf.zeros((), values.dtype)
        else:
            fill = tf.constant("" if feature.is_text else -1 if feature.classes else math.nan, values.dtype)
        present = stored.row_lengths() > 0
        with_fill = tf.concat([tf.fill([1, *feature.item_shape], fill), values], axis=0)
        numbers = tf.cast(present, tf.int64)
        values = tf.gather(with_fill, tf.cumsum(numbers) * numbers)
    if feature.classes and one_hot:
        values = tf.cast(tf.equal(values[..., None], tf.range(feature.classes)), feature.one_hot_dtype)
    return values
