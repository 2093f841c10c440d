"""A dataset that npy2tfrec wrote as a source, to split, pack or compress it anew.

A *stretch* is some rows of one split that were together in the files that the dataset was made from. A *break* is a row
that did not follow the row before it in those files. Breaks are passed on, so that no sliding window spans one.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch, NoteCounts
from ..._columns.column import Column
from ..._columns.evidence import InferredType
from ..._columns.one_hot import to_one_hot
from ..._columns.to_arrow import as_arrow
from ..._format.manifest import Manifest
from ..._format.names import PICTURE_ID, TILE_OFFSET
from ..._format.run import first_options
from ..._format.schema import Feature, time_columns
from ..._format.split_expressions import SplitSlice
from ..._format.validation import read_manifest
from ..._integers import arange, int64s
from ..._options.convert import Options
from ..._store.row_store import RowReader, RowStore
from ..._store.shards.adjacency import Breaks, breaks_of, how_scattered
from ..._store.shards.source_order import Stretch, in_source_order, split_by_split
from ..._store.shards.store import ShardStore
from ..combine.adapted import SplitsSource
from ..discovery.file_set import FileSet
from ..partition import cut
from ..record_batches import BatchSizes
from ..scan import Scan, WantedColumns
from ..source import Part, Piece, PieceCursor, Report, Request, SizedSource


class _StretchSource(SizedSource):
    """One stretch of a dataset.

    `breaks` are row numbers within the whole split, not within the stretch.
    """

    format = "dataset"

    def __init__(self, manifest: Manifest, rows: SplitSlice, breaks: list[int]) -> None:
        self._manifest = manifest
        self._rows = rows
        self._breaks = int64s(breaks) - rows.start
        split = manifest.splits[rows.split]
        self.label = f"{manifest._folder}[{rows.split}]"
        self.size_bytes = split.bytes * rows.rows // split.rows
        self.ids = manifest.ids
        self.labels = manifest.labels
        # How a feature was stored is decided anew. Its `gaps` becomes the column's `has_missing`.
        self.types = {
            feature.name: InferredType(replace(feature, gaps=False, cast=False, stored_as=None), feature.gaps)
            for feature in manifest.features
        }

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        sizes = self._sizes_of_block_runs()
        part = Part(
            sizes.all_rows, sizes.mean_row_bytes, key=scan.columns, source_bytes=self.size_bytes, batch_sizes=sizes
        )
        # The sizes are those of records already.
        return cut(self, part, replace(scan, row_overhead_bytes=0), first_row=self._rows.start)

    def _sizes_of_block_runs(self) -> BatchSizes:
        """Return how the stretch's bytes are spread over its rows, going by the manifest's sizes of shards' blocks."""
        sizes = BatchSizes()
        run_start = 0
        for shard in self._manifest.splits[self._rows.split].shards:
            for run_rows, _, run_bytes in shard.blocks:
                rows_inside = min(run_start + run_rows, self._rows.stop) - max(run_start, self._rows.start)
                if rows_inside > 0:
                    sizes.add(rows_inside, run_bytes * rows_inside // run_rows)
                run_start += run_rows
        return sizes

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        split, start, stop = self._rows
        return _ReaderCursor(ShardStore(self._manifest, f"{split}[{start}:{stop}]"))

    def read(self, request: Request) -> Batch:
        piece = request.piece
        reader = piece.data
        rows = arange(piece.start, piece.stop)
        arrays = {}
        for name, column in reader.read(rows).items():
            target = request.columns[name].target if name in request.columns else None
            arrays[name] = _as_arrow(self._manifest.feature(name), column, target)
        batch = Batch(arrays, len(rows), piece.locate)
        breaks = self._breaks[(piece.start <= self._breaks) & (self._breaks < piece.stop)]
        if len(breaks):
            return replace(batch, after_break=np.isin(rows, breaks))
        return batch

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([{"path": str(self._manifest._folder), "format": self.format}])


class _ReaderCursor:
    """Gives all the pieces one reader of their columns, whose names are a piece's key.

    The source cannot keep the reader itself, since a reader holds open files and cannot be pickled.
    """

    def __init__(self, store: RowStore) -> None:
        self._store = store
        self._reader: RowReader | None = None

    def fetch(self, piece: Piece) -> RowReader:
        if self._reader is None:
            self._reader = self._store.reader(piece.key)
        return self._reader

    def close(self) -> None:
        pass


def _as_arrow(feature: Feature, column: Column, target: Feature | None) -> pa.Array:
    """Return a stored column as Arrow.

    A one-hot feature is stored as class ids. It becomes one-hot rows again if the `target` type has that extra axis, as
    when appending to a dataset that was made from such rows.
    """
    if feature.classes and target and len(target.shape) > len(feature.shape):
        vectors = to_one_hot(column.values, feature.classes, feature.one_hot_dtype or "")
        return as_arrow(replace(feature, shape=vectors.shape[1:]), Column(vectors, valid=column.valid))
    return as_arrow(feature, column)


def open_dataset(files: FileSet, name: str, options: Options) -> SizedSource:
    """Open the dataset whose manifest was found. Beside other sources, its rows come split by split, to pair up."""
    manifest = read_manifest(files.entries[0].location)
    stretches = in_source_order(manifest) if files.is_only_source else split_by_split(manifest)
    has_time = bool(time_columns(manifest.features, manifest.time))
    breaks = {split: breaks_of(manifest, split, counts_turns=not has_time) for split in manifest.splits}
    members = []
    for previous, stretch in zip([None, *stretches], stretches, strict=False):
        split = stretch.rows.split
        members.append((split, _StretchSource(manifest, stretch.rows, _breaks_in(stretch, previous, breaks[split]))))
    source = SplitsSource(members)
    source.label = str(manifest._folder)
    source.series = manifest.series
    source.group_key = id_of_tiled_pictures(manifest)
    source.datasets = [manifest]
    # The new manifest must record that neighbouring rows were not neighbours at first, so that windows can be refused.
    source.details = {}
    if any(how_scattered(manifest, split) for split in manifest.splits):
        source.details["shuffled"] = True
    elif any(split_breaks.are_incomplete for split_breaks in breaks.values()):
        source.details["interleaved"] = True
    return source


def id_of_tiled_pictures(manifest: Manifest) -> str | None:
    """Return the id that tells which picture a tile is from, if the dataset's rows are tiles. It may not be stored."""
    if "tile" not in first_options(manifest._runs):
        return None
    return next((name for name in manifest.ids if name != TILE_OFFSET), PICTURE_ID)


def _breaks_in(stretch: Stretch, previous: Stretch | None, breaks: Breaks) -> list[int]:
    """Return the breaks inside a stretch, and its first row if that does not follow the `previous` stretch."""
    rows = stretch.rows
    recorded = breaks.between_runs + breaks.inside_runs
    inside = [row for row in recorded if rows.start < row < rows.stop]
    if previous is None:
        return inside
    follows = rows.start not in recorded if previous.rows.split == rows.split else stretch.follows
    return inside if follows else [*inside, rows.start]
