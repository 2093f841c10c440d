"""`batches`: a split as NumPy batches, and the ways to hand them to Keras and PyTorch."""

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._errors import UsageError, require
from .._loader.cursor import Cursor
from .._loader.loader import Loader, open_loader
from .._loader.state import position_of, state_of
from .._options.checks import checked, switch, whole_number
from .._options.keywords import Data, with_options
from .._options.load import ReadOptions
from .._serving.preprocessor import Preprocessor
from .._wording import quoted, safe
from .keras.dataset import as_py_dataset
from .torch.lightning import refused_to_lightning

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options.typed_dicts import ReadKeywords


def _dataloader_workers() -> int:
    """If this process is a worker of a DataLoader, return how many workers that has. Otherwise return 0."""
    if "torch.utils.data" not in sys.modules:
        return 0
    from torch.utils.data import get_worker_info

    worker = get_worker_info()
    return worker.num_workers if worker else 0


class Batches:
    """The batches of a split. It has a `len()`, and each `iter()` is the next epoch.

    One iteration is a *pass*. It is a whole epoch, unless it resumes in the middle of one.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._cursor = Cursor(loader)
        self._torch_dataset: Any = None
        self._was_opened_in_worker = _dataloader_workers() > 0

    def __repr__(self) -> str:
        options = self._loader.options
        store = self._loader.store
        summary = f"{len(self):,} of size {options.batch_size:,}"
        if options.shuffle:
            summary += ", shuffled"
        return f"<Batches: {summary}, from {quoted(store.name)} of {safe(store.profile.name)}>"

    def __len__(self) -> int:
        """Return the length of the pass that is under way, or else of the next one."""
        latest = self._cursor.latest
        if latest is not None and not latest.is_closed:
            return self._loader.batches_from(latest.start)
        return self._loader.batches_from(self._cursor.next)

    def __iter__(self) -> Iterator[Any]:
        self._check_not_in_a_worker()
        new_pass = self._cursor.begin()
        # The pass counts the batches that it hands out, for `state_dict`.
        return new_pass.counting(self._loader.arrays(new_pass.start))

    def _check_not_in_a_worker(self) -> None:
        """Refuse a DataLoader's worker, unless it has opened these batches itself and has a rank of its own."""
        workers = _dataloader_workers()
        if not workers:
            return
        # Workers that each take a rank make world_size a multiple of their number. Nothing more can be seen from here.
        may_have_rank_per_worker = self._loader.options.world_size % workers == 0
        if self._was_opened_in_worker and may_have_rank_per_worker:
            return
        harm = f"give every row {workers} times" if workers > 1 else "give the same epoch at every pass"
        raise UsageError(
            f"Each worker of a DataLoader has its own copy of these batches, which would {harm}.",
            "Use batches.to_dataloader(), or DataLoader(batches.to_torch(), batch_size=None).",
        )

    @property
    def preprocessor(self) -> Preprocessor:
        """What makes the inputs and labels of these batches. Save it with the model, or give it to another loader."""
        return self._loader.preprocessor

    def set_epoch(self, epoch: int) -> None:
        """Give the order of `epoch` in every pass, until this is called again.

        If a loaded state lies in that epoch, the next pass still resumes from it.
        """
        self._cursor.set_epoch(epoch)

    def state_dict(self, taken: int | None = None) -> dict[str, Any]:
        """Return the position after the last batch that was handed out, as JSON values.

        Its "epoch" is the one that a resumed run starts in: the next one, if the latest has been finished.

        Args:
            taken: How many batches your loop has had from the latest pass. It is needed where something reads ahead
                of the loop, as the workers of your own DataLoader do.
        """
        if self._torch_dataset is not None:  # It allows for the batches that Accelerate has read ahead.
            return self._torch_dataset.state_dict(taken)
        return state_of(self._loader, self._cursor.reached(taken))

    @refused_to_lightning
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a position that `state_dict` gave. Later passes are whole epochs.

        Raises:
            UsageError: The state is of other rows or another order. Only with `shuffle="rows"` may `world_size`
                and `batch_size` differ.
        """
        self._cursor.go_to(position_of(self._loader, state))

    def to_keras(self) -> Any:
        """Return a `keras.utils.PyDataset` for `fit`, `evaluate` and `predict`, on any back end, without TensorFlow."""
        return as_py_dataset(self._cursor, repr(self))

    def to_torch(self) -> Any:
        """Return an `IterableDataset` for `DataLoader(..., batch_size=None, num_workers=n)` or `StatefulDataLoader`.

        It has `len()`, `set_epoch`, `state_dict` and `load_state_dict`. The workers take the batches in turn, so the
        order does not depend on their number.
        """
        require("torch", "", "to_torch()")
        from .torch.dataset import BatchesDataset

        if self._torch_dataset is None:
            self._torch_dataset = BatchesDataset(self._cursor, repr(self))
        return self._torch_dataset

    def to_dataloader(self, num_workers: int = 0, pin_memory: bool = False) -> Any:
        """Return a ready PyTorch `DataLoader`, with `set_epoch`, `state_dict` and `load_state_dict`.

        Args:
            num_workers: How many processes read. With 0, threads read ahead, which is usually fastest.
            pin_memory: Put the batches in page-locked memory, from which they reach a GPU sooner.
        """
        require("torch", "", "to_dataloader()")
        from .torch.dataloader import BatchesLoader

        return BatchesLoader(
            self.to_torch(),
            batch_size=None,
            num_workers=checked("num_workers", num_workers, whole_number(0)),
            pin_memory=checked("pin_memory", pin_memory, switch),
        )


@with_options(ReadOptions)
def batches(path: Data, split: str | None = None, **options: "Unpack[ReadKeywords]") -> Batches:
    """Return the batches that `load` would give, as NumPy arrays and without TensorFlow.

    Text comes as object arrays of bytes. A ragged feature comes as an object array with an array for each
    row, unless it is padded.

    Args:
        path: A dataset's folder or manifest, on a disk or in a bucket; arrays or NPY files, as x or (x, y); or what
            `from_arrays` or `mix` returns.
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
    return Batches(open_loader(path, split, options))
