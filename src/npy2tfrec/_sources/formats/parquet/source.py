"""A Parquet file as a source. Each row group is a part."""

import math
from collections.abc import Iterator

from ...._columns.batch import Batch
from ...._columns.evidence import InferredType
from ...._columns.from_arrow import empty_leaves, infer_schema
from ...._columns.roles import tile_ids
from ...._options.convert import Options
from ...._storage import Entry
from ...pandas_index import batch_with_index, read_pandas_index
from ...record_batches import BatchSizes
from ...scan import Scan, check_width
from ...source import Part, PieceCursor, Request, SizedSource
from .cursor import ParquetCursor, RowGroupToRead
from .files import open_parquet, reporting_parquet_damage
from .int96 import exact_int96_unit
from .sizes import RowGroupSize, estimate_row_groups, measure_row_group


class ParquetFile(SizedSource):
    """One Parquet file. Only the top-level fields that hold wanted columns are decoded."""

    format = "parquet"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self._location = entry.location
        # A conversion may read the file several times, so the sizes of row groups are cached for each choice of fields.
        self._estimates: dict[tuple[str, ...], list[RowGroupSize]] = {}
        self._measurements: dict[tuple[tuple[str, ...], int], BatchSizes] = {}

        with reporting_parquet_damage(self._location):
            with open_parquet(self._location) as parquet:
                check_width(self.label, parquet.metadata.num_columns)
                schema = parquet.schema_arrow
                rows = parquet.metadata.num_rows
                int96_paths = [column.path for column in parquet.schema if column.physical_type == "INT96"]
            exact_unit = exact_int96_unit(self._location, int96_paths) if int96_paths else "ns"
            if exact_unit == "us":
                with open_parquet(self._location, int96_unit="us") as parquet:
                    schema = parquet.schema_arrow
            self.types = infer_schema(schema)
            self.ids = tile_ids(schema)
            self.group_key = next(iter(self.ids), None)
            self._field_of_column = {column: field.name for field in schema for column, _ in empty_leaves(field)}
            self._range_index = read_pandas_index(self, schema, rows)

        self._int96_unit = exact_unit or "ns"
        if exact_unit is None:
            self._refuse_int96_fields(int96_paths)

    def _refuse_int96_fields(self, paths: list[str]) -> None:
        """Refuse every column of the top-level fields that hold these leaves."""
        # A dot in a path may separate two names, or be a part of one.
        fields = {path.partition(".")[0] for path in paths} | set(paths)
        refusal = InferredType(refusal="its INT96 timestamps do not fit 64 bits in any one unit")
        for column, field in self._field_of_column.items():
            if field in fields:
                self.types[column] = refusal

    def parts_for(self, scan: Scan) -> Iterator[Part]:
        fields = self._fields_to_read(scan)
        sizes = self._estimate(fields)
        all_rows = max(1, sum(size.rows for size in sizes))
        most_bytes = math.inf if scan.measure_rows else scan.largest_piece_bytes
        for number, size in enumerate(sizes):
            # A group that is safe to decode at once has no rows that could be too large.
            must_measure = scan.measure_rows and size.safe_rows < size.rows
            yield Part(
                rows=size.rows,
                row_bytes=size.row_bytes,
                key=RowGroupToRead(number, fields, size.safe_rows, most_bytes),
                source_bytes=self.size_bytes * size.rows / all_rows,
                is_sequential=True,
                batch_sizes=self._measure(fields, number, size) if must_measure else None,
            )

    def _fields_to_read(self, scan: Scan) -> tuple[str, ...]:
        """Return the top-level fields that hold the scan's columns, or else the first, so that there are rows."""
        fields = [field for column, field in self._field_of_column.items() if column in scan.columns]
        if not fields:
            return tuple(self._field_of_column.values())[:1]
        return tuple(dict.fromkeys(fields))

    def _estimate(self, fields: tuple[str, ...]) -> list[RowGroupSize]:
        if fields not in self._estimates:
            self._estimates[fields] = estimate_row_groups(self._location, fields)
        return self._estimates[fields]

    def _measure(self, fields: tuple[str, ...], number: int, size: RowGroupSize) -> BatchSizes:
        if (fields, number) not in self._measurements:
            self._measurements[fields, number] = measure_row_group(self._location, fields, number, size)
        return self._measurements[fields, number]

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return ParquetCursor(self._location, self._int96_unit)

    def read(self, request: Request) -> Batch:
        return batch_with_index(request.piece, self._range_index)
