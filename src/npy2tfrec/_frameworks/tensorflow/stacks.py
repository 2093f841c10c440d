"""Handing a group of batches to TensorFlow: arrays with a first axis of batches, and the ops that receive them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..._columns.buffers import string_parts
from ..._columns.column import Column
from ..._columns.items import BatchGroup
from ..._preprocess.tensors import Tensor, as_objects

# Short text goes as one string that TensorFlow cuts up. For longer text that extra copy costs more than objects do.
_IN_SPANS_BELOW_BYTES = 256


class Stacker:
    def __init__(self, tf: Any, tensors: Sequence[Tensor], batch_size: int, drop_remainder: bool) -> None:
        self._tf, self._tensors, self._batch_size = tf, tensors, batch_size
        self._static_size = batch_size if drop_remainder else None
        self._is_padded = any(tensor.padding for tensor in tensors)

    def _in_spans(self, tensor: Tensor) -> bool:
        return tensor.dtype == "string" and tensor.text_bytes < _IN_SPANS_BELOW_BYTES and not self._is_padded

    def stacks(self, group: BatchGroup) -> list[list[np.ndarray]]:
        """Padded batches differ in shape, so each is a stack by itself."""
        size = min(self._batch_size, group.items)
        if self._is_padded:
            batches = zip(*(tensor.split(group, size) for tensor in self._tensors), strict=True)
            return [self._stack(columns, size) for columns in batches]
        return [self._stack((tensor.make(group) for tensor in self._tensors), size)]

    def _stack(self, columns: Iterable[Column], size: int) -> list[np.ndarray]:
        arrays = []
        for tensor, column in zip(self._tensors, columns, strict=True):
            parts = list(column.lengths)
            if self._in_spans(tensor):
                data, offsets = string_parts(column.values)
                parts += [
                    offsets[:-1].reshape(-1, *column.text_shape),
                    np.diff(offsets),
                    np.array(data.tobytes(), object),
                ]
            else:
                parts.append(as_objects(column).values)
            arrays += [parts[0].reshape(len(parts[0]) // size, size, *parts[0].shape[1:]), *parts[1:]]
        return arrays

    @property
    def dtypes(self) -> list[Any]:
        """Of the arrays in a stack."""
        names = []
        for tensor in self._tensors:
            names += ["int64"] * (_levels(tensor) + (2 if self._in_spans(tensor) else 0)) + [tensor.dtype]
        return list(map(self._tf.as_dtype, names))

    def received(self, stack: Iterable[Any]) -> Iterator[Any]:
        """Each tensor, from a stack that has arrived in the graph."""
        arrays = iter(stack)
        return (self._received(tensor, arrays) for tensor in self._tensors)

    def _received(self, tensor: Tensor, arrays: Iterator[Any]) -> Any:
        tf, size = self._tf, self._static_size
        *levels, values = islice(arrays, _levels(tensor) + 1)
        if self._in_spans(tensor):
            starts, sizes, text = values, next(arrays), next(arrays)
            values = tf.reshape(tf.strings.substr(text, tf.reshape(starts, [-1]), sizes), tf.shape(starts))
        if not levels:
            values.set_shape((None, size, *tensor.shape))
            return values
        outer, *inner = levels
        outer.set_shape((None, None))
        for lengths in inner:
            lengths.set_shape((None,))
        values.set_shape((None, *tensor.shape[tensor.ragged_rank :]))
        rows = tf.RaggedTensor.from_nested_row_lengths(values, [tf.reshape(outer, [-1]), *inner], validate=False)
        return tf.RaggedTensor.from_uniform_row_length(rows, size or tf.shape(outer, tf.int64)[1], validate=False)


def _levels(tensor: Tensor) -> int:
    """How many arrays of lengths go before its values."""
    return 0 if tensor.padding else tensor.ragged_rank
