"""A JSON Lines file as a source. Each block of its lines is parsed by Arrow if possible, and otherwise by Python."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from ...._columns.batch import Batch
from ...._columns.evidence import Types
from ...._columns.from_arrow import infer_schema
from ...._errors import SourceError
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._threads import ordered_map, usable_cores
from ...combine.concat import appended_types, without_empty_parents
from ...scan import Scan, check_width, fields_of
from ...source import Piece, PieceCursor, Request, SizedSource
from ...text import LineBlock, detect_encoding, line_blocks, open_text
from .arrow_parser import read_with_arrow, survey_with_arrow
from .python_parser import JsonLines, read_with_python, survey_with_python


@dataclass(frozen=True)
class _SurveyedBlock:
    """The key of a piece: a block of lines, and what a first reading of it found."""

    #: Where the lines lie. Their bytes are not kept.
    lines: LineBlock
    #: The schema that these lines alone have.
    schema: pa.Schema
    rows: int
    #: Whether Arrow cannot read the lines, or would misread them.
    needs_python: bool


class JsonLinesFile(SizedSource):
    """A file with a JSON object on each line.

    Opening it surveys it: each block of lines is parsed for its schema and its number of rows. Each block is one piece.
    """

    format = "jsonl"
    columns_vary = True

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self._location = entry.location
        self._encoding = options.encoding or detect_encoding(entry.location)
        self._blocks: list[_SurveyedBlock] = []
        for block, types in ordered_map(self._survey, line_blocks(entry.location, self._encoding), usable_cores()):
            self.types = appended_types(self.types, types, self.label) if self._blocks else types
            self._blocks.append(block)
        if not self._blocks:
            raise SourceError(f"{entry.location} has no rows.")
        self.types = without_empty_parents(self.types)

    def _survey(self, block: LineBlock) -> tuple[_SurveyedBlock, Types]:
        """Parse a block. Return how to read it again, and the types of its columns."""
        refusals: Types = {}
        arrow_survey = survey_with_arrow(block.data)
        if arrow_survey is None:
            schema, rows, refusals = survey_with_python(JsonLines(block.data, self._location, block.first_line))
        else:
            schema, rows = arrow_survey
        check_width(self._location, len(schema))
        surveyed = _SurveyedBlock(replace(block, data=b""), schema, rows, needs_python=arrow_survey is None)
        return surveyed, infer_schema(schema) | refusals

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
        lines = JsonLines(request.piece.data, self._location, block.lines.first_line)
        fields = [block.schema.field(name) for name in fields_of(request.columns, block.schema.names)]
        table = read_with_python(lines, fields) if block.needs_python else read_with_arrow(lines.data, fields)
        # The block may have none of the wanted keys, and a table without columns has no rows.
        return replace(Batch.from_arrow(table, lines.locate), rows=block.rows)


class _LinesCursor:
    """An open file, from which the bytes of each block of lines are read as UTF-8."""

    def __init__(self, location: Location, encoding: str) -> None:
        self._stream = open_text(location, encoding)

    def fetch(self, piece: Piece) -> bytes:
        lines = piece.key.lines
        return self._stream.read(lines.offset, lines.size_bytes).tobytes()

    def close(self) -> None:
        self._stream.close()
