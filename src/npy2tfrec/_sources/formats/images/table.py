"""Image files as a column, beside columns that are in memory."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ...._columns.batch import Batch, Remarks
from ...._columns.buffers import TEXT, strings_from, to_arrow
from ...._columns.evidence import InferredType
from ...._columns.from_arrow import infer_schema
from ...._errors import SourceError, quoted
from ...._format.names import SPLIT_COLUMN
from ...._format.schema import Feature
from ...._integers import arange
from ...._storage import Entry
from ...scan import Scan, WantedColumns
from ...source import Piece, Report, Request, Source

#: A column that is never stored: the width and height that an annotation gives its image, or 0.
ANNOTATED_SIZE = "\0size"
_LARGEST_FILE_BYTES = 1 << 30


def text_column(texts: Sequence[str | None]) -> pa.Array:
    try:
        array = strings_from(((text or "").encode() for text in texts), TEXT)
    except UnicodeEncodeError as error:
        raise SourceError(f"The name {quoted(ascii(error.object))} is not UTF-8 text.", "Rename it.") from None
    return array if None not in texts else pa.array(texts, TEXT)


class _ImageFileReader(Source):
    """The source of one piece of an `ImageTable`. It has only its own rows, so that a cluster's task gets no others."""

    def __init__(self, name: str, entries: Sequence[Entry | None], others: dict[str, pa.Array]) -> None:
        self._name, self._entries, self._others = name, entries, others

    def read(self, request: Request) -> Batch:
        def content(entry: Entry | None) -> bytes:
            return entry.location.read_bytes() if entry and entry.size_bytes else b""

        arrays, first = dict(self._others), next(filter(None, self._entries), None)
        if self._name in request.columns:
            arrays[self._name] = strings_from((first.location.each if first else map)(content, self._entries))
        empty = np.array([entry is None for entry in self._entries]) if request.piece.rows is None else None
        return Batch(arrays, len(self._entries), request.piece.locate, empty)

    def row_name(self, row: int) -> str:
        entry = self._entries[row]
        return str(entry.location) if entry else ""


class ImageTable(Source):
    """A missing file has the size 0. An entry is None where another source has an empty or unreadable row."""

    format = "images"

    def __init__(
        self, label: str, name: str, entries: Sequence[Entry | None], others: Mapping[str, pa.Array] | None = None
    ) -> None:
        self.label, self._name, self.entries, self._others = label, name, entries, others or {}
        self.size_bytes = sum(entry.size_bytes for entry in entries if entry)
        if name in self._others:
            raise SourceError(f"The images of {label} cannot be named {quoted(name)}: that is another of its columns.")
        for entry in (entry for entry in entries if entry and entry.size_bytes > _LARGEST_FILE_BYTES):
            raise SourceError(f"{entry.location} is over 1 GiB, the limit for an image.", "Cut it into tiles.")
        if SPLIT_COLUMN in self._others:
            self.splits = self._others[SPLIT_COLUMN].unique().to_pylist()
        stored = pa.schema([(key, array.type) for key, array in self._others.items() if key != ANNOTATED_SIZE])
        self.types = {name: InferredType(Feature(name, "binary", media="image"))} | infer_schema(stored)

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        start, source_bytes, is_whole = 0, 0, None not in self.entries
        for stop, entry in enumerate(self.entries, 1):
            source_bytes += entry.size_bytes if entry else 0
            record_bytes = source_bytes + (stop - start) * scan.row_overhead_bytes
            if record_bytes >= scan.piece_bytes or stop == len(self.entries):
                rows = to_arrow(arange(start, stop))  # A slice would be pickled with all its array.
                others = {name: array.take(rows) for name, array in self._others.items()}
                yield Piece(
                    source=_ImageFileReader(self._name, self.entries[start:stop], others),
                    rows=stop - start if is_whole else None,
                    record_bytes=record_bytes,
                    source_bytes=source_bytes,
                )
                start, source_bytes = stop, 0

    def read(self, request: Request) -> Batch:
        return request.read()

    def report(self, columns: WantedColumns, remarks: Remarks) -> Report:
        facts = {"path": self.label, "format": self.format, "files": sum(map(bool, self.entries))}
        return Report([facts], list(self.notes))
