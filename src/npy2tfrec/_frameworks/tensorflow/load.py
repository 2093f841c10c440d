"""`load`: the NumPy reader as a tf.data.Dataset. Python is entered once for a group of batches, not for each."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._errors import require
from ..._loader.cursor import Cursor
from ..._loader.loader import Loader, open_store
from ..._options.keywords import Dataset, with_options
from ..._options.load import ReadOptions
from ..._preprocess.tensors import rebuild
from . import iterators
from .stacks import Stacker

if TYPE_CHECKING:
    import tensorflow as tf
    from typing_extensions import Unpack

    from ..._options.typed_dicts import ReadKeywords


@with_options(ReadOptions)
def load(path: Dataset, split: str | None = None, **options: "Unpack[ReadKeywords]") -> "tf.data.Dataset":
    """A split as a batched, prefetched tf.data dataset on the CPU.

    Args:
        path: The dataset's folder or manifest, on a disk or in a bucket.
        split: A name, or an expression such as "train+val" or "train[:10%]". Default: the only split, or else "train".
        **options:

    Returns:
        The dataset, with static shapes and a `len()`. Each `iter()` is the next epoch, or the one given to its
        `set_epoch`.

    Raises:
        UsageError: An option is wrong.
        DatasetError: The dataset is missing or damaged. Damage is found as it is read.

    Example:
        model.fit(npy2tfrec.load("data", batch_size=32, shuffle=True), epochs=10)
    """
    tf = require("tensorflow", "tf", "load()")
    read_options = ReadOptions.parse(**options)
    loader = Loader(open_store(path, split, read_options), read_options)
    cursor = Cursor(loader)
    stacker = Stacker(tf, loader.preprocessor.tensors, loader.options.batch_size, loader.options.drop_remainder)

    def stacks() -> Iterator[list[np.ndarray]]:
        with closing(loader.read(cursor.begin().start, stacker.stacks)) as groups:
            yield from itertools.chain.from_iterable(groups)

    @tf.autograph.experimental.do_not_convert
    def epoch(_: Any) -> Any:
        handle = tf.numpy_function(lambda: iterators.register(stacks()), [], tf.int64)
        return tf.data.Dataset.from_tensors(handle).repeat()

    @tf.autograph.experimental.do_not_convert
    def next_stack(handle: Any) -> Any:
        stack = tf.numpy_function(iterators.advance, [handle], stacker.dtypes)
        return tf.data.Dataset.from_tensor_slices(rebuild(loader.preprocessor.nest, stacker.received(stack)))

    count = loader.batches_from(cursor.next)
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.range(1).flat_map(epoch).flat_map(next_stack).take(count)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count)).prefetch(2)
        settings = tf.data.Options()
        # Workers' shares are cut by rank and world_size. Sharding them again would lose rows.
        settings.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        # There is nothing to tune, and the tuner's thread can hold up the end of an epoch for seconds.
        settings.autotune.enabled = False
        dataset = dataset.with_options(settings)
    dataset.set_epoch = cursor.set_epoch
    return dataset
