"""Stock TensorFlow ops that take each feature's values out of a batch of records, ours or another tool's.

A feature has `stored_as` only if another tool wrote the records. `stored_as.steps` says that its key is one of a
SequenceExample's feature lists, and `stored_as.listed` that the values of the key's list are an axis of the feature.
The *context* is the keys that are no feature lists, which for a plain Example is all of them.
"""

import math
from typing import Any, NamedTuple

from ..._format.schema import ITEM_BYTES, Feature, Shape, StoredAs

# decode_raw lacks these dtypes, so their bits are read as signed.
_SIGNED_DTYPES = {"uint32": "int32", "uint64": "int64"}


class StoredValues(NamedTuple):
    """One feature of a batch of records, as tensors that do not have their final shape yet."""

    #: The values of the rows that have any, end to end, in any shape.
    values: Any
    #: A tensor of lengths for each ragged axis. A missing row has the length 0.
    lengths: list[Any]
    #: Which rows have a value. It is None if all must have one.
    is_present: Any


def parse_records(tf: Any, features: tuple[Feature, ...], records: Any) -> dict[str, StoredValues]:
    """Return the values of each feature in a batch of serialized records, by name."""
    context, feature_lists = _parse_keys(tf, features, records)
    parsed = {}
    for feature in features:
        stored_as = feature.stored_as
        if stored_as:
            by_key = feature_lists if stored_as.steps else context
            parsed[feature.name] = _foreign_values(tf, feature, stored_as, by_key[stored_as.key])
        else:
            parsed[feature.name] = _native_values(tf, feature, context)
    return parsed


def _parse_keys(tf: Any, features: tuple[Feature, ...], records: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a tensor for each key of the records: first the plain ones, then a SequenceExample's feature lists."""
    context_specs = {}
    feature_list_specs = {}
    for feature in features:
        stored_as = feature.stored_as
        if not stored_as:
            context_specs[feature.name] = _context_spec(tf, feature)
        elif stored_as.steps:
            feature_list_specs[stored_as.key] = _ragged_spec(tf, _list_dtype(tf, feature))
        else:
            context_specs[stored_as.key] = _context_spec(tf, feature)
        for key in feature.length_keys:
            context_specs[key] = _ragged_spec(tf, tf.int64)
    if not feature_list_specs:
        return tf.io.parse_example(records, context_specs), {}
    context, feature_lists, _ = tf.io.parse_sequence_example(records, context_specs, feature_list_specs)
    return context, feature_lists


def _context_spec(tf: Any, feature: Feature) -> Any:
    """Return how a feature's key is parsed: densely if every record has equally many values in it."""
    dtype = _list_dtype(tf, feature)
    shape = _list_shape(feature)
    if feature.is_optional or None in shape:
        return _ragged_spec(tf, dtype)
    return tf.io.FixedLenFeature(shape, dtype)


def _ragged_spec(tf: Any, dtype: Any) -> Any:
    return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)


def _list_dtype(tf: Any, feature: Feature) -> Any:
    """Return the dtype of the list that holds a feature in a record."""
    return {"int64": tf.int64, "float": tf.float32}.get(feature.encoding, tf.string)


def _list_shape(feature: Feature) -> Shape:
    """Return the axes that the values of a feature's list make up. An array of numbers is one value, a string."""
    if feature.stored_as:
        return feature.shape[:1] if feature.stored_as.listed else ()
    return feature.shape if feature.is_text else ()


def _decode_numbers(tf: Any, feature: Feature, values: Any) -> Any:
    """Return the values of a list, or the arrays in its strings, in the feature's dtype."""
    dtype = feature.dtype
    if feature.encoding != "raw":
        return tf.bitcast(values, tf.uint64) if dtype == "uint64" else tf.cast(values, dtype)
    if dtype in _SIGNED_DTYPES:
        return tf.bitcast(tf.io.decode_raw(values, _SIGNED_DTYPES[dtype]), dtype)
    return tf.io.decode_raw(values, dtype)


