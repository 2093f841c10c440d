"""A JSON Lines file as a source. Each block of its lines is parsed by Arrow if possible, and otherwise by Python."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from ...._columns.batch import Batch
from ...._columns.evidence import Types
from ...._columns.from_arrow import infer_schema
from ...._errors import SourceError
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Entry, Location
from ...._threads import ordered_map, usable_cores
from ...._wording import option
from ...combine.concat import appended_types, without_empty_parents
from ...discovery.json_files import is_json, json_kind
from ...scan import Scan, check_width
from ...source import Piece, PieceCursor, Request, SizedSource
from ...text import LineBlock, detect_encoding, line_blocks, open_text
from .arrays import array_blocks
from .arrow_parser import read_with_arrow, survey_with_arrow
from .documents import check_is_no_document
from .python_parser import Coercions, JsonLines, read_with_python, survey_with_python
from .sparse_keys import check_cells_fit, fields_with_only


@dataclass(frozen=True)
class _SurveyedBlock:
    """The key of a piece: a block of lines, and what a first reading of it found."""

    #: Where the lines lie. Their bytes are not kept.
    lines: LineBlock
    #: The schema that these lines alone have.
    schema: pa.Schema
    #: The columns whose values in these lines have no one type.
    refusals: Types
    rows: int
    #: Whether Arrow cannot read the lines, or would misread them.
    needs_python: bool
    has_nan: bool


class JsonLinesFile(SizedSource):
    """A file with a JSON object on each line, or with one array of objects.

    Opening it surveys it: each block of lines is parsed for its schema and its number of rows. Each block is one piece.
    """

    format = "jsonl"
    columns_vary = True

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self._location = entry.location
        self._memory_mb = options.memory_mb
        self._encoding = options.encoding or detect_encoding(entry.location)
        kind = json_kind(entry.location, self._encoding)
        if kind == "other":
            may_be_one_row = bool(options.format) or not is_json(entry.location.name)
            check_is_no_document(entry.location, self._encoding, may_be_one_row=may_be_one_row)
        self._is_array = kind == "array"

        self._coercions = Coercions()
        self._survey_file()
        mixed = [name for name, inferred in self.types.items() if inferred.refusal or inferred.needs_cast]
        as_text = [name for name in mixed if _is_wanted_as_text(name, options)]
        if as_text or (mixed and any(block.has_nan for block in self._blocks)):
            self._coercions = Coercions(frozenset(mixed), frozenset(as_text))
            self._survey_file()
        for name, inferred in self.types.items():
            if inferred.refusal and name in mixed and name not in as_text:
                remedy = f"To keep each value as text, or as its JSON, use {option('dtype', {name: 'string'})}."
                self.types[name] = replace(inferred, remedy=remedy)

    def _survey_file(self) -> None:
        """Find the file's blocks, and the types of its columns."""
        cut = array_blocks if self._is_array else line_blocks
        surveyed = ordered_map(self._survey, cut(self._location, self._encoding), usable_cores())
        self._blocks = _with_shared_object_fields([block for block in surveyed if block.rows])
        if not self._blocks:
            raise SourceError(f"{self._location} has no rows.")
        types: Types = {}
        for block in self._blocks:
            types = appended_types(types, infer_schema(block.schema) | block.refusals, self.label)
        self.types = without_empty_parents(types)

    def _survey(self, block: LineBlock) -> _SurveyedBlock:
        """Parse a block, and return how to read it again."""
        rows = JsonLines(block.data, self._location, block.first_line, self._is_array)
        refusals: Types = {}
        arrow_survey = None if self._coercions.may_change(block.data) else survey_with_arrow(rows.lines)
        if arrow_survey is None:
            schema, row_count, refusals = survey_with_python(rows, self._coercions)
        else:
            schema, row_count = arrow_survey
        check_width(self._location, len(schema))
        return _SurveyedBlock(
            lines=replace(block, data=b""),
            schema=schema,
            refusals=refusals,
            rows=row_count,
            needs_python=arrow_survey is None,
            has_nan=b"NaN" in block.data,
        )

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        for block in self._blocks:
            yield Piece(
                source=self,
                key=block,
                rows=block.rows,
                record_bytes=block.lines.size_bytes + block.rows * scan.row_overhead_bytes,
                source_bytes=block.lines.source_bytes,
                follows=block.lines.follows,
            )

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return _LinesCursor(self._location, self._encoding)

    def read(self, request: Request) -> Batch:
        block = request.piece.key
        check_cells_fit(self.label, request.columns, block.rows, self._memory_mb)
        lines = JsonLines(request.piece.data, self._location, block.lines.first_line, self._is_array)
        fields = fields_with_only(request.columns, block.schema)
        if block.needs_python:
            table = read_with_python(lines, fields, self._coercions)
        else:
            table = read_with_arrow(lines.lines, fields)
        # The block may have none of the wanted keys, and a table without columns has no rows.
        return replace(Batch.from_arrow(table, lines.locate), rows=block.rows)


def _is_wanted_as_text(name: str, options: Options) -> bool:
    """Whether `dtype` casts a column to text, or did so in the dataset that is appended to."""
    earlier = options.earlier.features.get(name) if options.earlier else None
    if earlier and earlier.cast and earlier.is_text:
        return True
    return ColumnSelector([spec for spec, dtype in options.dtype if dtype == "string"]).may_pick(name)


def _with_shared_object_fields(blocks: list[_SurveyedBlock]) -> list[_SurveyedBlock]:
    """Give the objects in a column's lists the same fields in every block, though some blocks never show them all."""
    variants: dict[str, list[pa.Schema]] = {}
    for block in blocks:
        for field in block.schema:
            if _is_list_of_objects(field):
                variants.setdefault(field.name, []).append(pa.schema([field]))
    shared = {}
    for name, schemas in variants.items():
        with suppress(pa.ArrowException):  # Types that clash are reported by column.
            shared[name] = pa.unify_schemas(schemas).field(0)
    if not shared:
        return blocks

    def widened(field: pa.Field) -> pa.Field:
        return shared.get(field.name, field) if _is_list_of_objects(field) else field

    return [replace(block, schema=pa.schema(map(widened, block.schema))) for block in blocks]


def _is_list_of_objects(field: pa.Field) -> bool:
    return pa.types.is_list(field.type) and pa.types.is_struct(field.type.value_type)


class _LinesCursor:
    """An open file, from which the bytes of each block of lines are read as UTF-8."""

    def __init__(self, location: Location, encoding: str) -> None:
        self._stream = open_text(location, encoding)

    def fetch(self, piece: Piece) -> bytes:
        lines = piece.key.lines
        return self._stream.read(lines.offset, lines.size_bytes).tobytes()

    def close(self) -> None:
        self._stream.close()
