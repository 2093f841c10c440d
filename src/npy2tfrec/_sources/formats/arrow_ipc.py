"""Arrow IPC, in the file or the stream format, and Feather. The first bytes tell which, whatever the name."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import pyarrow as pa

from ..._columns.nesting import size_of
from ..._errors import SourceError
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location, locate
from ..._storage.mapped import map_whole
from ..._storage.seekable import SeekableFile
from ..._storage.system import release_pages
from ..counted import CountedSource
from ..scan import PIECE_BYTES
from ..source import SizedSource, Source

_FILE_FORMAT_MAGIC = b"ARROW1"
_FEATHER_1_MAGIC = b"FEA1"


def open_arrow(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a file and count its rows. Refuse a stream that may be cut short."""
    source = CountedSource(entry, _ArrowFile, "arrow")
    assert isinstance(source.plain_source, _ArrowFile)
    if source.plain_source.lacks_end_marker and Check.END_MARKER not in options.allow:
        raise SourceError(
            f"{source.label} lacks the marker that ends an Arrow stream, so it may be cut short.",
            f"Get a whole copy. If its writer was just never closed, use {Check.END_MARKER.override}.",
        )
    return source


class _ArrowFile(Source):
    """One IPC file, as a plain source: one that only yields batches, and leaves counting them to `CountedSource`.

    The file is memory-mapped where possible, since one batch may be larger than memory.
    """

    #: Whether it is a stream that stops without its end marker. This is known once it has been read.
    lacks_end_marker = False

    def schema(self) -> pa.Schema:
        with self.open() as file:
            if _starts_with(file, _FEATHER_1_MAGIC):
                raise SourceError(
                    f"{self.path} is in version 1 of Feather, which is not read.",
                    "Save it again, which gives version 2, or in Python convert pyarrow.feather.read_table(path).",
                )
            return _open_ipc(file).schema

    def read(self, part: Any) -> Iterator[pa.RecordBatch]:
        location = locate(self.path)
        with ExitStack() as closers:
            mapped = map_whole(location)
            if mapped:
                file = pa.BufferReader(pa.py_buffer(mapped))
            else:
                file = pa.PythonFile(closers.enter_context(SeekableFile(location)), "r")
            for rows in self._read_slices(file):
                if mapped:
                    _check_not_shrunk(location, len(mapped))
                    release_pages(mapped.obj, 0, len(mapped))
                yield rows

    def _read_slices(self, file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        """Yield a file's rows in slices of about a piece, and then check how it ends."""
        reader = _open_ipc(file)
        end_of_batches = file.tell()
        for batch in reader.batches:
            batch.validate(full=True)  # Arrow trusts a file's offsets, and would read out of bounds by them.
            end_of_batches = file.tell()
            step_rows = max(1, batch.num_rows * PIECE_BYTES // max(1, size_of(batch)))
            for start in range(0, batch.num_rows, step_rows):
                yield batch.slice(start, step_rows)
        if reader.is_stream and file.tell() < file.size():
            raise ValueError(f"more follows the end of its stream, at byte {file.tell():,}")
        # Reading an end marker would have moved the position past the last batch.
        self.lacks_end_marker = reader.is_stream and file.tell() == end_of_batches


def _check_not_shrunk(location: Location, mapped_bytes: int) -> None:
    """Refuse a mapped file that has become shorter. Touching the pages that are gone would kill the process."""
    if os.path.getsize(location.path) < mapped_bytes:
        raise ValueError("it shrank while it was being read")


class _IpcReader(NamedTuple):
    """An open file of either IPC format."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    is_stream: bool


def _open_ipc(file: Any) -> _IpcReader:
    if _starts_with(file, _FILE_FORMAT_MAGIC):
        reader = pa.ipc.open_file(file)
        return _IpcReader(reader.schema, map(reader.get_batch, range(reader.num_record_batches)), is_stream=False)
    reader = pa.ipc.open_stream(file)
    return _IpcReader(reader.schema, iter(reader), is_stream=True)


def _starts_with(file: Any, magic: bytes) -> bool:
    """Return whether a file that is at its start has these first bytes, and leave it at its start."""
    head = file.read(len(magic))
    file.seek(0)
    return head == magic
