"""Handing several batches to TensorFlow at once: the arrays that Python gives, and the ops that receive them.

A *stack* is a list of arrays that holds some batches of one size. Each tensor has these in it, one after another:

1. If it is ragged, an array of lengths for each ragged axis.
2. Its values. Short text has three arrays in their place: the start of each string, its size, and all the bytes.

The first array of each tensor has an extra first axis, of batches.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._columns.buffers import string_parts
from ..._columns.column import Column
from ..._columns.items import BatchGroup
from ..._options.load import ReadOptions
from ..._preprocess.tensors import Tensor, as_objects

Stack = list[np.ndarray]

# Short text goes as one string that TensorFlow cuts up. For longer text that extra copy costs more than making a
# Python bytes object of each value.
_SHORT_TEXT_BYTES = 256


class Stacker:
    """Packs groups of batches into stacks in Python, and unpacks the stacks as tensors in the graph."""

    def __init__(self, tf: Any, tensors: Sequence[Tensor], options: ReadOptions) -> None:
        self._tf = tf
        self._tensors = tensors
        self._batch_size = options.batch_size
        #: The size of every batch, or None if the last may be smaller.
        self._static_batch_size = options.batch_size if options.drop_remainder else None
        self._is_padded = any(tensor.padding for tensor in tensors)

    def _is_joined_text(self, tensor: Tensor) -> bool:
        """Whether a tensor's values go as one string, with the start and size of each."""
        return tensor.dtype == "string" and tensor.text_bytes < _SHORT_TEXT_BYTES and not self._is_padded

    @property
    def dtypes(self) -> list[Any]:
        """The TensorFlow dtype of each array in a stack."""
        names = []
        for tensor in self._tensors:
            names += ["int64" for _ in range(_ragged_axes(tensor))]
            if self._is_joined_text(tensor):
                names += ["int64", "int64"]
            names.append(tensor.dtype)
        return [self._tf.as_dtype(name) for name in names]

    def stacks(self, group: BatchGroup) -> list[Stack]:
        """Return a group as one stack. Padded batches differ in shape, so each of those is a stack by itself."""
        batch_size = min(self._batch_size, group.items)
        if self._is_padded:
            by_tensor = [tensor.split(group, batch_size) for tensor in self._tensors]
            return [self._stack(columns, batch_size) for columns in zip(*by_tensor, strict=True)]
        columns = (tensor.make(group) for tensor in self._tensors)
        return [self._stack(columns, batch_size)]

    def _stack(self, columns: Iterable[Column], batch_size: int) -> Stack:
        stack = []
        for tensor, column in zip(self._tensors, columns, strict=True):
            arrays = list(column.lengths)
            if self._is_joined_text(tensor):
                arrays += _join_text(column)
            else:
                arrays.append(as_objects(column).values)
            by_item = arrays[0]
            arrays[0] = by_item.reshape(len(by_item) // batch_size, batch_size, *by_item.shape[1:])
            stack += arrays
        return stack

    def receive(self, stack: Iterable[Any]) -> Iterator[Any]:
        """Yield each tensor of a stack that has arrived in the graph, with a first axis of batches."""
        arrays = iter(stack)
        for tensor in self._tensors:
            lengths = [next(arrays) for _ in range(_ragged_axes(tensor))]
            if self._is_joined_text(tensor):
                values = self._cut_text(starts=next(arrays), sizes=next(arrays), text=next(arrays))
            else:
                values = next(arrays)
            if lengths:
                yield self._ragged(tensor, values, lengths)
            else:
                values.set_shape((None, self._static_batch_size, *tensor.shape))
                yield values

    def _cut_text(self, starts: Any, sizes: Any, text: Any) -> Any:
        """Return the strings that `_join_text` joined, in the shape of `starts`."""
        tf = self._tf
        strings = tf.strings.substr(text, tf.reshape(starts, [-1]), sizes)
        return tf.reshape(strings, tf.shape(starts))

    def _ragged(self, tensor: Tensor, values: Any, lengths: list[Any]) -> Any:
        """Return a RaggedTensor whose first two axes are the batches and their items."""
        tf = self._tf
        outer_lengths, *inner_lengths = lengths
        outer_lengths.set_shape((None, None))
        for axis_lengths in inner_lengths:
            axis_lengths.set_shape((None,))
        values.set_shape((None, *tensor.shape[tensor.ragged_rank :]))
        nested_lengths = [tf.reshape(outer_lengths, [-1]), *inner_lengths]
        items = tf.RaggedTensor.from_nested_row_lengths(values, nested_lengths, validate=False)
        batch_size = self._static_batch_size or tf.shape(outer_lengths, tf.int64)[1]
        return tf.RaggedTensor.from_uniform_row_length(items, batch_size, validate=False)


def _ragged_axes(tensor: Tensor) -> int:
    """Return how many arrays of lengths go before a tensor's values."""
    return 0 if tensor.padding else tensor.ragged_rank


def _join_text(column: Column) -> list[np.ndarray]:
    """Return the start of each string, the size of each, and all their bytes as one string."""
    data, offsets = string_parts(column.values)
    starts = offsets[:-1].reshape(-1, *column.text_shape)
    sizes = np.diff(offsets)
    return [starts, sizes, np.array(data.tobytes(), object)]
