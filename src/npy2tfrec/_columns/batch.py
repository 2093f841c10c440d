"""Some rows on their way from a source to the writer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import SourceError, option, quoted
from .buffers import to_arrow
from .column import Column
from .evidence import InferredType, Types
from .from_arrow import Unstorable, to_column, with_lengths
from .nesting import field_leaves, prefixes

#: Counts of what a source met while it read, by file and kind. The source makes notes of them at the end.
Remarks = Counter[tuple[str, str]]
EMPTY_ROWS = ("", "empty rows")


@dataclass(frozen=True)
class Batch:
    """Arrow arrays of equal length, by name. A column that is absent counts as all null."""

    columns: dict[str, pa.Array]
    rows: int
    #: Says where a column's row is, as in "sales.csv, line 48".
    locate: Callable[[str, int], str]
    #: Masks of the rows that have no value, and of those that could not be read. Such rows hold nulls, and
    #: stay until all sources are joined, so that the rows after them keep their partners.
    empty: np.ndarray | None = None
    rejected: np.ndarray | None = None
    #: An entry of rejects.jsonl for each rejected row.
    rejects: list[dict[str, Any]] = field(default_factory=list)
    remarks: Remarks = field(default_factory=Counter)
    #: From `Part.infer`: the types of columns whose values were not needed to tell.
    types: Types = field(default_factory=dict)
    #: A mask of the rows that did not follow the row before them in an earlier conversion's sources.
    after_break: np.ndarray | None = None

    @classmethod
    def from_arrow(cls, data: pa.Table | pa.RecordBatch, locate: Callable[[str, int], str]) -> "Batch":
        columns: dict[str, pa.Array] = {}
        for own, array in zip(data.schema, data.columns, strict=True):
            if isinstance(array, pa.ChunkedArray):
                array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
            try:
                columns.update(field_leaves(own, array))
            except pa.ArrowInvalid as error:
                raise _unstorable(locate, own.name, error) from None
        return cls(columns, data.num_rows, locate)

    def column(self, name: str) -> tuple[InferredType, Column]:
        try:
            return to_column(name, self.columns[name] if name in self.columns else self._absent(name))
        except Unstorable as refusal:
            raise _unstorable(self.locate, name, refusal) from None

    def _absent(self, name: str) -> pa.Array:
        """All null, unless its parent is here as lists that are empty, and so could not show their fields."""
        for parent in (self.columns[prefix] for prefix in prefixes(name) if prefix in self.columns):
            if pa.types.is_list(parent.type) and pa.types.is_null(parent.type.value_type):
                return parent
        return pa.nulls(self.rows)

    def infer(self, name: str) -> InferredType:
        return self.types[name] if name in self.types else with_lengths(*self.column(name))

    @property
    def kept(self) -> np.ndarray | None:
        """Which rows are neither empty nor rejected; None if no row is."""
        masks = [mask for mask in (self.empty, self.rejected) if mask is not None]
        return ~np.any(masks, axis=0) if masks else None

    def without_masked_rows(self) -> "Batch":
        if (kept := self.kept) is None:
            return self
        rows, mask = np.flatnonzero(kept), to_arrow(kept)
        return replace(
            self,
            columns={name: array.filter(mask) for name, array in self.columns.items()},
            rows=len(rows),
            locate=lambda name, row: self.locate(name, int(rows[row])),
            empty=None,
            rejected=None,
            after_break=None,
            remarks=self.remarks + Counter({EMPTY_ROWS: 0 if self.empty is None else int(self.empty.sum())}),
        )


def break_positions(batches: Sequence[Batch]) -> np.ndarray:
    """Return the places, among the rows that are kept, where masked rows lay or a source knows of a break."""
    positions = [np.empty(0, np.int64)]
    rows_before = 0
    for batch in batches:
        kept = batch.kept
        if kept is None and batch.after_break is None:
            rows_before += batch.rows
            continue
        if kept is None:
            kept = np.ones(batch.rows, bool)
        is_break = ~kept if batch.after_break is None else ~kept | batch.after_break
        kept_before = np.cumsum(kept, dtype=np.int64) - kept
        positions.append(rows_before + kept_before[is_break])
        rows_before += int(kept.sum())
    if len(positions) == 1:
        return positions[0]
    return np.unique(np.concatenate(positions))


def locate_row(batches: Sequence[Batch], column: str, row: int) -> str:
    """Say where a row of some consecutive batches is."""
    for batch in batches:
        if row < batch.rows:
            break
        row -= batch.rows
    return batch.locate(column, row)


def _unstorable(locate: Callable[[str, int], str], name: str, why: Exception) -> SourceError:
    return SourceError(
        f"{locate(name, 0)} or later, column {quoted(name)}: {why}.", f"Leave it out with {option('drop', name)}."
    )
