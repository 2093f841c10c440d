"""From the batches of one chunk to each split's records and statistics. Any thread may do this.

A source's batches still hold the rows that were empty or could not be read. Those are *masked*, and are left out here.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._codec.encoding import Encoder, RecordTooLarge
from ..._codec.framing import Records
from ..._columns.batch import Batch, break_positions, locate_row
from ..._columns.column import Column, concatenate_each
from ..._columns.times import times_of
from ..._errors import SourceError
from ..._format.schema import Feature
from ..._wording import option, quoted
from ..column_plan import ColumnPlan, Schema
from ..neighbours import holes_of, stretches_of
from ..splitting.splitter import LEFT_OUT, Placement, Splitter, WrongSplitName, source_changed
from ..totals import SplitTotals, Totals
from .column_steps import key_column, stored_columns
from .media_hints import likely_media

# With these methods, rows that are neighbours in a split were not neighbours in the sources.
_SCATTERING_METHODS = ("random", "stratified", "group")


@dataclass(frozen=True)
class Encoded:
    """One chunk as each split's records, with all that the manifest needs to know of it."""

    totals: Totals
    records: dict[str, Records]
    #: The time of each record, if the dataset has a time column.
    times: dict[str, np.ndarray]
    #: The rows that could not be read, as they are written to the file of rejects.
    rejects: list[dict[str, Any]]


@dataclass(frozen=True)
class ChunkEncoder:
    """A function that casts, splits, encodes and measures the rows of a chunk."""

    schema: Schema
    splitter: Splitter
    #: Whether statistics are kept.
    measure: bool

    @cached_property
    def _record_encoder(self) -> Encoder:
        return Encoder(self.schema.features)

    @cached_property
    def key_plan(self) -> ColumnPlan | None:
        """The plan for reading the splitter's key column, if it has one."""
        rule = self.splitter.rule
        if rule is None or rule.key is None:
            return None
        plan = self.schema.columns[rule.key]
        is_rounded = plan.target.is_float and plan.target.cast  # A cast that was asked for may round the values.
        # A dataset from the first release has no `key_type`. It hashed the rounded values, so its appends must too.
        must_stay_rounded = self.splitter.history.is_grouped and rule.key_type is None
        if rule.method == "group" and is_rounded and not must_stay_rounded:
            # Storing a key as float32 must not merge groups.
            return replace(plan, target=replace(plan.target, dtype="float64"))
        return plan

    @property
    def key_type(self) -> Feature | None:
        """The type in which the splitter sees its key column, if it has one."""
        if self.key_plan is None:
            return None
        return replace(self.key_plan.target, name=self.splitter.key or "")

    def columns(self, batches: Sequence[Batch]) -> dict[str, Column]:
        """Return the values of each stored feature in batches that have no masked rows."""
        tables = [stored_columns(self.schema, batch) for batch in batches if batch.rows]
        return concatenate_each(tables) if tables else {}

    def split_columns(self, batches: Sequence[Batch]) -> dict[str, Column]:
        """Return the columns that the splitter looks at, from batches that have no masked rows."""
        plans = {name: self.schema.columns[name] for name in self.splitter.columns}
        if self.splitter.key and self.key_plan:
            plans[self.splitter.key] = self.key_plan
        return {name: key_column(name, plan, batches) for name, plan in plans.items()}

    def __call__(self, number: int, given: Sequence[Batch], placement: Placement) -> Encoded:
        """Encode the chunk that has this number, from its batches as the source gave them."""
        batches = [batch.without_masked_rows() for batch in given]
        rejects = [reject for batch in batches for reject in batch.rejects]
        totals = Totals(next_chunk=number + 1, rejected_rows=len(rejects))
        for batch in batches:
            totals.note_counts.update(batch.note_counts)
        columns = self.columns(batches)
        totals.note_counts.update(likely_media(self.schema.features, columns))

        splits, places = self._assign(batches, placement)
        self._record_neighbours(totals, given, splits, places)

        encoded = Encoded(totals, records={}, times={}, rejects=rejects)
        for place, split in enumerate(splits):
            rows = np.flatnonzero(places == place)
            if not len(rows):
                continue
            if len(rows) == len(places):
                columns_of_split = columns
            else:
                columns_of_split = {name: column.take(rows) for name, column in columns.items()}
            self._add_split(encoded, split, columns_of_split, rows, batches)
        return encoded

    def _assign(self, batches: Sequence[Batch], placement: Placement) -> tuple[list[str], np.ndarray]:
        """Return the names of splits, and each row's place: the position of its split among them, or LEFT_OUT."""
        rows = sum(batch.rows for batch in batches)
        if placement.places is not None:
            if len(placement.places) != rows:
                raise source_changed()
            return list(self.splitter.planned_splits), placement.places
        if not rows:
            return [], np.empty(0, np.int8)
        with explaining_split_names(self.splitter, batches):
            return self.splitter.assign(self.split_columns(batches), self.key_type, rows, placement.rows_before)

    def _record_neighbours(
        self, totals: Totals, source_batches: Sequence[Batch], splits: list[str], places: np.ndarray
    ) -> None:
        """Record which rows were neighbours in the sources, since the loader's `window=` may join only those."""
        splitter = self.splitter
        if splitter.method in _SCATTERING_METHODS:
            totals.stretches = None
            keeps_series_whole = splitter.method == "group" and splitter.key == self.schema.series
            if not keeps_series_whole:
                return
        else:
            totals.stretches = stretches_of(splits, places)
        positions = break_positions(source_batches)
        # A duplicate that is left out leaves a hole too, unless the rows have times to show that no step is missing.
        if splitter.planned_splits and not self.schema.time:
            positions = np.union1d(positions, np.flatnonzero(places == LEFT_OUT))
        totals.dropped = holes_of(splits, places, positions)

    def _add_split(
        self, encoded: Encoded, split: str, columns: dict[str, Column], rows: np.ndarray, batches: Sequence[Batch]
    ) -> None:
        """Encode and measure the `columns` of one split, which hold those `rows` of the batches."""
        schema = self.schema
        totals = encoded.totals
        try:
            records = self._record_encoder.encode(columns, len(rows))
        except RecordTooLarge as error:
            any_column = next(iter(schema.columns))
            where = locate_row(batches, any_column, int(rows[error.row]))
            raise SourceError(
                f"{where}: the row takes {error.size_bytes:,} bytes, and a record's limit is 2 GiB.",
                f"Cut it into several rows, or use a narrower {option('dtype')}.",
            ) from None
        encoded.records[split] = records
        if schema.time:
            encoded.times[split] = times_of(columns[schema.time])
        totals.largest_record_bytes = max(totals.largest_record_bytes, int(records.sizes.max()))
        totals.splits[split] = SplitTotals.of_rows(
            totals.last_chunk, schema, columns, len(records.data), measured=self.measure
        )


@contextmanager
def explaining_split_names(splitter: Splitter, batches: Sequence[Batch]) -> Iterator[None]:
    """Turn a value that cannot name a split into an error that says where it is."""
    try:
        yield
    except WrongSplitName as error:
        column = splitter.naming_column or ""
        value = "a missing value" if error.name is None else quoted(error.name)
        raise SourceError(
            f"{locate_row(batches, column, error.row)}, column {quoted(column)}: {value} cannot name a split.",
            "Give every row a name made of letters, digits, '_', '-' and '.'.",
        ) from None
