"""How large the rows of a row group are once they are decoded, and how many can be decoded at once.

The footer has only the encoded size of each column. That says little of text which a dictionary repeats, and nothing of
how the bytes are spread over the rows. So the first rows are probed too, and where that cannot rule out huge rows, the
group is decoded in small steps. The cursor then notices them before they fill the memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...._columns.batch import Batch
from ...._columns.buffers import BYTES, string_parts
from ...._columns.nesting import prefixes
from ...._storage import Location
from ...record_batches import BatchSizes
from ...scan import Scan
from .files import open_parquet, reporting_parquet_damage

#: The mean size of text is probed in this many rows.
_PROBE_ROWS = 256
#: Rows are decoded this many at a time where they are measured, or where huge ones are expected.
_FEW_ROWS = 32
#: A group is skewed if its mean row is this many times larger than its first rows.
_SKEW_FACTOR = 16
# A group that merely could hide huge rows is decoded in steps of about this size, since smaller ones are slow.
_STEP_BYTES = 1 << 20
_FEWEST_STEP_ROWS = 256
_MOST_STEP_ROWS = 1024
#: The decoded size of a value of each physical type. That of any other is taken to be 8.
_NARROW_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
#: Spark ML's vectors hold float64.
_SPARK_VALUE_BYTES = 8


@dataclass(frozen=True)
class RowGroupSize:
    """An estimate of the memory that some columns of a row group take."""

    rows: int
    #: The mean size of a row once it is decoded.
    row_bytes: float
    #: How many rows can be decoded at once without a risk to memory, however their sizes vary.
    safe_rows: int


class _ParquetLeaf(NamedTuple):
    """A column as Parquet stores it: the values of one primitive type, at any depth of lists and structs."""

    number: int
    path: str
    physical_type: str
    is_in_list: bool

    @property
    def is_text(self) -> bool:
        """Whether its values are strings of bytes, be they UTF-8 or not."""
        return self.physical_type in ("BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")

    @property
    def value_bytes(self) -> int:
        return _NARROW_VALUE_BYTES.get(self.physical_type, 8)


def estimate_row_groups(location: Location, fields: tuple[str, ...]) -> list[RowGroupSize]:
    """Return the size of each row group of a file, if only these top-level fields are read."""
    with reporting_parquet_damage(location), open_parquet(location, field_count=len(fields)) as parquet:
        leaves = _leaves_of(parquet, set(fields))
        text_paths = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        with open_parquet(
            location, field_count=len(fields), metadata=parquet.metadata, read_dictionary=text_paths
        ) as with_dictionaries:
            return [
                _RowGroupEstimator(parquet, with_dictionaries, number).estimate(leaves)
                for number in range(parquet.num_row_groups)
            ]


def measure_row_group(location: Location, fields: tuple[str, ...], number: int, size: RowGroupSize) -> BatchSizes:
    """Read a whole row group, and return how its size is spread over its rows."""
    batch_sizes = BatchSizes()
    step_rows = min(_FEW_ROWS, size.safe_rows)
    with reporting_parquet_damage(location), open_parquet(location, field_count=len(fields)) as parquet:
        for batch in parquet.iter_batches(step_rows, [number], list(fields), use_threads=False):
            batch_sizes.add(batch.num_rows, decoded_bytes(batch))
        if batch_sizes.all_rows < size.rows:
            raise ValueError(f"row group {number} has fewer rows than its footer says")
    return batch_sizes


def decoded_bytes(batch: pa.RecordBatch) -> int:
    """Return the size that a batch will have once its dictionaries are decoded."""
    size_bytes = 0
    for column in batch.columns:
        if pa.types.is_dictionary(column.type):
            size_bytes += column.dictionary_decode().nbytes
        else:
            size_bytes += column.nbytes
    return size_bytes


def _leaves_of(parquet: pq.ParquetFile, fields: set[str]) -> list[_ParquetLeaf]:
    return [
        _ParquetLeaf(number, column.path, column.physical_type, is_in_list=column.max_repetition_level > 0)
        for number, column in enumerate(parquet.schema)
        if not fields.isdisjoint(prefixes(column.path))
    ]


class _RowGroupEstimator:
    """The running estimate for one row group, to which each kind of leaf adds its part.

    `with_dictionaries` is the same file as `parquet`, opened so that text stays in its dictionaries.
    """

    def __init__(self, parquet: pq.ParquetFile, with_dictionaries: pq.ParquetFile, number: int) -> None:
        self._parquet = parquet
        self._with_dictionaries = with_dictionaries
        self._number = number
        self._footer = parquet.metadata.row_group(number)
        self._rows = self._footer.num_rows
        self._largest_piece_bytes = Scan().largest_piece_bytes
        self._row_bytes: float = 0
        self._safe_rows = max(1, self._rows)
        #: How many of the group's bytes could all lie in a few of its rows.
        self._uneven_bytes = 0

    def estimate(self, leaves: list[_ParquetLeaf]) -> RowGroupSize:
        text = [leaf for leaf in leaves if leaf.is_text]
        lists = [leaf for leaf in leaves if leaf.is_in_list and not leaf.is_text]
        scalars = [leaf for leaf in leaves if not leaf.is_in_list and not leaf.is_text]

        self._row_bytes += sum(leaf.value_bytes for leaf in scalars)
        if text and self._rows:
            self._add_text(text)
        if lists and self._rows:
            self._add_lists(lists)
        self._add_spark_vectors(leaves)
        if self._could_hide_huge_rows:
            step_rows = int(_STEP_BYTES / self._row_bytes)
            self._limit_safe_rows(max(_FEWEST_STEP_ROWS, min(_MOST_STEP_ROWS, step_rows)))
        return RowGroupSize(self._rows, self._row_bytes, self._safe_rows)

    @property
    def _could_hide_huge_rows(self) -> bool:
        return self._uneven_bytes > self._largest_piece_bytes

    def _limit_safe_rows(self, most_rows: int) -> None:
        self._safe_rows = min(self._safe_rows, max(1, most_rows))

    def _limit_to_rows_of(self, row_bytes: int) -> None:
        """Keep a step within a quarter of the largest piece, even if every row has this size."""
        self._limit_safe_rows(self._largest_piece_bytes // 4 // max(1, row_bytes))

    def _add_text(self, leaves: list[_ParquetLeaf]) -> None:
        # A dictionary stores an entry once, and yet every row may repeat the longest. That holds for the probe too.
        self._limit_to_rows_of(sum(self._longest_dictionary_entry(leaf) for leaf in leaves))
        if self._rows > _PROBE_ROWS:
            self._add_varying(leaves, self._mean_bytes_of_head(leaves, _PROBE_ROWS))
        else:
            self._check_readable(leaves)
            self._add_varying(leaves)

    def _add_lists(self, leaves: list[_ParquetLeaf]) -> None:
        """Add lists of numbers. The footer counts their values, so their mean size needs no probe."""
        self._limit_to_rows_of(1)
        self._check_readable(leaves)
        self._add_varying(leaves)

    def _check_readable(self, leaves: list[_ParquetLeaf]) -> None:
        """Read one row, which raises an error if the footer's entry for one of the leaves is damaged."""
        self._mean_bytes_of_head(leaves, 1)

    def _add_varying(self, leaves: list[_ParquetLeaf], probed_row_bytes: float = 0) -> None:
        """Add leaves whose rows vary in size, by what the footer says or by the probe if that is more.

        Some rows of the leaves must have been read first, since asking for a damaged entry of the footer aborts Python.
        """
        encoded_bytes = 0
        size_bytes = 0
        for leaf in leaves:
            column = self._footer.column(leaf.number)
            encoded_bytes += column.total_uncompressed_size
            size_bytes += max(column.total_uncompressed_size, column.num_values * leaf.value_bytes)
        mean_row_bytes = size_bytes / self._rows
        self._row_bytes += max(mean_row_bytes, probed_row_bytes)

        if any(leaf.is_in_list for leaf in leaves):
            self._uneven_bytes += size_bytes
        else:  # Every row has one offset for its text, so those are spread evenly.
            self._uneven_bytes += encoded_bytes
        # If the first rows are far smaller than the mean, some later ones must be far larger.
        if self._could_hide_huge_rows and _SKEW_FACTOR * self._mean_bytes_of_head(leaves, _FEW_ROWS) < mean_row_bytes:
            self._limit_safe_rows(_FEW_ROWS)

    def _add_spark_vectors(self, leaves: list[_ParquetLeaf]) -> None:
        """Add the dense size of Spark ML's sparse vectors, since we store them with all their zeros."""
        # A vector `v` is a struct with the list `v.indices`, and with its dense length in `v.size`.
        paths = {leaf.path for leaf in leaves}
        vectors = {path.partition(".indices.")[0] for path in paths if ".indices." in path}
        size_paths = {f"{vector}.size" for vector in vectors} & paths
        for path in sorted(size_paths):
            for batch in self._parquet.iter_batches(max(1, self._rows), [self._number], [path], use_threads=False):
                _, lengths = Batch.from_arrow(batch, lambda column, row: "").column(path)
                if isinstance(lengths.values, np.ndarray):
                    self._row_bytes += _SPARK_VALUE_BYTES * int(lengths.values.max(initial=0))

    def _mean_bytes_of_head(self, leaves: list[_ParquetLeaf], rows: int) -> float:
        """Return the mean decoded size of the group's first `rows` rows, which must be a power of two."""
        return sum(map(decoded_bytes, self._read_head(self._parquet, leaves, rows))) / rows

    def _read_head(self, parquet: pq.ParquetFile, leaves: list[_ParquetLeaf], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the group's first `rows` rows, which must be a power of two, in steps that are safe."""
        safe_power_of_two = 1 << (self._safe_rows.bit_length() - 1)
        step_rows = min(rows, safe_power_of_two)
        batches = parquet.iter_batches(step_rows, [self._number], [leaf.path for leaf in leaves], use_threads=False)
        return islice(batches, rows // step_rows)

    def _longest_dictionary_entry(self, leaf: _ParquetLeaf) -> int:
        """Return the size of the longest text in a leaf's dictionary, or 0 if it has no dictionary."""
        with suppress(OSError):  # Some encodings have no dictionary, and cannot be read as one.
            # The whole dictionary comes with the first row.
            for batch in self._read_head(self._with_dictionaries, [leaf], 1):
                values = _innermost_values(batch.column(0))
                if pa.types.is_dictionary(values.type):
                    _, offsets = string_parts(values.dictionary.cast(BYTES))
                    return int(np.diff(offsets).max(initial=0))
        return 0


def _innermost_values(array: pa.Array) -> pa.Array:
    """Return the values of a column that has only one leaf, from inside its lists and structs."""
    while array.type.num_fields:
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    return array
