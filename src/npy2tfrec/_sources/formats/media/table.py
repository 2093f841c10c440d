"""Media files, such as images, as a column, beside columns that are in memory."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ...._columns.batch import Batch, NoteCounts
from ...._columns.buffers import strings_from, to_arrow
from ...._columns.evidence import InferredType
from ...._columns.from_arrow import infer_schema
from ...._errors import SourceError
from ...._format.names import SPLIT_COLUMN
from ...._format.schema import Feature
from ...._integers import arange
from ...._media.registry import media_type_named
from ...._storage import Entry
from ...._wording import quoted
from ...scan import Scan, WantedColumns
from ...source import Piece, Report, Request, SizedSource

#: This column is never stored, and is only for checking boxes. It has the width and height that an annotation gives its
#: image, or 0.
ANNOTATED_SIZE = "\0size"
#: This annotated size says that the boxes are in fractions of the upright image's width and height.
IN_FRACTIONS = (-1.0, -1.0)
_LARGEST_FILE_BYTES = 1 << 30


class MediaTable(SizedSource):
    """A table with a media file in each row, as the column `name`, and perhaps with other columns.

    An entry is None where the table that names the files has an empty or unreadable row. A missing file has the size 0.
    """

    def __init__(
        self,
        label: str,
        name: str,
        entries: Sequence[Entry | None],
        others: Mapping[str, pa.Array] | None = None,
        *,
        media: str = "image",
    ) -> None:
        media_type = media_type_named(media)
        self.format = media_type.format
        self.label = label
        self.entries = entries
        self.size_bytes = sum(entry.size_bytes for entry in entries if entry)
        self._name = name
        self._others = others or {}
        if name in self._others:
            raise SourceError(
                f"The {media_type.plural} of {label} cannot be named {quoted(name)}: that is another of its columns."
            )
        for entry in entries:
            if entry and entry.size_bytes > _LARGEST_FILE_BYTES:
                raise SourceError(
                    f"{entry.location} is over 1 GiB, the limit for {media_type.noun}.", "Cut it into parts."
                )

        if SPLIT_COLUMN in self._others:
            self.splits = self._others[SPLIT_COLUMN].unique().to_pylist()
        stored_fields = [(column, array.type) for column, array in self._others.items() if column != ANNOTATED_SIZE]
        file_type = InferredType(Feature(name, "binary", media=media))
        self.types = {name: file_type} | infer_schema(pa.schema(stored_fields))

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        """Yield pieces of consecutive rows. Each ends with the file that brings it up to `scan.piece_bytes`."""
        has_empty_rows = None in self.entries
        start = 0
        file_bytes = 0
        for stop, entry in enumerate(self.entries, 1):
            if entry:
                file_bytes += entry.size_bytes
            record_bytes = file_bytes + (stop - start) * scan.row_overhead_bytes
            if record_bytes >= scan.piece_bytes or stop == len(self.entries):
                yield Piece(
                    source=self._reader_of(start, stop),
                    rows=None if has_empty_rows else stop - start,
                    record_bytes=record_bytes,
                    source_bytes=file_bytes,
                )
                start = stop
                file_bytes = 0

    def _reader_of(self, start: int, stop: int) -> "_MediaFileReader":
        # The rows are copied, since a slice would be pickled with all of its array.
        rows = to_arrow(arange(start, stop))
        others = {column: array.take(rows) for column, array in self._others.items()}
        return _MediaFileReader(self._name, self.entries[start:stop], others)

    def read(self, request: Request) -> Batch:
        """Have the piece's own reader read it."""
        return request.read()

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        file_count = sum(1 for entry in self.entries if entry)
        return Report([{"path": self.label, "format": self.format, "files": file_count}], list(self.notes))


class _MediaFileReader(SizedSource):
    """The source of one piece of a `MediaTable`. It has only its own rows, so that a cluster's task gets no others."""

    def __init__(self, name: str, entries: Sequence[Entry | None], others: dict[str, pa.Array]) -> None:
        self._name = name
        self._entries = entries
        self._others = others

    def read(self, request: Request) -> Batch:
        columns = dict(self._others)
        if self._name in request.columns:
            columns[self._name] = strings_from(self._read_files())
        empty = None
        if request.piece.rows is None:
            empty = np.array([entry is None for entry in self._entries])
        return Batch(columns, len(self._entries), request.piece.locate, empty)

    def _read_files(self) -> list[bytes]:
        """Return the bytes of each row's file, with as many reads in flight as suits their store."""
        any_file = next(filter(None, self._entries), None)
        if any_file is None:
            return [b""] * len(self._entries)
        return any_file.location.map_in_parallel(_read_file, self._entries)

    def row_name(self, row: int) -> str:
        entry = self._entries[row]
        return str(entry.location) if entry else ""


def _read_file(entry: Entry | None) -> bytes:
    """Return a file's bytes, or none for a file that is missing or a row that has no file."""
    if entry is None or not entry.size_bytes:
        return b""
    return entry.location.read_bytes()
