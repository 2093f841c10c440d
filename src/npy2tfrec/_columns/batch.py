"""Some rows on their way from a source to the writer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import SourceError
from .._wording import option, quoted
from .buffers import to_arrow
from .column import Column
from .evidence import InferredType, Types
from .from_arrow import Unstorable, to_column, with_lengths
from .nesting import field_leaves, prefixes

#: Counts of the oddities that a source met, by file and kind. At the end they become notes for the user.
NoteCounts = Counter[tuple[str, str]]
#: The key under which rows without any value are counted. They belong to no one file.
EMPTY_ROWS = ("", "empty rows")
#: The same for the rows that `where=` leaves out.
UNMATCHED_ROWS = ("", "unmatched rows")

#: Takes a column's name and a row of a batch, and returns where that is, as in "sales.csv, line 48".
Locator = Callable[[str, int], str]


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows, as Arrow arrays of equal length. A column that is absent counts as all null.

    A row that is empty or rejected is *masked*: it holds nulls, and is marked in `empty` or `rejected`. It stays until
    all sources are joined side by side, so that the rows after it still line up with those of the other sources.
    """

    columns: dict[str, pa.Array]
    rows: int
    locate: Locator
    #: A mask of the rows that have no value.
    empty: np.ndarray | None = None
    #: A mask of the rows that could not be read.
    rejected: np.ndarray | None = None
    #: A mask of the other rows that `where=` leaves out. They are masked too, once all sources are joined.
    unmatched: np.ndarray | None = None
    #: An entry of rejects.jsonl for each rejected row.
    rejects: list[dict[str, Any]] = field(default_factory=list)
    note_counts: NoteCounts = field(default_factory=Counter)
    #: In a read with `types_only`, the types that the source found without building the columns' values.
    types: Types = field(default_factory=dict)
    #: A mask of the rows that follow a *break*. There, other rows lay between a row and the one before it, as in the
    #: files that a dataset was converted from.
    after_break: np.ndarray | None = None

    @classmethod
    def from_arrow(cls, data: pa.Table | pa.RecordBatch, locate: Locator) -> "Batch":
        """Return Arrow's rows as a batch, with a column for each leaf of its nested types."""
        columns: dict[str, pa.Array] = {}
        for arrow_field, array in zip(data.schema, data.columns, strict=True):
            if isinstance(array, pa.ChunkedArray):
                array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
            try:
                columns.update(field_leaves(arrow_field, array))
            except pa.ArrowInvalid as error:
                raise _unstorable_error(locate, arrow_field.name, error) from None
        return cls(columns, data.num_rows, locate)

    def column(self, name: str) -> tuple[InferredType, Column]:
        """Return a column's type and its values, as the writer takes them."""
        array = self.columns[name] if name in self.columns else self._absent_column(name)
        try:
            return to_column(name, array)
        except Unstorable as refusal:
            raise _unstorable_error(self.locate, name, refusal) from None

    def _absent_column(self, name: str) -> pa.Array:
        """Return the values of a column that the batch lacks.

        They are null, with one exception. If every list in a column "boxes" is empty, Arrow cannot know that the items
        have a field "x". The column "boxes.x" then gets those empty lists.
        """
        parents = (self.columns[prefix] for prefix in prefixes(name) if prefix in self.columns)
        for parent in parents:
            if pa.types.is_list(parent.type) and pa.types.is_null(parent.type.value_type):
                return parent
        return pa.nulls(self.rows)

    def infer(self, name: str) -> InferredType:
        """Return what these rows show of a column's type."""
        if name in self.types:
            return self.types[name]
        inferred, column = self.column(name)
        return with_lengths(inferred, column)

    @property
    def kept(self) -> np.ndarray | None:
        """A mask of the rows that are not masked, or None if the batch has no masks."""
        masks = [mask for mask in (self.empty, self.rejected, self.unmatched) if mask is not None]
        if not masks:
            return None
        return ~np.any(masks, axis=0)

    def without_masked_rows(self) -> "Batch":
        """Return the rows that are kept. The others are counted, and messages still name the original places."""
        kept = self.kept
        if kept is None:
            return self
        kept_rows = np.flatnonzero(kept)
        arrow_mask = to_arrow(kept)
        masks = {EMPTY_ROWS: self.empty, UNMATCHED_ROWS: self.unmatched}
        left_out = Counter({key: int(mask.sum()) for key, mask in masks.items() if mask is not None})
        return replace(
            self,
            columns={name: array.filter(arrow_mask) for name, array in self.columns.items()},
            rows=len(kept_rows),
            locate=lambda name, row: self.locate(name, int(kept_rows[row])),
            empty=None,
            rejected=None,
            unmatched=None,
            after_break=None,
            note_counts=self.note_counts + left_out,
        )


def break_positions(batches: Sequence[Batch]) -> np.ndarray:
    """Return where the kept rows were not neighbours in the source, because of masked rows or `after_break`.

    The positions ascend, and count only the kept rows of all the batches. Position n lies just before kept row n.
    """
    positions = []
    kept_in_earlier_batches = 0
    for batch in batches:
        kept = batch.kept
        if kept is None and batch.after_break is None:
            kept_in_earlier_batches += batch.rows
            continue
        if kept is None:
            kept = np.ones(batch.rows, bool)
        is_break = ~kept
        if batch.unmatched is not None:  # The filter says in `after_break` whether its rows leave holes.
            is_break &= ~batch.unmatched
        if batch.after_break is not None:
            is_break = is_break | batch.after_break
        kept_before_each_row = np.cumsum(kept, dtype=np.int64) - kept
        positions.append(kept_in_earlier_batches + kept_before_each_row[is_break])
        kept_in_earlier_batches += int(kept.sum())
    if not positions:
        return np.empty(0, np.int64)
    return np.unique(np.concatenate(positions))


def locate_row(batches: Sequence[Batch], column: str, row: int) -> str:
    """Return what a message calls a row of some consecutive batches."""
    for batch in batches:
        if row < batch.rows:
            break
        row -= batch.rows
    return batch.locate(column, row)


def _unstorable_error(locate: Locator, name: str, cause: Exception) -> SourceError:
    return SourceError(
        f"{locate(name, 0)} or later, column {quoted(name)}: {cause}.", f"Leave it out with {option('drop', name)}."
    )
