"""`load`: the NumPy reader as a tf.data.Dataset. Python is entered once for a group of batches, not for each."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._errors import require
from ..._format.manifest import Manifest
from ..._options.load import ReadOptions
from ..._reader.batches import Epochs
from ..._reader.tensors import rebuild
from . import iterators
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

    def stacks() -> Iterator[list[np.ndarray]]:
        with closing(epochs.next_epoch(stacker.stacks)) as groups:
            yield from itertools.chain.from_iterable(groups)

    @tf.autograph.experimental.do_not_convert
    def epoch(_: Any) -> Any:
        handle = tf.numpy_function(lambda: iterators.register(stacks()), [], tf.int64)
        return tf.data.Dataset.from_tensors(handle).repeat()

    @tf.autograph.experimental.do_not_convert
    def next_stack(handle: Any) -> Any:
        stack = tf.numpy_function(iterators.advance, [handle], stacker.dtypes)
        return tf.data.Dataset.from_tensor_slices(rebuild(epochs.nest, stacker.received(stack)))

    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.range(1).flat_map(epoch).flat_map(next_stack).take(epochs.batches)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(epochs.batches)).prefetch(2)
        settings = tf.data.Options()
        # Workers' shares are cut by rank and world_size. Sharding them again would lose rows.
        settings.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        # There is nothing to tune, and the tuner's thread can hold up the end of an epoch for seconds.
        settings.autotune.enabled = False
        return dataset.with_options(settings)
