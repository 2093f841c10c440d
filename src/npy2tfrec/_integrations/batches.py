"""`batches`: a split as NumPy batches, and the ways to hand them to Keras and PyTorch."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from .._errors import require
from .._options.keywords import Dataset, ReadKeywords, with_options
from .._options.load import ReadOptions
from .._reader.epochs import Epochs
from .._reader.passes import Passes

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Batches(Passes):
    """The batches of a split. It has a `len()`, and each `iter()` is the next epoch."""

    def to_keras(self) -> Any:
        """A `keras.utils.PyDataset` for `fit`, `evaluate` and `predict`, on any back end and without TensorFlow."""
        from .keras import as_py_dataset

        return as_py_dataset(self)

    def to_torch(self) -> Any:
        """An `IterableDataset` for `DataLoader(..., batch_size=None, num_workers=n)`, with `len()` and `set_epoch`.

        The workers take the batches in turn, so the order does not depend on their number.
        """
        require("torch", "", "to_torch()")
        from .torch import BatchesDataset

        return BatchesDataset(self)


@with_options(ReadKeywords, fields(ReadOptions))
def batches(path: Dataset, split: str | None = None, **options: "Unpack[ReadKeywords]") -> Batches:
    """The batches that `load` would give, as NumPy arrays and without TensorFlow.

    Text comes as object arrays of bytes. A ragged feature comes as an object array with an array for each
    row, unless it is padded.

    Args:
        path: The dataset's folder or manifest, on a disk or in a bucket.
        split: A name, or an expression such as "train+val" or "train[:10%]". Default: the only split, or else "train".
        **options:

    Returns:
        The batches, with a `len()`. Each `iter()` is the next epoch.

    Raises:
        UsageError: An option is wrong.
        DatasetError: The dataset is missing or damaged. Damage is found as it is read.

    Example:
        for x, y in npy2tfrec.batches("data", batch_size=32, shuffle=True):
            step(x, y)
    """
    return Batches(Epochs(path, split, ReadOptions.parse(**options)))
