"""How the ranks' shares of an epoch are cut into batches, so that every rank takes the same number of steps."""

from dataclasses import dataclass

from .._errors import UsageError
from .._integers import ceil_div
from .._options.allow import Check
from .._options.load import ReadOptions
from .._wording import counted


@dataclass(frozen=True)
class Shares:
    """The shares of some items. They differ by at most one item, which can still mean one batch more.

    A rank that would have one batch fewer then divides its last batch, and keeps the last item for a step of its own.
    The other ranks have a single item for that step too. With 9 items, 2 ranks and batches of 2, the rank with 5 items
    has batches of 2, 2 and 1, and the rank with 4 has batches of 2, 1 and 1.
    """

    items: int
    options: ReadOptions

    @property
    def _smallest(self) -> int:
        return self.items // self.options.world_size

    @property
    def _would_be_uneven(self) -> bool:
        """Whether the larger shares need a batch more, since the smaller ones fill their last batch exactly."""
        options = self.options
        shares_differ = self.items % options.world_size > 0
        return shares_differ and self._smallest % options.batch_size == 0 and not options.drop_remainder

    @property
    def has_divided_batches(self) -> bool:
        return self._would_be_uneven and self._smallest > 0 and self.options.batch_size > 1

    def is_divided(self, share: int) -> bool:
        """Whether the rank that has `share` items divides its last batch."""
        return self.has_divided_batches and share == self._smallest

    def kept(self, share: int) -> int:
        """Return how many of its `share` items a rank gives."""
        if self.options.drop_remainder:
            return self._smallest - self._smallest % self.options.batch_size
        return share

    def batches(self, share: int) -> int:
        """Return how many batches the rank has that has `share` items."""
        batches = ceil_div(self.kept(share), self.options.batch_size)
        return batches + 1 if self.is_divided(share) else batches

    def items_taken(self, steps: int) -> int:
        """Return how many items all the ranks together have had after so many steps."""
        options = self.options
        # Just before the last step, every rank has one item left.
        if self.has_divided_batches and steps == self._smallest // options.batch_size:
            return self.items - options.world_size
        return min(self.items, steps * options.batch_size * options.world_size)

    def check_has_a_batch(self) -> None:
        """Refuse shares that are smaller than one batch, if short batches are dropped."""
        size = self.options.batch_size
        if self.options.drop_remainder and self._smallest < size:
            raise UsageError(
                f"drop_remainder=True leaves no batch: a worker has {self._smallest:,} of the {size:,} rows that one "
                "takes.",
                "Use a smaller batch_size.",
            )

    def check_steps_are_equal(self) -> None:
        """Refuse the shares in which a rank is a batch short, and has no batch that it could divide."""
        options = self.options
        if self._would_be_uneven and not self.has_divided_batches and Check.UNEVEN_RANKS not in options.allow:
            raise UsageError(
                f"{options.world_size} ranks cannot share {counted(self.items, 'row')} in equally many batches of up "
                f"to {options.batch_size:,}, and one batch more would hang collective training.",
                f"Pass drop_remainder=True, which leaves out {counted(self.items % options.world_size, 'row')}. "
                f"If the ranks do not wait for each other, pass {Check.UNEVEN_RANKS.override}.",
            )
