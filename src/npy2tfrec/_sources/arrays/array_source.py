"""`ArraySource`: the base of every source that is one array, in a file or in memory."""

import math
from abc import abstractmethod
from collections.abc import Container

import numpy as np

from ..._columns.batch import Batch, Locator
from ..._columns.evidence import InferredType
from ..._format.schema import Feature
from ..source import Part, Piece, Request, SizedSource
from .conversion import array_batch, array_types
from .file_bytes import files_in


class ArraySource(SizedSource):
    """An array whose first axis is its rows. It is one column called `name`, or one for each field of its dtype.

    A subclass sets `format`, calls this constructor, and implements `values`.
    """

    #: Whether a row can be reached only by decoding those before it.
    is_sequential = False
    #: Whether each row is the bytes of one image or audio file.
    holds_files = False

    def __init__(self, name: str, label: str, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.name = name
        self.label = label
        self.rows = shape[0]
        self.row_bytes: float = math.prod(shape[1:]) * dtype.itemsize
        self.size_bytes = int(self.rows * self.row_bytes)
        self.is_array = not dtype.names
        self.types = array_types(name, dtype, shape[1:])

    @abstractmethod
    def values(self, piece: Piece) -> np.ndarray:
        """Return the rows from `piece.start` to `piece.stop`. Any thread may call this."""

    def read_rows_as_files(self) -> None:
        """Make each row one string of bytes, without any padding."""
        self.holds_files = True
        self.types = {self.name: InferredType(Feature(self.name, "binary"))}

    def parts(self) -> list[Part]:
        return [Part(self.rows, self.row_bytes, is_sequential=self.is_sequential)]

    def read(self, request: Request) -> Batch:
        """Return a piece's wanted columns. An empty `InferredType` adds nothing to the types that the dtype gave."""
        piece, columns, types_only = request
        if types_only or not columns:  # The dtype has told all that the values could.
            nothing_new = dict.fromkeys(columns, InferredType())
            return Batch({}, piece.stop - piece.start, piece.locate, types=nothing_new)
        return self.batch_of(self.values(piece), columns, piece.locate)

    def batch_of(self, rows: np.ndarray, columns: Container[str], locate: Locator) -> Batch:
        """Return some columns of rows that have been read from the array."""
        if self.holds_files:
            return Batch({self.name: files_in(rows)}, len(rows), locate)
        return array_batch(self.name, rows, columns, locate)
