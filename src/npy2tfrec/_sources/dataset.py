"""A dataset of our own as a source, to split, pack or compress it anew."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._arrow.batch import Batch, Remarks
from .._arrow.inference import InferredType
from .._arrow.stored import as_arrow
from .._codec.columns import Column
from .._errors import listed
from .._format.manifest import Manifest
from .._format.names import MANIFEST, REJECTS
from .._integers import arange
from .._options.convert import Options
from .._reader.adjacency import has_breaks, is_scattered
from .._reader.classes import expanded
from .._reader.fetch import RowReader
from .._reader.view import View
from .._storage import Entry, Location
from .adapted import SplitsSource
from .base import Columns, Part, Report, Scan, Source
from .concat import ConcatSource
from .record_batches import BatchSizes
from .registry import format_by_name


@dataclass(kw_only=True)
class _SplitPart(Part):
    manifest: Manifest
    reader: RowReader
    label: str
    start: int
    rows: int

    def read(self, columns: Columns) -> Batch:
        arrays = {}
        for name, column in self.reader.read(arange(self.start, self.start + self.rows)).items():
            feature, target = self.manifest.feature(name), columns[name].target if name in columns else None
            if feature.classes and target and len(target.shape) > len(feature.shape):
                # A dataset that is appended to takes one-hot rows, as it first did.
                ones = expanded(column.values, feature.classes, feature.one_hot_dtype or "")
                feature, column = replace(feature, shape=ones.shape[1:]), Column(ones, valid=column.valid)
            arrays[name] = as_arrow(feature, column)
        return Batch(arrays, self.rows, lambda column, row: f"{self.label}, row {self.start + row:,}")


class _Split(Source):
    format = "dataset"

    def __init__(self, manifest: Manifest, split: str) -> None:
        self._manifest, self._split = manifest, split
        self.label, self.size_bytes = f"{manifest._folder}[{split}]", manifest.splits[split].bytes
        self.ids, self.labels = manifest.ids, manifest.labels
        self.types = {
            f.name: InferredType(replace(f, gaps=False, cast=False, stored_as=None), f.gaps) for f in manifest.features
        }

    def parts(self, scan: Scan) -> Iterator[Part]:
        sizes, split = BatchSizes(), self._manifest.splits[self._split]
        for rows, _, record_bytes in (run for shard in split.shards for run in shard.blocks):
            sizes.add(rows, record_bytes)
        reader = RowReader(View(self._manifest, self._split), scan.columns)
        for start, stop, record_bytes in sizes.cut(replace(scan, row_overhead_bytes=0)):
            yield _SplitPart(
                manifest=self._manifest,
                reader=reader,
                label=self.label,
                start=start,
                rows=stop - start,
                record_bytes=record_bytes,
                source_bytes=self.size_bytes * (stop - start) / sizes.rows[-1],
            )

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        """Rows that were not neighbours in the first sources must not become a window now."""
        manifest, facts = self._manifest, {}
        if any(is_scattered(manifest, split) for split in manifest.splits):
            facts["shuffled"] = True
        elif any(has_breaks(manifest, split) for split in manifest.splits):
            facts["interleaved"] = True
        return Report([{"path": str(manifest._folder), "format": self.format, **facts}])


def find_dataset(location: Location) -> tuple[Entry | None, bool]:
    """The manifest at a path, and whether it is what the path means. A folder of sources may hold their dataset too."""
    if not (entry := location.entry()) or not (entry.is_folder or location.name == MANIFEST):
        return None, False
    if not entry.is_folder:
        return entry, True
    if not (manifest := (location / MANIFEST).entry()) or b'"format_version"' not in manifest.location.read_bytes():
        return None, False
    formats = (format_by_name(own.location.name) for own in location.entries(True) if own.location.name != REJECTS)
    return manifest, not any(formats)


def open_dataset(manifest: Manifest, options: Options) -> Source:
    is_merged = bool(options.split or options.split_column)
    splits = [(split, _Split(manifest, split)) for split in manifest.splits]
    source = ConcatSource([member for _, member in splits]) if is_merged else SplitsSource(splits)
    source.label, source.facts, source.series = str(manifest._folder), {}, manifest.series
    if is_merged and len(splits) > 1:
        source.notes = [f"Merged the splits {listed(manifest.splits)} of {source.label}, to split their rows anew."]
    return source
