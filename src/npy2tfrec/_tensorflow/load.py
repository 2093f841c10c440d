"""`load`: the NumPy reader as a tf.data.Dataset. Python is entered once for a group of batches, not for each."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import require
from .._format.manifest import Manifest
from .._reading.batches import Epochs
from .._reading.options import ReadOptions
from .._reading.tensors import rebuild
from .stacks import Stacker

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
    stacker = Stacker(tf, epochs.tensors, epochs.options.batch_size, epochs.options.drop_remainder)
    # from_generator gives each iterator an epoch and an end, but copies what it yields. So it yields only
    # tickets, and numpy_function, which takes aligned arrays as they are, fetches the arrays.
    waiting: dict[int, list[np.ndarray]] = {}
    ticket_numbers = itertools.count()

    def tickets() -> Iterator[int]:
        ticket = next(ticket_numbers)
        try:
            with closing(epochs.next_epoch(stacker.stacks)) as groups:
                for stack in itertools.chain.from_iterable(groups):
                    waiting[ticket] = stack
                    yield ticket
        finally:
            waiting.pop(ticket, None)

    @tf.autograph.experimental.do_not_convert
    def unstack(ticket: Any) -> Any:
        stack = tf.numpy_function(lambda number: waiting.pop(int(number)), [ticket], stacker.dtypes)
        return tf.data.Dataset.from_tensor_slices(rebuild(epochs.nest, stacker.received(stack)))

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
