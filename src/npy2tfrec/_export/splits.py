"""The splits of a dataset, for the exports that read every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._format.manifest import Manifest
from .._store.row_store import RowStore
from .._store.shards.store import ShardStore

#: A callback for the progress bar, which is told how many more bytes of the dataset's shards have been exported.
ReportBytes = Callable[[float], None]


@dataclass(frozen=True)
class SplitToExport:
    """The rows of one split, and their share of the progress bar."""

    name: str
    store: RowStore
    size_bytes: int
    report_bytes: ReportBytes

    def report_rows(self, rows: float) -> None:
        """Advance the progress bar by the share of the split's bytes that this many rows make up."""
        self.report_bytes(self.size_bytes * rows / self.store.rows)


def splits_to_export(manifest: Manifest, report_bytes: ReportBytes) -> Iterator[SplitToExport]:
    """Yield each split of a dataset, in the manifest's order."""
    for name, split in manifest.splits.items():
        yield SplitToExport(name, ShardStore(manifest, name), split.bytes, report_bytes)
