"""`Loader`: the batches of a store, from any position in any epoch. `load` and `batches` are thin layers over it.

An *item* is a row, or a sliding window of rows. A *pass* is one iteration, from some batch to the end of its epoch.
`Schedule` explains *pools* and *places*.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._columns.items import BatchGroup, ColumnSelection
from .._errors import UsageError
from .._integers import arange
from .._options.keywords import Data
from .._options.load import ReadOptions
from .._permutation import derive_key
from .._preprocess.transforms.transform import Context
from .._preprocess.value_checks import ValueChecks
from .._sampling.balance import balanced_order, label_to_balance
from .._sampling.buckets import Buckets
from .._sampling.draws import DRAWS_PER_MEMORY
from .._sampling.items import Items
from .._sampling.mixed_order import mixed_order
from .._sampling.rare_classes import blocks_to_shuffle
from .._sampling.sampler import Sampler
from .._sampling.schedule import Schedule
from .._sampling.shares import Shares
from .._sampling.windows.find import Windows, find_windows
from .._serving.preprocessor import Preprocessor, open_with_options, pipeline_of
from .._store.row_store import RowStore
from .held_out import check_held_out_rows
from .stream import GroupStream

Result = TypeVar("Result")


class Position(NamedTuple):
    """A batch of a rank. Together with the options, it fixes all that is read from there to the end of the epoch."""

    #: None if the rows are not shuffled.
    seed: int | None
    epoch: int
    #: How many of the rank's batches lie before it.
    batch: int = 0
    #: How many items all ranks had taken when a state was resumed with another `batch_size` or `world_size`. `batch`
    #: counts from there. Only shuffle="rows" allows such a change, so this is otherwise 0.
    offset: int = 0

    def after(self, batches: int) -> "Position":
        return self._replace(batch=self.batch + batches)


def open_loader(data: Data, split: str | None, keywords: Mapping[str, Any]) -> "Loader":
    """Return the loader for the arguments of `load` or `batches`."""
    store, options = open_with_options(data, split, keywords)
    return Loader(store, options)


class Loader:
    """Puts a store, a sampler and a pipeline together. It holds no position: a `Cursor` does that."""

    def __init__(self, store: RowStore, options: ReadOptions) -> None:
        self.store = store
        self.options = options
        check_held_out_rows(store, options)
        self.pipeline = pipeline_of(store, options)
        selections = self.pipeline.selections

        #: Where an item's class is, if classes are balanced.
        self.balanced_label: ColumnSelection | None = None
        if options.balance:
            roles = self.pipeline.roles
            labels = [label.name for label in roles.labels] or store.profile.labels
            self.balanced_label = label_to_balance(labels, roles.label_offsets)
        self._buckets: Buckets | None = None
        if options.bucket_by is not None:
            feature = store.profile.feature(options.bucket_by)
            pool_bytes = options.memory_bytes // DRAWS_PER_MEMORY
            self._buckets = Buckets(feature, options.batch_size, store.blocks.row_bytes, pool_bytes)
            selections.append(self._buckets.selection)
        value_warnings = ValueChecks(self.pipeline, store.name, store.splits).run()

        ordered_store, items, window_warnings = self._find_items()
        self._stream = GroupStream(ordered_store, items, selections, self.pipeline.item_bytes, options.memory_bytes)
        order = mixed_order(ordered_store, items)
        if self.balanced_label:
            if order:
                raise UsageError("balance cannot be used with a mix, whose shares decide which rows are drawn.")
            order = balanced_order(ordered_store, items, self.balanced_label, options.balance)
        blocks = ordered_store.blocks if order else blocks_to_shuffle(ordered_store, options)
        #: Whether blocks were cut into pieces to spread a rare class.
        self.spreads_rare_classes = blocks is not ordered_store.blocks
        self.sampler = Sampler(blocks, items, options, order, self._stream.rows_per_item)

        self._check_batches()
        for warning in window_warnings + value_warnings:
            warning.warn(stacklevel=4)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments, so that another process sets the loader up for itself."""
        return Loader, (self.store, self.options)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """What makes this loader's inputs and labels, in the form that users can keep."""
        return self.options.preprocessor or Preprocessor._of(self.pipeline)

    def _find_items(self) -> Windows:
        """Return the items of an epoch: sliding windows, or else just the rows."""
        if not self.options.window:
            return Windows(self.store, Items(self.store.rows), [])
        roles = self.pipeline.roles
        span = roles.span
        if self.balanced_label:
            span = max(span, int(np.max(roles.label_offsets)) + 1)
        return find_windows(self.store, span, self.pipeline.unfilled_labels(), self.options)

    def _check_batches(self) -> None:
        shares = self.shares(offset=0)
        shares.check_has_a_batch()
        shares.check_steps_are_equal()
        start_batch = self.options.start_batch
        if start_batch > self.batches_per_epoch:
            raise UsageError(f"start_batch is {start_batch:,}, but an epoch has {self.batches_per_epoch:,} batches.")

    def shares(self, offset: int) -> Shares:
        """Return the ranks' shares of an epoch whose first `offset` items were taken before."""
        return Shares(self.sampler.length - offset, self.options)

    @property
    def batches_per_epoch(self) -> int:
        """How many batches the rank has in a whole epoch."""
        return self.batches_from(Position(seed=None, epoch=0))

    @property
    def batches_per_pass(self) -> int:
        """How many batches a pass has, unless it goes on from a loaded state."""
        return self.batches_per_epoch - self.options.start_batch

    def batches_from(self, start: Position) -> int:
        """Return how many batches the rank has from `start` to the end of the epoch."""
        share = len(self.sampler.positions(start.offset))
        return max(0, self.shares(start.offset).batches(share) - start.batch)

    def arrays(self, start: Position, every: int = 1) -> Generator[Any, None, None]:
        """Yield the batch at `start` and every n-th after it, as NumPy arrays."""
        as_batches = partial(self.pipeline.arrays, batch_size=self.options.batch_size)
        with closing(self.read(start, as_batches, every)) as groups:
            for batches in groups:
                yield from batches

    def read(
        self, start: Position, finish: Callable[[BatchGroup], Result], every: int = 1
    ) -> Generator[Result, None, None]:
        """Read the batch at `start` and every n-th after it, and yield what `finish` makes of each group of them.

        The groups are transformed already, and `finish` runs in the background.
        """
        if not self.batches_from(start):
            return
        schedule = self._schedule(start, every)

        def finish_pools(places: range, pools: BatchGroup) -> list[Result]:
            groups = self._batches_in(pools, places, schedule, start)
            return [finish(self._transform(group, drawn_at, schedule, start)) for group, drawn_at in groups]

        draws = self.sampler.draws(start.seed, start.epoch, start.offset, schedule.first_item)
        with closing(self._stream.groups(schedule.draws_to_read(draws), schedule, finish_pools)) as results:
            for finished in results:
                yield from finished

    def _schedule(self, start: Position, every: int) -> Schedule:
        shares = self.shares(start.offset)
        share = len(self.sampler.positions(start.offset))
        items = shares.kept(share)
        return Schedule(
            items=items,
            batch_size=self.options.batch_size,
            batches_per_pool=self._buckets.batches_per_pool(items) if self._buckets else 1,
            is_dealt_again=self._buckets is not None,
            divides_last_batch=shares.is_divided(share),
            first_batch=start.batch,
            every=every,
        )

    def _batches_in(
        self, pools: BatchGroup, places: range, schedule: Schedule, start: Position
    ) -> list[tuple[BatchGroup, range | np.ndarray]]:
        """Return the groups of batches that the pass gives out of some pools, each with the places of its items."""
        if schedule.gives_as_read(places):
            return [(pools, places)]
        order = arange(pools.items)
        if self._buckets:
            epoch = start.epoch if self.options.shuffle else 0
            pool_number = int(schedule.pool_at(places.start))
            order = self._buckets.order(pools, derive_key("buckets", start.seed, epoch, pool_number))
        groups = [order[slots] for slots in schedule.groups_among(places)]
        return [(pools.take(items), places.start + items) for items in groups]

    def _transform(
        self, group: BatchGroup, places: range | np.ndarray, schedule: Schedule, start: Position
    ) -> BatchGroup:
        if not self.pipeline.chain:  # Tiny rows are read faster than their positions could be worked out.
            return group
        if isinstance(places, range):
            places = arange(places.start, places.stop)
        share = self.sampler.positions(start.offset)
        positions = share.start + schedule.numbers_at(places) * share.step
        seed = self.options.seed if start.seed is None else start.seed
        context = Context(seed or 0, start.epoch, positions, partial(self._name_row, start))
        return self.pipeline.transform(group, context)

    def _name_row(self, start: Position, position: int) -> str:
        """Return what a message calls the row that an epoch has at a position, or the first row of the window there."""
        number = self.sampler.positions(start.offset).index(position)
        ascending, order = next(self.sampler.draws(start.seed, start.epoch, start.offset, number)).items()
        [row] = self.sampler.items.first_rows(ascending[order[:1]])
        return f"row {row:,} of {self.store.name}"
