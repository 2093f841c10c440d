"""Several arrays side by side, whose rows are read as the columns that `convert` would store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..._codec.blocks import BLOCK_BYTES
from ..._columns.batch import Batch
from ..._columns.column import Column
from ..._format.schema import ITEM_BYTES
from ..._store.row_store import Columns
from ..._writer.column_plan import Schema
from ..._writer.encoding.column_steps import stored_columns
from .access import RowsInFile, RowsInMemory
from .opened import OpenArray

# An array's own chunks may make a block this large. Larger ones would leave too few in a shuffle buffer to mix well.
_LARGEST_BLOCK_BYTES = 1 << 20
# A bool is not among these, since NumPy takes any byte but 0 as true, and TensorFlow may take only 1.
_PLAIN_DTYPES = {np.dtype(name) for name in ITEM_BYTES if name != "bool"}


@dataclass(frozen=True)
class ArrayTable:
    """Arrays that have equally many rows, and the features that they make."""

    arrays: Sequence[OpenArray]
    schema: Schema

    @property
    def rows(self) -> int:
        return self.arrays[0].source.rows

    @property
    def row_bytes(self) -> int:
        return max(1, int(sum(array.source.row_bytes for array in self.arrays)))

    @property
    def rows_per_block(self) -> int:
        """How many consecutive rows are shuffled together. Those of a compressed chunk are cheap only together."""
        largest = max(self.arrays, key=lambda array: array.source.row_bytes)
        in_a_chunk = min(largest.access.chunk_rows, _LARGEST_BLOCK_BYTES // self.row_bytes)
        return max(1, in_a_chunk, BLOCK_BYTES // self.row_bytes)

    @property
    def is_random_access(self) -> bool:
        """Whether rows cost little more in any order. Beside a large row of a file, a small one costs little."""
        accesses = [array.access for array in self.arrays]
        if any(isinstance(access, RowsInFile) and access.is_random_access for access in accesses):
            return all(isinstance(access, RowsInFile | RowsInMemory) for access in accesses)
        return all(access.is_random_access for access in accesses)

    def select(self, names: Collection[str]) -> "ArrayTable":
        """Return a table of only some features, and of the arrays that hold them."""
        schema = _with_only(self.schema, names)
        arrays = [array for array in self.arrays if not schema.columns.keys().isdisjoint(array.source.types)]
        return ArrayTable(arrays, schema)

    def read(self, rows: np.ndarray) -> Columns:
        """Return the features of the rows with these numbers."""
        return self.columns_of({array.name: array.access.take(rows) for array in self.arrays}, rows)

    def columns_of(self, values: Mapping[str, np.ndarray], rows: np.ndarray) -> Columns:
        """Return the features of some rows, given each array's values in them."""

        def locate(column: str, position: int) -> str:
            return f"Row {rows[position]:,}"

        columns = {name: Column(values[name]) for name in self._plain_names}
        others = [array for array in self.arrays if array.name not in columns]
        if not others:
            return columns
        arrow_columns: dict[str, pa.Array] = {}
        for array in others:
            arrow_columns |= array.source.batch_of(values[array.name], self.schema.columns, locate).columns
        schema = _with_only(self.schema, arrow_columns)
        return columns | stored_columns(schema, Batch(arrow_columns, len(rows), locate))

    @cached_property
    def _plain_names(self) -> list[str]:
        """The arrays whose rows are their feature's values as they are, so that they need not pass through Arrow."""
        return [
            array.name for array in self.arrays if array.access.dtype in _PLAIN_DTYPES and not array.may_lack_rows()
        ]


def _with_only(schema: Schema, names: Collection[str]) -> Schema:
    columns = {name: plan for name, plan in schema.columns.items() if name in names}
    features = tuple(feature for feature in schema.features if feature.name in names)
    return replace(schema, columns=columns, features=features)
