"""What `load` and `batches` share: the checked options, a pass from any place, and the place of the next pass."""

import secrets
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._errors import UsageError
from .._format.validation import read_manifest
from .._notes import Note
from .._options.checks import checked, whole_number
from .._options.load import ReadOptions
from .._permutation import derive_key
from .balance import find_classes
from .buckets import bucketed, pool_batches
from .held_out import check_held_out_rows
from .layout import lay_out
from .plan import BUFFERS_PER_MEMORY, Windows
from .rare_classes import table_to_shuffle
from .sampler import Sampler, in_turns, items_in_turns
from .stream import BatchGroup, ColumnStream
from .tensors import leaves
from .view import View
from .windows import find_windows

Result = TypeVar("Result")


class Place(NamedTuple):
    epoch: int
    #: How many of the worker's batches lie before it.
    batch: int = 0
    #: With shuffle="rows": how many items all workers had taken before their batches began to count.
    offset: int = 0


class Epochs:
    def __init__(self, path: Any, split: str | None, options: ReadOptions) -> None:
        self._manifest, self._split, self.options = read_manifest(path), split, options
        view = View(self._manifest, split, options.fold, options.cache)
        check_held_out_rows(view, options)
        self.layout = layout = lay_out(view, options)
        self.nest, self.tensors, windows, notices = layout.nest, leaves(layout.nest), Windows(view.rows), list[Note]()
        if options.window:
            view, windows, notices = find_windows(view, layout, options)
        self.view, self._stream, classes = view, ColumnStream(view, layout.picks, windows, options.memory_bytes), None
        if layout.classes:
            label, offset = self._manifest.feature(layout.classes.name), layout.classes.spans[0][0]
            classes = find_classes(view, windows, label, offset, options.balance)
        self.sampler = Sampler(table_to_shuffle(view, options), windows, options, classes, self._stream.rows_per_item)
        self.seed = None if not options.shuffle else secrets.randbits(64) if options.seed is None else options.seed
        #: Where the next pass starts, and whether `set_epoch` has stopped the epochs from advancing.
        self.next, self.is_pinned = Place(options.epoch, options.start_batch), False
        self._check_batches(notices)
        for warning in notices + layout.warnings:
            warning.warn(stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        """For PyTorch's worker processes."""
        state = {name: getattr(self, name) for name in ("seed", "next", "is_pinned")}
        return Epochs, (self._manifest, self._split, self.options), state

    def _check_batches(self, notices: list[Note]) -> None:
        options, size = self.options, self.options.batch_size
        least, most = (
            self.sampler.windows.items // options.world_size,
            -(-self.sampler.windows.items // options.world_size),
        )
        if options.drop_remainder and least < size:
            raise UsageError(
                f"drop_remainder=True leaves no batch: a worker has {least:,} of the {size:,} rows that one takes.",
                "Use a smaller batch_size.",
            )
        if not options.drop_remainder and -(-least // size) != -(-most // size):
            notices.append(
                Note(
                    f"Some of the {options.world_size} workers get one batch more than others, which hangs collective "
                    "training. Pass drop_remainder=True."
                )
            )
        if options.start_batch > (batches := self.batches(Place(0))):
            raise UsageError(f"start_batch is {options.start_batch:,}, but an epoch has {batches:,} batches.")

    def _items(self, offset: int) -> int:
        options = self.options
        if options.drop_remainder:
            return (
                (self.sampler.windows.items - offset) // options.world_size // options.batch_size * options.batch_size
            )
        return len(self.sampler.positions(options.rank, offset))

    def batches(self, place: Place) -> int:
        """How many a pass from there has."""
        return max(0, -(-self._items(place.offset) // self.options.batch_size) - place.batch)

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again. A loaded place in that epoch is kept."""
        epoch, options = checked("epoch", epoch, whole_number(0)), self.options
        if options.start_batch and epoch != options.epoch:  # It holds for every pass, so that epoch would lose batches.
            raise UsageError(
                f"Cannot go to epoch {epoch!r}: start_batch={options.start_batch} gives only the rest of "
                f"epoch={options.epoch}.",
                "Open the data again without start_batch for the other epochs, or resume with load_state_dict().",
            )
        self.is_pinned = True
        if epoch != self.next.epoch:
            self.next = Place(epoch, self.options.start_batch)

    def after(self, place: Place, passes: int = 1) -> Place:
        """Where the pass starts that comes so many after the one from `place`."""
        stays = self.is_pinned or self.options.start_batch
        return Place(place.epoch + (0 if stays else passes), self.options.start_batch) if passes else place

    def begin(self) -> Place:
        place, self.next = self.next, self.after(self.next)
        return place

    def read(
        self, place: Place, finish: Callable[[BatchGroup], Result], worker: int = 0, workers: int = 1
    ) -> Generator[list[Result], None, None]:
        """A pass. `finish` runs on each group in the background. Several `workers` take the batches in turn."""
        size, items = self.options.batch_size, self._items(place.offset)
        item_bytes = sum(tensor.item_bytes for tensor in self.tensors)
        if self.layout.lengths:
            return self._read_buckets(place, finish, item_bytes, worker, workers)
        draws = self.sampler.draws(self.seed, place.epoch, place.offset, place.batch * size)
        items = items_in_turns(max(0, items - place.batch * size), size, worker, workers)
        draws = draws if workers == 1 else in_turns(draws, size, worker, workers)
        return self._stream.groups(draws, size, items, item_bytes, lambda _, group: [finish(group)])

    def _read_buckets(
        self, place: Place, finish: Callable[[BatchGroup], Result], item_bytes: int, worker: int, workers: int
    ) -> Generator[list[Result], None, None]:
        options, size, by = self.options, self.options.batch_size, self.layout.lengths
        pool_bytes = options.memory_bytes // BUFFERS_PER_MEMORY
        each = pool_batches(self.batches(Place(0)), size * self.view.table.row_bytes, pool_bytes)
        first_pool = place.batch // each
        assert by

        def deal(number: int, pool: BatchGroup) -> list[Result]:
            key = derive_key("buckets", self.seed, place.epoch if options.shuffle else 0, first_pool + number)
            turn = (first_pool + number) * each - place.batch
            batches = [
                b for at, b in enumerate(bucketed(pool, by, size, key), turn) if at >= 0 and at % workers == worker
            ]
            parts = ([rows for rows in batches if (len(rows) == size) == is_whole] for is_whole in (True, False))
            return [
                finish(BatchGroup(len(rows), {pick: column.take(rows) for pick, column in pool.columns.items()}))
                for rows in (np.concatenate(part) for part in parts if part)
            ]

        start = first_pool * each * size
        draws = self.sampler.draws(self.seed, place.epoch, 0, start)
        return self._stream.groups(draws, each * size, max(0, self._items(0) - start), item_bytes, deal, exact=True)
