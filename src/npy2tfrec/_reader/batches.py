"""`batches`: a split as NumPy batches, an epoch at a time. `load` wraps the same epochs for TensorFlow."""

import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from .._errors import UsageError, counted, quoted, warn
from .._format.validation import read_manifest
from .._options.keywords import Dataset, ReadKeywords, with_options
from .._options.load import ReadOptions
from .._threads import ordered_map
from .layout import lay_out
from .plan import BUFFERS_PER_MEMORY, plan_epoch, share
from .stream import BatchGroup, ColumnStream
from .tensors import as_array, leaves, rebuild

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")


class Epochs:
    """What `load` and `batches` share: the checked options, the number of batches, and the next epoch."""

    def __init__(self, path: Any, split: str | None, options: ReadOptions) -> None:
        manifest = read_manifest(path)
        split = manifest._split_name(split)
        layout = lay_out(manifest, split, options)
        self.options, self.nest, self.tensors = options, layout.nest, leaves(layout.nest)
        self._sampler = layout.sampler
        self._stream = ColumnStream(manifest, split, layout.picks, layout.sampler, options.memory_bytes)
        self._seed = None if not options.shuffle else secrets.randbits(64) if options.seed is None else options.seed
        self._manifest, self._split, self._epoch = manifest, split, options.epoch
        self._count_batches(manifest.splits[split].rows, split, layout.warnings)
        for warning in layout.warnings:
            warn(warning, stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        """For PyTorch's worker processes."""
        return Epochs, (self._manifest, self._split, replace(self.options, seed=self._seed, epoch=self._epoch))

    def _count_batches(self, rows: int, split: str, notices: list[str]) -> None:
        options, size = self.options, self.options.batch_size
        total = self._sampler.items(rows)
        if not total:
            breaks = " without a break" if self._sampler.breaks else ""
            raise UsageError(
                f"{split} has {counted(rows, 'row')}, and one window takes {self._sampler.span:,}{breaks}.",
                "Use a shorter window.",
            )
        least, most = total // options.world_size, -(-total // options.world_size)
        items = least // size * size if options.drop_remainder else len(share(total, options.rank, options.world_size))
        if options.drop_remainder and not items:
            raise UsageError(
                f"drop_remainder=True leaves no batch: a worker has {least:,} of the {size:,} rows that one takes.",
                "Use a smaller batch_size.",
            )
        if not options.drop_remainder and -(-least // size) != -(-most // size):
            notices.append(
                f"Some of the {options.world_size} workers get one batch more than others, which hangs collective "
                "training. Pass drop_remainder=True."
            )
        if options.start_batch > -(-items // size):
            raise UsageError(f"start_batch is {options.start_batch:,}, but an epoch has {-(-items // size):,} batches.")
        self._items = max(0, items - options.start_batch * size)
        self.batches = -(-self._items // size)

    def next_epoch(self, finish: Callable[[BatchGroup], Result]) -> Generator[Result, None, None]:
        """`finish` is applied to each group in the background. Nothing starts until the first is asked for."""
        options, item_bytes = self.options, sum(tensor.item_bytes for tensor in self.tensors)
        epoch, self._epoch = self._epoch, self._epoch + (not options.start_batch)
        buffers = plan_epoch(
            self._stream.files.table,
            self._sampler,
            options.memory_bytes,
            self._seed,
            epoch,
            options.rank,
            options.world_size,
            options.start_batch * options.batch_size,
        )
        return ordered_map(
            finish,
            self._stream.groups(buffers, options.batch_size, self._items, item_bytes),
            1,
            budget_bytes=options.memory_bytes // BUFFERS_PER_MEMORY,
            cost_bytes=lambda group: group.items * item_bytes,
        )


class Batches:
    """The batches of a split. It has a `len()`, and each `iter()` is the next epoch."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs

    def __repr__(self) -> str:
        epochs = self._epochs
        size = f"{epochs.batches:,} of size {epochs.options.batch_size:,}{', shuffled' * epochs.options.shuffle}"
        return f"<Batches: {size}, from {quoted(epochs._split)} of {quoted(epochs._manifest._folder, 200)}>"

    def __len__(self) -> int:
        return self._epochs.batches

    def __iter__(self) -> Iterator[Any]:
        return self._each(self._epochs.next_epoch(self._finish))

    def _finish(self, group: BatchGroup) -> list[Any]:
        size = self._epochs.options.batch_size
        arrays = [map(as_array, tensor.split(group, size)) for tensor in self._epochs.tensors]
        return [rebuild(self._epochs.nest, iter(batch)) for batch in zip(*arrays, strict=True)]

    @staticmethod
    def _each(groups: Generator[list[Any], None, None]) -> Iterator[Any]:
        with closing(groups):
            for group in groups:
                yield from group


@with_options(ReadKeywords, fields(ReadOptions))
def batches(path: Dataset, split: str | None = None, **options: "Unpack[ReadKeywords]") -> Batches:
    """The batches that `load` would give, as NumPy arrays and without TensorFlow.

    Text comes as object arrays of bytes. A ragged feature comes as an object array with an array for each
    row, unless it is padded.

    Args:
        path: The dataset's folder or manifest, on a disk or in a bucket.
        split: Default: the only split, or else "train".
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
