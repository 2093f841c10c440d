"""What `load` and `batches` share: the checked options, and the batches from any position. It holds no position."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from .._errors import UsageError
from .._format.validation import read_manifest
from .._notes import Note
from .._options.load import ReadOptions
from .._permutation import derive_key
from .._preprocess.preprocessor import lay_out
from .._preprocess.tensors import as_array, leaves, rebuild
from .._sampling.balance import find_classes
from .._sampling.block_order import BUFFERS_PER_MEMORY, Windows
from .._sampling.buckets import as_groups, bucketed, pool_batches
from .._sampling.rare_classes import table_to_shuffle
from .._sampling.sampler import Sampler, in_turns, items_in_turns
from .._sampling.shares import Shares
from .._sampling.windows import find_windows
from .._store.shards.store import View
from .held_out import check_held_out_rows
from .stream import BatchGroup, ColumnStream

Result = TypeVar("Result")


class Position(NamedTuple):
    """A batch of a rank. Together with the options, it fixes all that is read from there to the end of the epoch."""

    #: None if the rows are not shuffled.
    seed: int | None
    epoch: int
    #: How many of the rank's batches lie before it.
    batch: int = 0
    #: With shuffle="rows": how many items all ranks had taken before their batches began to count.
    offset: int = 0

    def after(self, batches: int) -> "Position":
        return self._replace(batch=self.batch + batches)


class Epochs:
    """Reads the epochs of a split."""

    def __init__(self, path: Any, split: str | None, options: ReadOptions) -> None:
        self._manifest = read_manifest(path)
        self._split = split
        self.options = options
        view = View(self._manifest, split, options.fold, options.cache)
        check_held_out_rows(view, options)
        self.layout = layout = lay_out(view, options)
        self.nest = layout.nest
        self.tensors = leaves(layout.nest)
        self._item_bytes = sum(tensor.item_bytes for tensor in self.tensors)

        windows = Windows(view.rows)
        notes: list[Note] = []
        if options.window:
            view, windows, notes = find_windows(view, layout, options)
        self.view = view
        self._stream = ColumnStream(view, layout.picks, windows, options.memory_bytes)
        classes = None
        if layout.classes:
            label = self._manifest.feature(layout.classes.name)
            classes = find_classes(view, windows, label, layout.classes.spans[0][0], options.balance)
        self.sampler = Sampler(table_to_shuffle(view, options), windows, options, classes, self._stream.rows_per_item)

        self._check_batches()
        for warning in notes + layout.warnings:
            warning.warn(stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the dataset again."""
        return Epochs, (self._manifest, self._split, self.options)

    def _check_batches(self) -> None:
        self.shares(0).check_has_a_batch()
        self.shares(0).check_steps_are_equal()
        start_batch = self.options.start_batch
        if start_batch > self.whole_batches:
            raise UsageError(f"start_batch is {start_batch:,}, but an epoch has {self.whole_batches:,} batches.")

    def shares(self, offset: int) -> Shares:
        """Return the ranks' shares of an epoch whose first `offset` items were taken before."""
        return Shares(self.sampler.windows.items - offset, self.options)

    def _own_share(self, offset: int) -> int:
        return len(self.sampler.positions(self.options.rank, offset))

    @property
    def whole_batches(self) -> int:
        """How many batches the rank has in a whole epoch."""
        return self.shares(0).batches(self._own_share(0))

    @property
    def batches_per_pass(self) -> int:
        """How many batches a pass has, unless it goes on from a loaded state."""
        return self.whole_batches - self.options.start_batch

    def batches(self, start: Position) -> int:
        """Return how many batches the rank has from `start` to the end of the epoch."""
        return max(0, self.shares(start.offset).batches(self._own_share(start.offset)) - start.batch)

    def arrays(self, start: Position, every: int = 1) -> Generator[Any, None, None]:
        """Yield the batch at `start` and every n-th after it, as NumPy arrays."""
        with closing(self.read(start, self._as_arrays, every)) as results:
            for groups in results:
                for group in groups:
                    yield from group

    def _as_arrays(self, group: BatchGroup) -> list[Any]:
        arrays = [map(as_array, tensor.split(group, self.options.batch_size)) for tensor in self.tensors]
        return [rebuild(self.nest, iter(batch)) for batch in zip(*arrays, strict=True)]

    def read(
        self, start: Position, finish: Callable[[BatchGroup], Result], every: int = 1
    ) -> Generator[list[Result], None, None]:
        """Read the batch at `start` and every n-th after it. `finish` runs on each group, in the background."""
        batches = self.batches(start)
        if not batches:
            return
        shares = self.shares(start.offset)
        share = self._own_share(start.offset)
        items = shares.kept(share)
        is_divided = shares.is_divided(share)
        if self.layout.lengths:
            yield from self._read_buckets(start, items, is_divided, finish, every)
            return
        first_item = start.batch * self.options.batch_size
        yield from self._read_items(start, range(first_item, items - is_divided), finish, every)
        if is_divided and (batches - 1) % every == 0:
            yield from self._read_items(start, range(items - 1, items), finish, 1)

    def _read_items(
        self, start: Position, items: range, finish: Callable[[BatchGroup], Result], every: int
    ) -> Generator[list[Result], None, None]:
        size = self.options.batch_size
        draws = self.sampler.draws(start.seed, start.epoch, start.offset, items.start)
        if every > 1:
            draws = in_turns(draws, size, every)
        count = items_in_turns(len(items), size, every)
        return self._stream.groups(draws, size, count, self._item_bytes, lambda _, group: [finish(group)])

    def _read_buckets(
        self, start: Position, items: int, is_divided: bool, finish: Callable[[BatchGroup], Result], every: int
    ) -> Generator[list[Result], None, None]:
        size = self.options.batch_size
        by = self.layout.lengths
        assert by
        undivided_batches = -(-items // size)
        pool_bytes = self.options.memory_bytes // BUFFERS_PER_MEMORY
        per_pool = pool_batches(undivided_batches, size * self.view.table.row_bytes, pool_bytes)
        last_pool = (undivided_batches - 1) // per_pool
        first_pool = min(start.batch // per_pool, last_pool)
        epoch = start.epoch if self.options.shuffle else 0

        def deal(pools_read: int, pool: BatchGroup) -> list[Result]:
            number = first_pool + pools_read
            batches = bucketed(pool, by, size, derive_key("buckets", start.seed, epoch, number))
            if is_divided and number == last_pool:
                batches[-1:] = [batches[-1][:-1], batches[-1][-1:]]
            turns = enumerate(batches, number * per_pool - start.batch)
            wanted = [rows for turn, rows in turns if turn >= 0 and turn % every == 0]
            return list(map(finish, as_groups(pool, wanted, size)))

        first_item = first_pool * per_pool * size
        draws = self.sampler.draws(start.seed, start.epoch, 0, first_item)
        return self._stream.groups(draws, per_pool * size, items - first_item, self._item_bytes, deal, exact=True)
