"""From the batches of one chunk to each split's records and statistics. Any thread may do this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arrow.batch import Batch
from .._codec.columns import Column, concatenate_each
from .._codec.encoding import Encoder, RecordTooLarge
from .._codec.framing import Records
from .._codec.images import EXTENSIONS, looks_like_image
from .._errors import SourceError, option, quoted
from .._format.schema import Feature
from .._statistics.features import count_blocks, measure_features
from .columns import key_column, stored_columns
from .schema import ColumnPlan, Schema
from .splits import Splitter, WrongSplitName
from .totals import SplitTotals, Totals, stretches_of

# After these a split's neighbouring rows were no neighbours in the sources.
_SCATTERING = ("random", "stratified", "group")
IMAGE_BYTES, IMAGE_PATHS = "image files", "the paths of images"


@dataclass(frozen=True)
class Encoded:
    totals: Totals
    records: dict[str, Records]
    rejects: list[dict[str, Any]]


@dataclass(frozen=True)
class ChunkEncoder:
    schema: Schema
    splitter: Splitter
    #: Whether statistics are kept.
    measure: bool

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.schema.features)

    @cached_property
    def key_plan(self) -> ColumnPlan | None:
        """Of the column that decides a row's split. Storing a key as float32 must not merge groups."""
        if self.splitter.key is None:
            return None
        plan, history = self.schema.columns[self.splitter.key], self.splitter.history
        is_rounded = plan.target.is_float and plan.target.cast
        if self.splitter.method == "group" and is_rounded and (history.group_key or not history.is_grouped):
            return replace(plan, target=replace(plan.target, dtype="float64"))
        return plan

    def columns(self, batches: Sequence[Batch]) -> dict[str, Column]:
        """Each stored feature of batches that have no masked rows."""
        tables = [stored_columns(self.schema, batch) for batch in batches if batch.rows]
        return concatenate_each(tables) if tables else {}

    def __call__(self, number: int, given: Sequence[Batch], rows_before: dict[str, int]) -> Encoded:
        batches = [batch.without_masked_rows() for batch in given]
        rejects = [reject for batch in batches for reject in batch.rejects]
        totals, records = Totals(number + 1, rejected_rows=len(rejects)), {}
        for batch in batches:
            totals.remarks.update(batch.remarks)
        columns, total_rows = self.columns(batches), sum(batch.rows for batch in batches)
        totals.remarks.update(likely_images(self.schema.features, columns))
        splits, choices = self._assign(batches, total_rows, rows_before) if total_rows else ([], np.empty(0, np.int8))
        is_scattered = self.splitter.method in _SCATTERING
        totals.stretches = None if is_scattered else stretches_of(splits, choices, _rejected_positions(given))
        for position, split in enumerate(splits):
            rows = None if (chosen := choices == position).all() else np.flatnonzero(chosen)
            if not (count := total_rows if rows is None else len(rows)):
                continue
            own = columns if rows is None else {name: column.take(rows) for name, column in columns.items()}
            try:
                records[split] = self._encoder.encode(own, count)
            except RecordTooLarge as error:
                place = _locate(
                    batches, next(iter(self.schema.columns)), error.row if rows is None else rows[error.row]
                )
                raise SourceError(
                    f"{place}: the row takes {error.size_bytes:,} bytes, and a record's limit is 2 GiB.",
                    f"Cut it into several rows, or use a narrower {option('dtype')}.",
                ) from None
            totals.largest_record_bytes = max(totals.largest_record_bytes, int(records[split].sizes.max()))
            statistics = measure_features(self.schema.features, own, self.schema.labels, self.measure)
            for label in self.schema.labels if split == "train" else ():
                count_blocks(statistics[label], own[label], len(records[split].data))
            totals.splits[split] = SplitTotals(number, count, statistics)
        return Encoded(totals, records, rejects)

    def _assign(self, batches: Sequence[Batch], rows: int, rows_before: dict[str, int]) -> tuple[list[str], np.ndarray]:
        name, plan = self.splitter.key, self.key_plan
        key = key_column(name, plan, batches) if name and plan else None
        try:
            return self.splitter.assign(key, plan.target if plan else None, rows, rows_before)
        except WrongSplitName as error:
            assert name is not None and key is not None
            missing = key.valid is not None and not key.valid[error.row]
            raise SourceError(
                f"{_locate(batches, name, error.row)}, column {quoted(name)}: "
                f"{'a missing value' if missing else quoted(error.name)} cannot name a split.",
                "Give every row a name made of letters, digits, '_', '-' and '.'.",
            ) from None


def likely_images(features: Sequence[Feature], columns: dict[str, Column]) -> Iterator[tuple[str, str]]:
    """Remarks on features that are not decoded, by their first value. Beside an image, a file's name is its id."""
    has_images = any(feature.image for feature in features)
    for feature in (f for f in features if f.is_text and not f.shape and not f.image and columns):
        value = columns[feature.name].values[0].as_py()
        if feature.dtype == "binary" and looks_like_image(value):
            yield feature.name, IMAGE_BYTES
        elif not has_images and value[-5:].decode("latin-1").lower().endswith(EXTENSIONS):
            yield feature.name, IMAGE_PATHS


def _rejected_positions(batches: Sequence[Batch]) -> list[int]:
    """For each rejected row, how many rows that are kept come before it."""
    positions, before = [], 0
    for batch in batches:
        kept = batch.kept
        if kept is not None and batch.rejected is not None:
            positions += (before + np.cumsum(kept, dtype=np.int64)[batch.rejected]).tolist()
        before += batch.rows if kept is None else int(kept.sum())
    return positions


def _locate(batches: Sequence[Batch], column: str, row: int) -> str:
    for batch in batches:
        if row < batch.rows:
            break
        row -= batch.rows
    return batch.locate(column, row)