def _native_values(tf: Any, feature: Feature, context: dict[str, Any]) -> StoredValues:
    """Return the values of a feature that `convert` wrote."""
    lists = context[feature.name]
    values = lists.values if isinstance(lists, tf.RaggedTensor) else lists
    lists_that_tell_presence = lists
    lengths = []
    if feature.ragged_rank:
        outer_lengths, *inner_lengths = [context[key] for key in feature.length_keys]
        # A record has one outer length, or none if the row is missing. The sum makes that 0.
        lengths = [tf.reduce_sum(outer_lengths, axis=1), *(level.values for level in inner_lengths)]
        # An empty list of text has no values either, but it has a length.
        lists_that_tell_presence = outer_lengths
    is_present = lists_that_tell_presence.row_lengths() > 0 if feature.is_optional else None
    if not feature.is_text:
        if feature.ragged_rank:  # decode_raw needs strings of one size.
            values = tf.strings.reduce_join(values)
        values = _decode_numbers(tf, feature, values)
    return StoredValues(values, lengths, is_present)


def _foreign_values(tf: Any, feature: Feature, stored_as: StoredAs, lists: Any) -> StoredValues:
    """Return the values of a feature that another tool wrote.

    The first axes may be the steps of a feature list and the values of a list. Any others are those of an array in
    each string. TensorFlow gives an absent key as an empty list. So if any row of the feature is missing, every empty
    list counts as missing.
    """
    list_rank = [stored_as.steps, stored_as.listed].count(True)
    array_shape = feature.shape[list_rank:]
    if not isinstance(lists, tf.RaggedTensor):
        lists = _as_ragged(tf, lists, feature.shape[:list_rank])
    values = lists.flat_values
    lengths = list(lists.nested_row_lengths())[:list_rank]
    is_present = lists.row_lengths() > 0 if feature.is_optional else None

    array_sizes = []
    if stored_as.encoding == "raw":
        array_sizes = _raw_array_sizes(tf, feature.dtype, array_shape, values)
        values = _decode_numbers(tf, feature, tf.strings.reduce_join(values))
    elif stored_as.encoding == "tensor":
        values, array_sizes = _parse_tensors(tf, feature.dtype, len(array_shape), values)

    for axis in range(feature.ragged_rank - list_rank):
        # An array has a list along this axis for each position on the axes before it.
        lists_per_array = math.prod(array_sizes[:axis], start=tf.ones_like(array_sizes[0]))
        lengths.append(tf.repeat(array_sizes[axis], lists_per_array))
    if feature.ragged_rank and not list_rank and is_present is not None:
        # A missing row has no array, and so no length yet.
        lengths[0] = tf.scatter_nd(tf.where(is_present), lengths[0], tf.shape(is_present, tf.int64))
    return StoredValues(values, lengths[: feature.ragged_rank], is_present)


def _as_ragged(tf: Any, dense: Any, row_shape: Shape) -> Any:
    """Return a dense batch as a RaggedTensor with a flat list for each row."""
    rows = tf.shape(dense, tf.int64)[0]
    values_per_row = math.prod(row_shape)  # type: ignore[arg-type]
    row_lengths = tf.fill([rows], tf.constant(values_per_row, tf.int64))
    return tf.RaggedTensor.from_row_lengths(tf.reshape(dense, [-1]), row_lengths, validate=False)


def _raw_array_sizes(tf: Any, dtype: str, shape: Shape, strings: Any) -> list[Any]:
    """Return, for each axis, the size of the array in each string. That of a ragged axis follows from its bytes."""
    fixed_bytes = ITEM_BYTES[dtype] * math.prod(size for size in shape if size is not None)
    ragged_sizes = tf.cast(tf.strings.length(strings), tf.int64) // fixed_bytes
    sizes = []
    for size in shape:
        if size is None:
            sizes.append(ragged_sizes)
        else:
            sizes.append(tf.ones_like(ragged_sizes) * size)
    return sizes


def _parse_tensors(tf: Any, dtype: str, rank: int, strings: Any) -> tuple[Any, list[Any]]:
    """Return all the elements of some serialized tensors and, for each axis, the size of each tensor."""

    def parse(string: Any) -> tuple[Any, Any]:
        tensor = tf.ensure_shape(tf.io.parse_tensor(string, dtype), [None] * rank)
        return tf.reshape(tensor, [-1]), tf.shape(tensor, tf.int64)

    elements_spec = tf.RaggedTensorSpec([None], tf.as_dtype(dtype), ragged_rank=0)
    shape_spec = tf.TensorSpec([rank], tf.int64)
    elements, shapes = tf.map_fn(parse, strings, fn_output_signature=(elements_spec, shape_spec))
    shapes = tf.reshape(shapes, [tf.size(strings), rank])
    return elements.flat_values, tf.unstack(shapes, rank, axis=1)
