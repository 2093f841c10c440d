"""A dataset of our own as a source, to split, pack or compress it anew."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._columns.batch import Batch, Remarks
from ..._columns.column import Column
from ..._columns.evidence import InferredType
from ..._columns.one_hot import to_one_hot
from ..._columns.to_arrow import as_arrow
from ..._format.manifest import Manifest, Split
from ..._format.names import MANIFEST
from ..._format.schema import time_columns
from ..._format.split_expressions import SplitSlice
from ..._integers import arange, int64s
from ..._storage import Entry, Location
from ..._store.row_store import RowReader
from ..._store.shards.adjacency import breaks_of, how_scattered
from ..._store.shards.source_order import in_source_order, split_by_split
from ..._store.shards.store import ShardStore
from ..adapted import SplitsSource
from ..base import Columns, Part, Report, Scan, Source
from ..record_batches import BatchSizes


@dataclass(kw_only=True)
class _StretchPart(Part):
    """Consecutive rows of one split."""

    manifest: Manifest
    reader: RowReader
    label: str
    #: The number of its first row in the reader's store, and in the split.
    start: int
    start_in_split: int
    rows: int
    #: Its rows that did not follow the row before them in the first sources.
    breaks: np.ndarray

    def read(self, columns: Columns) -> Batch:
        arrays = {}
        for name, column in self.reader.read(arange(self.start, self.start + self.rows)).items():
            feature, target = self.manifest.feature(name), columns[name].target if name in columns else None
            if feature.classes and target and len(target.shape) > len(feature.shape):
                # A dataset that is appended to takes one-hot rows, as it first did.
                ones = to_one_hot(column.values, feature.classes, feature.one_hot_dtype or "")
                feature, column = replace(feature, shape=ones.shape[1:]), Column(ones, valid=column.valid)
            arrays[name] = as_arrow(feature, column)
        batch = Batch(arrays, self.rows, lambda column, row: f"{self.label}, row {self.start_in_split + row:,}")
        if not len(self.breaks):
            return batch
        return replace(batch, after_break=np.isin(arange(self.rows), self.breaks))


class _Stretch(Source):
    """Rows of one split that came together in the dataset's own sources."""

    format = "dataset"

    def __init__(self, manifest: Manifest, rows: SplitSlice, breaks: list[int]) -> None:
        self._manifest, self._rows = manifest, rows
        self._breaks = int64s(breaks) - rows.start
        split = manifest.splits[rows.split]
        self.label = f"{manifest._folder}[{rows.split}]"
        self.size_bytes = split.bytes * rows.rows // split.rows
        self.ids, self.labels = manifest.ids, manifest.labels
        self.types = {
            f.name: InferredType(replace(f, gaps=False, cast=False, stored_as=None), f.gaps) for f in manifest.features
        }

    def parts(self, scan: Scan) -> Iterator[Part]:
        split, first, last = self._rows
        store = ShardStore(self._manifest, f"{split}[{first}:{last}]")
        sizes = BatchSizes()
        for rows, record_bytes in _block_runs(self._manifest.splits[split], first, last):
            sizes.add(rows, record_bytes)
        reader = store.reader(scan.columns)
        for start, stop, record_bytes in sizes.cut(replace(scan, row_overhead_bytes=0)):
            yield _StretchPart(
                manifest=self._manifest,
                reader=reader,
                label=self.label,
                start=start,
                start_in_split=first + start,
                rows=stop - start,
                breaks=self._breaks[(start <= self._breaks) & (self._breaks < stop)] - start,
                record_bytes=record_bytes,
                source_bytes=self.size_bytes * (stop - start) / store.rows,
            )

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        return Report([{"path": str(self._manifest._folder), "format": self.format}])


def _block_runs(split: Split, first: int, last: int) -> Iterator[tuple[int, int]]:
    """Yield the rows and the bytes of each run of blocks, as far as it lies between two rows."""
    start = 0
    for rows, _, record_bytes in (run for shard in split.shards for run in shard.blocks):
        inside = min(start + rows, last) - max(start, first)
        if inside > 0:
            yield inside, record_bytes * inside // rows
        start += rows


def find_dataset(location: Location) -> Entry | None:
    """Return the manifest that a path names. A folder with one means the dataset, whatever else it holds."""
    entry = location.entry()
    if entry is None:
        return None
    if not entry.is_folder:
        return entry if location.name == MANIFEST else None
    manifest = (location / MANIFEST).entry()
    if manifest and b'"format_version"' in manifest.location.read_bytes():
        return manifest
    return None


def open_dataset(manifest: Manifest, is_only_source: bool) -> Source:
    """Beside other sources, whose rows pair up by position, the rows come split by split."""
    stretches = in_source_order(manifest) if is_only_source else split_by_split(manifest)
    by_turns = not time_columns(manifest.features, manifest.time)
    breaks = {split: breaks_of(manifest, split, counts_turns=by_turns) for split in manifest.splits}
    members = []
    previous = None
    for stretch in stretches:
        rows = stretch.rows
        recorded = breaks[rows.split].between_runs + breaks[rows.split].inside_runs
        own_breaks = [row for row in recorded if rows.start < row < rows.stop]
        if previous and previous.rows.split == rows.split:
            follows = rows.start not in recorded
        else:
            follows = stretch.follows or previous is None
        if not follows:
            own_breaks.append(rows.start)
        members.append((rows.split, _Stretch(manifest, rows, own_breaks)))
        previous = stretch
    source = SplitsSource(members)
    source.label, source.series, source.datasets = str(manifest._folder), manifest.series, [manifest]
    # Rows that were not neighbours in the first sources must not become a window now.
    source.facts = {}
    if any(how_scattered(manifest, split) for split in manifest.splits):
        source.facts["shuffled"] = True
    elif any(own.are_incomplete for own in breaks.values()):
        source.facts["interleaved"] = True
    return source
