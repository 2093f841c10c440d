"""Tables that the caller holds: Arrow's own, and pandas DataFrames as Arrow tables."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch
from ..._columns.evidence import InferredType
from ..._columns.nesting import size_of
from ..._options.convert import Options
from ..._wording import quoted
from ..arrays.python_values import FAILURES, arrow_array
from ..partition import pieces_of
from ..scan import Scan, check_width, fields_of
from ..source import Part, Piece, Request
from .base import MemorySource
from .libraries import is_instance_of


class TableSource(MemorySource):
    """An Arrow table in memory."""

    def __init__(self, table: pa.Table, name: str, ids: tuple[str, ...] = ()) -> None:
        self._table = table
        self.ids = ids
        self.size_bytes = size_of(table)
        self.label = f"the table {quoted(name)}"
        check_width(self.label, table.num_columns)

    def refuse_columns(self, refusals: dict[str, str]) -> None:
        """Record why some columns cannot be stored. That is an error only if the conversion wants them."""
        self.types |= {column: InferredType(refusal=reason) for column, reason in refusals.items()}

    def schema(self) -> pa.Schema:
        return self._table.schema

    def parts(self) -> list[Part]:
        rows = len(self._table)
        return [Part(rows, row_bytes=self.size_bytes / max(1, rows))]

    def _rows_of(self, piece: Piece) -> pa.Table:
        return self._table.slice(piece.start, piece.rows)

    def read(self, request: Request) -> Batch:
        fields = fields_of(request.columns, self._table.column_names)
        rows = self._rows_of(request.piece).select(fields)
        return Batch.from_arrow(rows, request.piece.locate)

    def fingerprint(self) -> object:
        crc = 0
        for piece in pieces_of(self, Scan()):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, self.schema()) as writer:
                writer.write_table(self._rows_of(piece))
            crc = crc32c(np.frombuffer(sink.getvalue(), np.uint8).data, crc)
        return len(self._table), crc


class ConvertedFrame(NamedTuple):
    """A pandas DataFrame as an Arrow table."""

    #: Its columns, and then its index. A column that is refused, or sure to be dropped, holds nulls.
    table: pa.Table
    #: The columns that were an unnamed index.
    ids: tuple[str, ...]
    #: Why a column cannot be stored, by its name.
    refusals: dict[str, str]


def is_frame(value: Any) -> bool:
    return is_instance_of(value, "pandas", "DataFrame")


def convert_frame(frame: Any, options: Options) -> ConvertedFrame:
    """Return a pandas DataFrame as an Arrow table."""
    check_width("A DataFrame", len(frame.columns))
    columns, ids = _columns_and_ids(frame)
    arrays = []
    refusals = {}
    for name, values in columns:
        # Dates are wanted even if they are dropped, to see whether the newest rows come first.
        is_unread = options.never_reads(name) and values.dtype.kind != "M"
        try:
            arrays.append(pa.nulls(len(frame)) if is_unread else arrow_array(values))
        except FAILURES as error:
            arrays.append(pa.nulls(len(frame)))
            refusals[name] = f"it cannot be given one type, unless with astype ({error})"
    table = pa.table(arrays, names=[name for name, _ in columns])
    return ConvertedFrame(table, ids, refusals)


def _columns_and_ids(frame: Any) -> tuple[list[tuple[str, Any]], tuple[str, ...]]:
    """Return the name and values of each column and index level, and the names of those that are ids.

    A named index is data. An unnamed one is kept as an id, unless it only numbers the rows.
    """
    # Columns are taken by position, since two may have one name.
    columns = [(str(label), frame.iloc[:, position]) for position, label in enumerate(frame.columns)]
    ids = []
    for level, label in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if label is None:
            if index.dtype.kind in "iu":
                continue
            label = f"__index_level_{level}__"
            ids.append(label)
        if all(name != str(label) for name, _ in columns):
            columns.append((str(label), index))
    return columns, tuple(ids)
