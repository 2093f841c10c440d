"""Reading the keys of a dataset's existing rows, and of the sources' rows."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..._columns.batch import Batch, break_positions, locate_row
from ..._columns.column import Column
from ..._columns.times import are_known
from ..._errors import SourceError, option, quoted
from ..._format.manifest import Manifest
from ..._sources.scan import WantedColumns
from ..._store.scan import scan
from ..._store.shards.store import ShardStore
from ..._writer.encoding.column_steps import key_column
from ..._writer.encoding.encoder import ChunkEncoder, explaining_split_names
from ..._writer.splitting.classes import classes_of
from ..runners.chunks import Chunk
from .needs import Needs
from .row_keys import CLASS, HASHED_PLACE, PieceKeys, columns_needed, keys_of_columns, time_key


def existing_keys(dataset: Manifest, needs: Needs, series: str | None) -> Iterator[tuple[float, PieceKeys]]:
    """Yield the keys of a dataset's rows, each piece with its share of the dataset."""
    all_rows = sum(split.rows for split in dataset.splits.values())
    for split in dataset.splits:
        with closing(scan(ShardStore(dataset, split), columns_needed(needs, series))) as pieces:
            for columns in pieces:
                rows = len(next(iter(columns.values())))
                yield rows / all_rows, keys_of_columns(([split], np.zeros(rows, np.int8)), columns, needs, series)


@dataclass(frozen=True)
class KeyReader:
    """Reads the keys of a chunk's rows, on any thread or worker."""

    encoder: ChunkEncoder
    needs: Needs
    #: How to read each column.
    columns: WantedColumns
    #: Whether images must be shrunk first, to be compared with stored ones.
    shrinks_images: bool

    def __call__(self, chunk: Chunk) -> tuple[PieceKeys | None, np.ndarray]:
        """Return the keys, if the chunk has rows, and the places among them where rows were dropped."""
        given = chunk.read(self._wanted())
        batches = [batch.without_masked_rows() for batch in given]
        batches = [batch for batch in batches if batch.rows]
        return self._keys(batches) if batches else None, break_positions(given)

    @property
    def _reads_whole_rows(self) -> bool:
        return bool(self.needs.identity or self.needs.whole_row)

    def _wanted(self) -> WantedColumns:
        names = set(self.columns)
        if not self._reads_whole_rows:
            names = columns_needed(self.needs, self.encoder.schema.series).union(self.encoder.splitter.columns)
        as_is = not self.shrinks_images
        return {name: hints._replace(as_is=as_is) for name, hints in self.columns.items() if name in names}

    def _columns(self, batches: Sequence[Batch]) -> dict[str, Column]:
        schema = self.encoder.schema
        columns = self.encoder.columns(batches) if self._reads_whole_rows else {}
        for name in columns_needed(self.needs, schema.series) - columns.keys():
            columns[name] = key_column(name, schema.columns[name], batches)
        return columns

    def _keys(self, batches: Sequence[Batch]) -> PieceKeys:
        schema, splitter = self.encoder.schema, self.encoder.splitter
        rows = sum(batch.rows for batch in batches)
        split_columns = self.encoder.split_columns(batches)
        with explaining_split_names(splitter, batches):
            places = splitter.named_places(split_columns, rows)
        keys = keys_of_columns(places, self._columns(batches), self.needs, schema.series)
        key = split_columns[splitter.key] if splitter.key else None
        if splitter.needs_counts:
            keys.named[CLASS] = classes_of(key, rows)
        elif key is not None and self.encoder.key_type:
            keys.numbers[HASHED_PLACE] = splitter.draw_groups(key, self.encoder.key_type)
        if schema.time:
            _check_times_are_known(keys.numbers[time_key(schema.time)], schema.time, batches)
        return keys


def _check_times_are_known(times: np.ndarray, name: str, batches: Sequence[Batch]) -> None:
    is_known = are_known(times)
    if not is_known.all():
        raise SourceError(
            f"{locate_row(batches, name, int(is_known.argmin()))}: {quoted(name)} is missing, so {option('time')} "
            "cannot put the row in order.",
            "Give the row a time, or remove it.",
        )
