"""Reading the keys of a dataset's existing rows, and of the sources' rows.

A row's *keys* are the few numbers by which planning chooses its split, such as fingerprints and times. See `RowKeys`.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..._columns.batch import Batch, break_positions, locate_row
from ..._columns.column import Column
from ..._columns.times import are_known
from ..._errors import SourceError
from ..._format.manifest import Manifest
from ..._sources.scan import WantedColumns
from ..._store.scan import scan
from ..._store.shards.store import ShardStore
from ..._wording import option, quoted
from ..._writer.encoding.column_steps import key_column
from ..._writer.encoding.encoder import ChunkEncoder, explaining_split_names
from ..._writer.splitting.classes import classes_of
from ..runners.chunks import Chunk
from .needs import Needs
from .row_keys import CLASS, HASHED_PLACE, PieceKeys, columns_needed, keys_of_columns, time_key


def existing_keys(dataset: Manifest, needs: Needs, series: str | None) -> Iterator[tuple[float, PieceKeys]]:
    """Yield the keys of a dataset's rows piece by piece, each after the share of all rows that the piece holds."""
    all_rows = sum(split.rows for split in dataset.splits.values())
    for split in dataset.splits:
        with closing(scan(ShardStore(dataset, split), columns_needed(needs, series))) as pieces:
            for columns in pieces:
                rows = len(next(iter(columns.values())))
                all_in_this_split = ([split], np.zeros(rows, np.int8))
                yield rows / all_rows, keys_of_columns(all_in_this_split, columns, needs, series)


@dataclass(frozen=True)
class KeyReader:
    """A function that reads the keys of a chunk's rows, on any thread or worker."""

    encoder: ChunkEncoder
    needs: Needs
    #: How to read each column.
    columns: WantedColumns
    #: Whether to apply `resize=` first, so that new media files can be compared with the resized ones that are stored.
    resizes_media: bool

    def __call__(self, chunk: Chunk) -> tuple[PieceKeys | None, np.ndarray]:
        """Return the keys, if the chunk has rows, and the positions among them where rows were dropped."""
        source_batches = chunk.read(self._wanted_columns())
        batches = [batch.without_masked_rows() for batch in source_batches]
        batches = [batch for batch in batches if batch.rows]
        keys = self._keys(batches) if batches else None
        return keys, break_positions(source_batches)

    @property
    def _reads_whole_rows(self) -> bool:
        """Whether rows are compared by their stored features, for which all columns are read and converted."""
        return bool(self.needs.identity or self.needs.whole_row)

    def _wanted_columns(self) -> WantedColumns:
        """Return what to ask the sources for."""
        if self._reads_whole_rows:
            names = set(self.columns)
        else:
            names = columns_needed(self.needs, self.encoder.schema.series).union(self.encoder.splitter.columns)
        as_is = not self.resizes_media and not self.needs.compares_tiles
        return {name: read_as._replace(as_is=as_is) for name, read_as in self.columns.items() if name in names}

    def _key_columns(self, batches: Sequence[Batch]) -> dict[str, Column]:
        """Return the columns that keys are made of, in the types that they are stored in."""
        schema = self.encoder.schema
        columns = self.encoder.columns(batches) if self._reads_whole_rows else {}
        for name in columns_needed(self.needs, schema.series) - columns.keys():
            columns[name] = key_column(name, schema.columns[name], batches)
        return columns

    def _keys(self, batches: Sequence[Batch]) -> PieceKeys:
        """Return the keys that the plan needs, and those by which the splitter draws."""
        schema = self.encoder.schema
        splitter = self.encoder.splitter
        rows = sum(batch.rows for batch in batches)
        split_columns = self.encoder.split_columns(batches)
        with explaining_split_names(splitter, batches):
            places = splitter.named_places(split_columns, rows)
        keys = keys_of_columns(places, self._key_columns(batches), self.needs, schema.series)
        split_key = split_columns[splitter.key] if splitter.key else None
        if splitter.needs_counts:
            keys.named[CLASS] = classes_of(split_key, rows)
        elif split_key is not None and self.encoder.key_type:
            keys.numbers[HASHED_PLACE] = splitter.draw_groups(split_key, self.encoder.key_type)
        if schema.time:
            _check_times_are_known(keys.numbers[time_key(schema.time)], schema.time, batches)
        return keys


def _check_times_are_known(times: np.ndarray, name: str, batches: Sequence[Batch]) -> None:
    is_known = are_known(times)
    if not is_known.all():
        row_name = locate_row(batches, name, int(is_known.argmin()))
        raise SourceError(
            f"{row_name}: {quoted(name)} is missing, so {option('time')} cannot put the row in order.",
            "Give the row a time, or remove it.",
        )
