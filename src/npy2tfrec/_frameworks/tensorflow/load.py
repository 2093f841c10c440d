"""`load`: the NumPy reader as a tf.data.Dataset. Python is entered once for a group of batches, not for each."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ..._data.opening import has_list_of_inputs
from ..._errors import MissingDependencyError, require
from ..._loader.cursor import Cursor
from ..._loader.loader import open_loader
from ..._options.keywords import Data, with_options
from ..._options.load import ReadOptions
from ..._preprocess.tensors import rebuild
from . import iterators
from .stacks import Stack, Stacker

if TYPE_CHECKING:
    import tensorflow as tf
    from typing_extensions import Unpack

    from ..._options.typed_dicts import ReadKeywords

_PREFETCHED_BATCHES = 2


@with_options(ReadOptions)
def load(path: Data, split: str | None = None, **options: "Unpack[ReadKeywords]") -> "tf.data.Dataset":
    """Return a split as a batched, prefetched tf.data dataset on the CPU.

    Give `batch_size` here, since `fit` ignores its own for a dataset. In place of `validation_split`, make a split
    with `convert` or `from_arrays`, and pass `validation_data=load(path, "val")`.

    Args:
        path: A dataset's folder or manifest, on a disk or in a bucket; arrays or NPY files, as x or (x, y); or what
            `from_arrays` or `mix` returns.
        split: A name, or an expression such as "train+val" or "train[:10%]". Default: the only split, or else "train".
        **options:

    Returns:
        The dataset, with static shapes and a `len()`. Each `iter()` is the next epoch, or the one given to its
        `set_epoch`. Its `preprocessor` makes the same inputs of other rows.

    Raises:
        UsageError: An option is wrong.
        DatasetError: The dataset is missing or damaged. Damage is found as it is read.

    Example:
        model.fit(npy2tfrec.load("data", batch_size=32, shuffle=True), epochs=10, shuffle=False)
    """
    try:
        tf = require("tensorflow", "tf", "load()")
    except MissingDependencyError as error:
        error._add_hint("For PyTorch, JAX or NumPy, batches() takes the same arguments and needs no TensorFlow.")
        raise
    cursor = Cursor(open_loader(path, split, options))
    nest = cursor.loader.pipeline.nest
    is_for_a_model = has_list_of_inputs(path) or cursor.loader.options.preprocessor is not None
    if is_for_a_model and isinstance(nest, tuple) and not cursor.loader.pipeline.roles.labels:
        nest = (nest,)  # Keras would take the items of a bare tuple for x and y.
    with tf.device("/CPU:0"):
        dataset = _batches_of_next_pass(tf, cursor, nest)
        dataset = dataset.prefetch(_PREFETCHED_BATCHES)
        dataset = dataset.with_options(_dataset_options(tf))
    dataset.set_epoch = cursor.set_epoch
    dataset.preprocessor = cursor.loader.preprocessor
    return dataset


def _batches_of_next_pass(tf: Any, cursor: Cursor, nest: Any) -> Any:
    """Return a tf.data dataset of known length, each iteration of which reads the cursor's next epoch.

    Python hands over a *stack* of several batches at a time, and the graph slices it into single batches.
    """
    loader = cursor.loader
    stacker = Stacker(tf, loader.pipeline.tensors, loader.options)

    def read_stacks() -> Iterator[Stack]:
        start = cursor.begin().start
        with closing(loader.read(start, stacker.stacks)) as groups:
            yield from itertools.chain.from_iterable(groups)

    @tf.autograph.experimental.do_not_convert
    def begin_pass(_: Any) -> Any:
        """Return a dataset that repeats the handle of a new iterator without end."""
        handle = tf.numpy_function(lambda: iterators.register(read_stacks()), [], tf.int64)
        return tf.data.Dataset.from_tensors(handle).repeat()

    @tf.autograph.experimental.do_not_convert
    def next_batches(handle: Any) -> Any:
        """Return a dataset of the batches in the iterator's next stack."""
        stack = tf.numpy_function(iterators.advance, [handle], stacker.dtypes)
        tensors = rebuild(nest, stacker.receive(stack))
        return tf.data.Dataset.from_tensor_slices(tensors)

    batch_count = loader.batches_from(cursor.next)
    handles = tf.data.Dataset.range(1).flat_map(begin_pass)
    batches = handles.flat_map(next_batches).take(batch_count)
    return batches.apply(tf.data.experimental.assert_cardinality(batch_count))


def _dataset_options(tf: Any) -> Any:
    options = tf.data.Options()
    # Workers' shares are cut by rank and world_size. Sharding them again would lose rows.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    # There is nothing to tune, and the tuner's thread can hold up the end of an epoch for seconds.
    options.autotune.enabled = False
    return options
