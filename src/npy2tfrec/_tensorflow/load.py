"""`load`: the NumPy reader as a tf.data.Dataset. Python is entered once for a group of batches, not for each."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import require
from .._format.manifest import Manifest
from .._reading.batches import Epochs
from .._reading.options import ReadOptions
from .._reading.stream import Group
from .._reading.tensors import Tensor, rebuild
from .._records.columns import Column

if TYPE_CHECKING:
    import tensorflow as tf


def load(path: str | os.PathLike[str] | Manifest, split: str | None = None, **options: Any) -> "tf.data.Dataset":
    """A split as a batched, prefetched dataset on the CPU, with static shapes and a known `len()`.

    `path` is a dataset's folder or its manifest. `split=None` is the only split, or else "train". Each
    `iter()` is the next epoch. The options, with their defaults:

        batch_size=32, drop_remainder=False, shuffle=False, seed=None, memory_mb=256,
        features=None, label=None, as_dict=False,
        missing="nan", normalize=False, encode=False, one_hot=True, pad=False,
        window=None, horizon=1, stride=1,
        rank=0, world_size=1, epoch=0, start_batch=0
    """
    tf = require("tensorflow", "tf", "load()")
    epochs = Epochs(path, split, ReadOptions.parse(**options))
    size = epochs.options.batch_size if epochs.options.drop_remainder else None
    # from_generator gives each iterator an epoch and an end, but copies what it yields. So it yields only
    # tickets, and numpy_function, which takes aligned arrays as they are, fetches the arrays.
    waiting: dict[int, list[np.ndarray]] = {}
    ticket_numbers = itertools.count()

    def tickets() -> Iterator[int]:
        ticket = next(ticket_numbers)
        try:
            with closing(epochs.next_epoch(lambda group: _stacks(epochs, group))) as groups:
                for stack in itertools.chain.from_iterable(groups):
                    waiting[ticket] = stack
                    yield ticket
        finally:
            waiting.pop(ticket, None)

    @tf.autograph.experimental.do_not_convert
    def unstack(ticket: Any) -> Any:
        dtypes = [dtype for tensor in epochs.tensors for dtype in _stack_dtypes(tf, tensor)]
        arrays = iter(tf.numpy_function(lambda number: waiting.pop(int(number)), [ticket], dtypes))
        stacks = (_stacked(tf, tensor, arrays, size) for tensor in epochs.tensors)
        return tf.data.Dataset.from_tensor_slices(rebuild(epochs.nest, stacks))

    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.from_generator(tickets, output_signature=tf.TensorSpec((), tf.int64))
        dataset = dataset.flat_map(unstack)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(epochs.batches)).prefetch(2)
        settings = tf.data.Options()
        # Workers' shares are cut by rank and world_size. Sharding them again would lose rows.
        settings.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        # There is nothing to tune, and the tuner's thread can hold up the end of an epoch for seconds.
        settings.autotune.enabled = False
        return dataset.with_options(settings)


def _stacks(epochs: Epochs, group: Group) -> list[list[np.ndarray]]:
    """A group's arrays with a first axis of batches. Padded batches differ in shape, so each is a stack."""
    size = min(epochs.options.batch_size, group.items)

    def stack(columns: Iterable[Column]) -> list[np.ndarray]:
        arrays = []
        for column in columns:
            parts = [*column.lengths, column.values]
            arrays += [parts[0].reshape(len(parts[0]) // size, size, *parts[0].shape[1:]), *parts[1:]]
        return arrays

    if any(tensor.padded for tensor in epochs.tensors):
        return list(map(stack, zip(*(tensor.split(group, size) for tensor in epochs.tensors), strict=True)))
    return [stack(tensor.make(group) for tensor in epochs.tensors)]


def _stack_dtypes(tf: Any, tensor: Tensor) -> list[Any]:
    return [tf.int64] * (0 if tensor.padded else tensor.ragged_rank) + [tf.as_dtype(tensor.dtype)]


def _stacked(tf: Any, tensor: Tensor, arrays: Iterator[Any], size: int | None) -> Any:
    if tensor.padded or not tensor.ragged_rank:
        (values := next(arrays)).set_shape((None, size, *tensor.shape))
        return values
    outer, *inner, values = itertools.islice(arrays, tensor.ragged_rank + 1)
    outer.set_shape((None, None))
    for lengths in inner:
        lengths.set_shape((None,))
    values.set_shape((None, *tensor.shape[tensor.ragged_rank :]))
    rows = tf.RaggedTensor.from_nested_row_lengths(values, [tf.reshape(outer, [-1]), *inner], validate=False)
    return tf.RaggedTensor.from_uniform_row_length(rows, size or tf.shape(outer, tf.int64)[1], validate=False)
