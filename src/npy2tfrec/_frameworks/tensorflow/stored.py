"""Stock TensorFlow ops that take each feature's values out of a batch of records, ours or another tool's."""

import math
from typing import Any, NamedTuple

from ..._format.schema import ITEM_BYTES, Feature

# decode_raw lacks these, so their bits are read as signed.
_SIGNED = {"uint32": "int32", "uint64": "int64"}


class Stored(NamedTuple):
    #: Of the rows that have any, end to end, in any shape.
    values: Any
    #: For each ragged axis. A missing row has the length 0.
    lengths: list[Any]
    #: Which rows have a value; None if all must.
    present: Any


def _list_type(tf: Any, feature: Feature) -> Any:
    return {"int64": tf.int64, "float": tf.float32}.get(feature.encoding, tf.string)


def parse_records(tf: Any, features: tuple[Feature, ...], records: Any) -> dict[str, Stored]:
    context, sequences = {}, {}
    for feature in features:
        kind, stored = _list_type(tf, feature), feature.stored_as
        shape = feature.shape[: stored.listed] if stored else feature.shape if feature.is_text else ()
        ragged = tf.io.RaggedFeature(kind, row_splits_dtype=tf.int64)
        if stored and stored.steps:
            sequences[stored.key] = ragged
        else:
            is_dense = not feature.is_optional and None not in shape
            context[stored.key if stored else feature.name] = tf.io.FixedLenFeature(shape, kind) if is_dense else ragged
        context |= {key: tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64) for key in feature.length_keys}
    if sequences:
        parsed, lists, _ = tf.io.parse_sequence_example(records, context, sequences)
    else:
        parsed, lists = tf.io.parse_example(records, context), {}
    return {
        f.name: _foreign(tf, f, (lists if f.stored_as.steps else parsed)[f.stored_as.key])
        if f.stored_as
        else _ours(tf, f, parsed)
        for f in features
    }


def _numbers(tf: Any, feature: Feature, values: Any) -> Any:
    if feature.encoding == "raw":
        decoded = tf.io.decode_raw(values, _SIGNED.get(feature.dtype, feature.dtype))
        return tf.bitcast(decoded, feature.dtype) if feature.dtype in _SIGNED else decoded
    return tf.bitcast(values, tf.uint64) if feature.dtype == "uint64" else tf.cast(values, feature.dtype)


def _ours(tf: Any, feature: Feature, parsed: dict[str, Any]) -> Stored:
    stored, lengths, present = parsed[feature.name], [], None
    values = stored.values if isinstance(stored, tf.RaggedTensor) else stored
    if feature.ragged_rank:
        # An empty list of text has no values either, but it has a length.
        stored, *inner = (parsed[key] for key in feature.length_keys)
        lengths = [tf.reduce_sum(stored, axis=1), *(level.values for level in inner)]
    if feature.is_optional:
        present = stored.row_lengths() > 0
    if not feature.is_text:
        values = _numbers(tf, feature, tf.strings.reduce_join(values) if lengths else values)
    return Stored(values, lengths, present)


def _foreign(tf: Any, feature: Feature, lists: Any) -> Stored:
    """TensorFlow gives an absent key as an empty list, so here an empty list counts as missing where any row is."""
    stored = feature.stored_as
    assert stored
    outer, inner = stored.steps + stored.listed, feature.shape[stored.steps + stored.listed :]
    if not isinstance(lists, tf.RaggedTensor):
        rows, each = tf.shape(lists, tf.int64)[0], math.prod(feature.shape[:outer])  # type: ignore[arg-type]
        lists = tf.RaggedTensor.from_row_lengths(
            tf.reshape(lists, [-1]), tf.fill([rows], tf.constant(each, tf.int64)), validate=False
        )
    values, lengths = lists.flat_values, list(lists.nested_row_lengths())[:outer]
    present = lists.row_lengths() > 0 if feature.is_optional else None
    if stored.encoding == "raw":
        unit = ITEM_BYTES[feature.dtype] * math.prod(size for size in inner if size is not None)
        free = tf.cast(tf.strings.length(values), tf.int64) // unit
        sizes = [free if size is None else tf.ones_like(free) * size for size in inner]
        values = _numbers(tf, feature, tf.strings.reduce_join(values))
    elif stored.encoding == "tensor":
        values, sizes = _tensors(tf, feature.dtype, len(inner), values)
    for axis in range(feature.ragged_rank - outer):
        lengths.append(tf.repeat(sizes[axis], math.prod(sizes[:axis], start=tf.ones_like(sizes[0]))))
    if feature.ragged_rank and not outer and present is not None:
        lengths[0] = tf.scatter_nd(tf.where(present), lengths[0], tf.shape(present, tf.int64))
    return Stored(values, lengths[: feature.ragged_rank], present)


def _tensors(tf: Any, dtype: str, rank: int, strings: Any) -> tuple[Any, list[Any]]:
    """All their elements, and their sizes on each axis."""

    def parse(string: Any) -> tuple[Any, Any]:
        tensor = tf.ensure_shape(tf.io.parse_tensor(string, dtype), [None] * rank)
        return tf.reshape(tensor, [-1]), tf.shape(tensor, tf.int64)

    signature = tf.RaggedTensorSpec([None], tf.as_dtype(dtype), ragged_rank=0), tf.TensorSpec([rank], tf.int64)
    elements, shapes = tf.map_fn(parse, strings, fn_output_signature=signature)
    return elements.flat_values, tf.unstack(tf.reshape(shapes, [tf.size(strings), rank]), rank, axis=1)
