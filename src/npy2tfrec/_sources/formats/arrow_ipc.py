"""Arrow IPC, in the file or the stream format, and Feather. The first bytes tell which, whatever the name."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from ..._columns.nesting import size_of
from ..._errors import SourceError
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, locate
from ..._storage.mapped import map_whole
from ..._storage.system import release_pages
from ..counted import CountedSource
from ..scan import PIECE_BYTES
from ..source import Source
from ..streams import SeekableFile


class _ArrowFile(Source):
    #: Whether it is a stream that stops without its end marker.
    ends_abruptly = False

    def schema(self) -> pa.Schema:
        with self.open() as file:
            if file.read(4) == b"FEA1":
                raise SourceError(
                    f"{self.path} is in version 1 of Feather, which is not read.",
                    "Save it again, which gives version 2, or in Python convert pyarrow.feather.read_table(path).",
                )
            file.seek(0)
            return _open(file)[0]

    def read(self, part: Any) -> Iterator[pa.RecordBatch]:
        with ExitStack() as closers:
            if mapped := map_whole(location := locate(self.path)):  # One batch may be larger than memory.
                file = pa.BufferReader(pa.py_buffer(mapped))
            else:
                file = pa.PythonFile(closers.enter_context(SeekableFile(location)), "r")
            (_, batches, is_stream), last_end = _open(file), file.tell()
            for batch in batches:
                batch.validate(full=True)  # Arrow trusts a file's offsets, and would read out of bounds by them.
                last_end, step = file.tell(), max(1, batch.num_rows * PIECE_BYTES // max(1, size_of(batch)))
                for start in range(0, batch.num_rows, step):
                    if mapped:
                        # Touching the pages that are gone would kill the process.
                        if os.path.getsize(location.path) < len(mapped):
                            raise ValueError("it shrank while it was being read")
                        release_pages(mapped.obj, 0, len(mapped))
                    yield batch.slice(start, step)
            if is_stream and file.tell() < file.size():
                raise ValueError(f"more follows the end of its stream, at byte {file.tell():,}")
            self.ends_abruptly = is_stream and file.tell() == last_end


def _open(file: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch], bool]:
    """The schema, the batches, and whether it is a stream."""
    head = file.read(6)
    file.seek(0)
    if head == b"ARROW1":
        reader = pa.ipc.open_file(file)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches)), False
    reader = pa.ipc.open_stream(file)
    return reader.schema, iter(reader), True


def open_arrow(entry: Entry, name: str, options: Options) -> Source:
    source = CountedSource(entry, _ArrowFile, "arrow")
    assert isinstance(source.plain_source, _ArrowFile)
    if source.plain_source.ends_abruptly and Check.END_MARKER not in options.allow:
        raise SourceError(
            f"{source.label} lacks the marker that ends an Arrow stream, so it may be cut short.",
            f"Get a whole copy. If its writer was just never closed, use {Check.END_MARKER.override}.",
        )
    return source
