"""Reading rows that are a block each. Their large arrays go from the file straight into the batch.

That is one copy of each array, where a shuffle buffer needs two. Each block is still checked against its index.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..._codec.decoding import Decoder
from ..._codec.large_values import large_entries, shorten_records
from ..._columns.buffers import offsets_of
from ..._columns.column import Column
from ..._format.schema import Feature
from ..._memory import allocate
from ..._storage.spans import MOST_DIVERSIONS, Diversion, Spans
from ..row_store import Columns
from .files import ShardFiles
from .reader import ShardReader


def has_large_rows(files: ShardFiles, features: Sequence[Feature], names: Collection[str]) -> bool:
    """Whether a `LargeRowReader` can read these features."""
    has_a_block_for_each_row = files.blocks.count == files.blocks.rows
    is_plain_and_near = files.folder.is_local and files.is_uncompressed.all()
    return bool(has_a_block_for_each_row and is_plain_and_near and large_entries(features, names))


class LargeRowReader(ShardReader):
    """Reads the features `names` from uncompressed, local shards in which each block is one row."""

    is_random_access = True

    def __init__(
        self,
        files: ShardFiles,
        features: Sequence[Feature],
        names: Collection[str],
        rows_in_files: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(files, features, names, rows_in_files)
        # Each entry takes two diversions: one for the bytes that name it, and one for its value.
        self._entries = large_entries(features, names)[: MOST_DIVERSIONS // 2]
        self._diverted_bytes = sum(entry.field.entry_bytes for entry in self._entries)
        other_names = set(names) - {entry.field.name for entry in self._entries}
        self._decoder_of_others = Decoder(features, other_names) if other_names else None

    def read(self, rows: np.ndarray) -> Columns:
        return self.read_located(self.locate(rows)) if len(rows) else super().read(rows)

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """Return for each row its number, its block, its shard, its offset, its size and the two checksums."""
        blocks = self._rows_in_files(rows)
        ascending, positions = np.unique(blocks, return_inverse=True)
        shards, entries = self._files.entries(ascending)
        index = (entries["offset"], entries["stored_bytes"], *self._files.crcs_around(shards, entries))
        located = np.stack([ascending, shards, *(values.astype(np.int64) for values in index)], axis=1)
        return np.column_stack([rows, located[positions]])

    def read_located(self, located: np.ndarray) -> Columns:
        rows, blocks, shards, offsets, sizes, crcs_before, crcs_after = np.ascontiguousarray(located.T)
        kept_bytes = sizes - self._diverted_bytes
        if kept_bytes.min() < self._entries[-1].start:
            return super().read(rows)

        prefixes = [np.empty((len(rows), len(entry.field.prefix)), np.uint8) for entry in self._entries]
        values = [allocate((len(rows), entry.field.value_bytes or 0)) for entry in self._entries]
        diversions = []
        for entry, prefix, value in zip(self._entries, prefixes, values, strict=True):
            diversions += [Diversion(entry.start, prefix), Diversion(entry.start, value)]
        bounds = offsets_of(kept_bytes)
        kept = np.empty(bounds[-1], np.uint8)
        spans = Spans.with_checksums(shards, offsets, bounds, kept, crcs_before, diversions)
        self._files.read_blocks(blocks, spans, crcs_after)

        columns = {}
        for entry, prefix, value in zip(self._entries, prefixes, values, strict=True):
            if prefix.tobytes() != entry.field.prefix * len(rows):
                return super().read(rows)  # It finds keys wherever they lie, or says what is wrong with the records.
            feature = entry.field.feature
            columns[feature.name] = Column(value.view(feature.dtype).reshape(len(rows), *feature.item_shape))
        if self._decoder_of_others:
            shorten_records(kept, bounds)
            with self._files.explaining_mismatches():
                columns |= self._decoder_of_others.decode(kept, bounds[:-1])
        return columns
