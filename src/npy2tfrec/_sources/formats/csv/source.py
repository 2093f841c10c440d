"""A CSV file: detected from a sample, then cut at row ends into parts that any thread can parse."""

import codecs
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from ...._columns.batch import Remarks
from ...._columns.buffers import allocate
from ...._columns.evidence import InferredType
from ...._errors import SourceError, listed, option
from ...._notes import Note
from ...._options.convert import Options, picks
from ...._storage import Entry
from ...base import Columns, Part, Report, Scan, Source
from ..streams import Stream
from ..text import check_utf8, detect_encoding, open_text
from . import dates, misreads, totals
from .dialect import SampleRow, detect_dialect
from .escapes import Escapes
from .header import Start
from .inference import PLAIN_INTEGERS, CellEvidence, CellOptions
from .names import distinct_names, join_levels
from .part import CsvPart
from .rows import CR, LF, WHITESPACE, Dialect, find_quotes, footer_start, row_stops
from .table import Table

MAX_ROW_BYTES = 256 << 20
_SAMPLE_BYTES = 64 << 10
_ENOUGH_SAMPLE_BYTES = 2 << 20
_DELIMITER_NAMES = {"\t": "tab", WHITESPACE: "whitespace"}
_DELIMITERS = {name: delimiter for delimiter, name in _DELIMITER_NAMES.items()}
# Arrow's parser keeps an offset for each cell beside the text, and a number takes 8 bytes.
_CELL_BYTES = 4


def _too_long(label: str, line: int) -> SourceError:
    return SourceError(
        f"{label}, line {line:,}: the row does not end within the limit of {MAX_ROW_BYTES >> 20} MiB.",
        f"Look there for a quote that is never closed, or use {option('quoting', False)} if quotes are only text.",
    )


class CsvFile(Source):
    format = "csv"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label, self.size_bytes = str(entry.location), entry.size_bytes
        assumed, escapes = options.assumed, Escapes(options.delimiter, options.escape)
        encoding = options.encoding or detect_encoding(entry.location, assumed.get("encoding"))
        if options.date_format:
            dates.pattern_of(dates.GIVEN, options.date_format)
        with closing(open_text(entry.location, encoding, escapes.transform)) as stream:
            sample, offset, line, dialect, rows = self._sample(stream, options, escapes.plain_delimiter)
        start, header, self.notes = misreads.checked_start(self.label, rows, dialect, options, line + 1)
        first_data = header[-1].stop if header else start.row.start
        self._offset = offset + first_data
        self._first_line = 1 + line + sample.count(dialect.newline, 0, first_data)
        self._footer_rows, self._may_end_in_totals = options.skip_footer, options.skip_footer is None
        row_bytes = -(-(rows[-1].stop - start.row.start) // max(1, sum(r.start >= start.row.start for r in rows)))

        cells = [cell for row in header for cell in (row.cells + [""] * start.width)[: start.width]]
        cell_bytes = [cell.replace("\0", "").encode("latin-1") for cell in cells]
        check_utf8(b", ".join(cell_bytes), self.label, line + start.row.line + 1)
        cells = [escapes.restore(cell.decode()).strip() for cell in cell_bytes]
        levels = tuple(tuple(cells[row * start.width : (row + 1) * start.width]) for row in range(len(header)))
        names = self._name_columns(join_levels(levels) if levels else [""] * start.width, start)
        arrays = frozenset(name for name in names if picks(options.array, name, names))

        earlier = assumed.get("decimal"), _DELIMITERS.get(assumed.get("delimiter", ""), assumed.get("delimiter"))
        cell_options = CellOptions(options.null, options.date_format, options.decimal, *earlier)
        self._table = Table(
            location=entry.location,
            encoding=encoding,
            escapes=escapes,
            dialect=dialect,
            names=names,
            header=levels if options.header_rows != 1 and misreads.is_unlike_data(start, rows) else (),
            arrays=arrays,
            spare=start.spare,
            cell_options=cell_options,
            skip_bad_rows=options.on_error == "skip",
            row_bytes=row_bytes,
        )
        unseen = CellEvidence(cell_options, {self._table.family: None})
        self.types = {n: one if n in arrays else replace(one, evidence=unseen) for n, one in self.types.items()}
        delimiter = options.delimiter or dialect.delimiter
        self._detected = {
            "delimiter": _DELIMITER_NAMES.get(delimiter, delimiter),
            "header": start.has_header,
            "skip_rows": line + (header[0] if header else start.row).line,
            "quoting": dialect.quoting,
        }
        # What is assumed is recorded, so that a dataset made like this one assumes it too.
        given = {key: getattr(options, key) for key in ("header_rows", "skip_footer", "escape")}
        given["assumed"] = {key: assumed[key] for key in ("encoding", "decimal", "delimiter") if assumed.get(key)}
        self._given = {key: value for key, value in given.items() if value}

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        """Only the rows could settle the decimal mark."""
        formats = {(hints.format or {}).get(self._table.family, "") for hints in columns.values()}
        facts = self._detected | {
            "encoding": self._table.encoding,
            "decimal": "," if any(":comma" in one for one in formats) else ".",
        }
        # Whole numbers do not prove a decimal point, and naming the comma would make text of columns with points.
        has_points = any(":dot" in one for one in formats.difference(PLAIN_INTEGERS))
        unproven = [("skip_rows", 0), ("quoting", True), ("encoding", "utf-8"), ("decimal", "," if has_points else ".")]
        options = {
            name: None if (name, value) in (*unproven, ("decimal", ".")) else value for name, value in facts.items()
        }
        return Report([{"path": self.label, "format": self.format, **facts, **self._given}], list(self.notes), options)

    def _sample(
        self, stream: Stream, options: Options, delimiter: str | None
    ) -> tuple[bytes, int, int, Dialect, list[SampleRow]]:
        """Enough of the file to judge it by, the bytes and lines skipped before that, and its rows."""
        content, size = b"", _SAMPLE_BYTES
        while True:
            content += stream.read(len(content), size - len(content)).tobytes()
            complete = len(content) < size
            offset, line = len(codecs.BOM_UTF8) * content.startswith(codecs.BOM_UTF8), 0
            ends = re.compile(rb"\r\n?|\n").finditer(content, offset)
            hint = re.compile(rb'"?sep=([^\r\n])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE).match(content, offset)
            skipped = max(options.skip_rows or 0, bool(hint))
            for line, end in zip(range(1, skipped + 1), ends, strict=False):  # noqa: B007
                offset = end.end()
            sample = content[offset:] if line == skipped else b""
            if complete and options.skip_footer:  # A footer may look like anything.
                sample = sample[: footer_start(np.frombuffer(sample, np.uint8), Dialect(","), options.skip_footer)]
            delimiter = delimiter or (hint[1].decode("latin-1") if hint and hint[1].isascii() else None)
            lines = sample.count(b"\n") or sample.count(b"\r")
            if complete or lines >= (2 if len(sample) > _ENOUGH_SAMPLE_BYTES else 20):
                dialect, rows = detect_dialect(sample, complete, delimiter, options.quoting)
                plenty = sum(not row.is_comment for row in rows) >= 20
                if complete or plenty or (len(sample) > _ENOUGH_SAMPLE_BYTES and rows):
                    break
            elif lines == 1 and len(sample) > _ENOUGH_SAMPLE_BYTES:  # A header above a very long row.
                dialect, rows = detect_dialect(sample, False, delimiter, options.quoting)
                if rows:
                    break
            if size > MAX_ROW_BYTES:
                raise _too_long(self.label, line + 1)
            size = min(4 * size, MAX_ROW_BYTES + 1)
        if not rows:
            raise SourceError(
                f"{self.label} has no rows.",
                f"Check {option('skip_rows')} and {option('skip_footer')}."
                if options.skip_rows or options.skip_footer
                else "",
            )
        return sample, offset, line, dialect, rows

    def _name_columns(self, given: list[str], start: Start) -> tuple[str, ...]:
        """Also sets `types` and `ids`."""
        named = list(zip(distinct_names(given), given, strict=True))
        self.types = {name: InferredType(unnamed=not cell) for name, cell in named}
        if renamed := [name for name, cell in named if cell not in ("", name)]:
            self.notes = [
                *self.notes,
                Note(f"{self.label} repeats column names; the later ones are now {listed(renamed)}."),
            ]
        if len(given) > 1 and not given[0] and all(given[1 : start.width - start.spare]) and given[1]:
            like = "R's row names" if start.has_row_names else "a pandas index"
            self.ids = list(self.types)[:1]
            self.notes = [*self.notes, Note(f"The first column has no name, like {like}: it is kept as an id.")]
        return tuple(self.types)

    def parts(self, scan: Scan) -> Iterator[Part]:
        table, tail = self._table, b""
        tail_bytes = 2 * (totals.TAIL_ROWS + 1) * table.row_bytes
        for part, line in self._cut(scan):
            if self._may_end_in_totals and part.data is not None:
                tail = (tail + part.data[-tail_bytes:].tobytes())[-tail_bytes:]
                if part.is_last:  # Before it is handed out, since a dry run asks for no more.
                    totals.check_last_row(table, tail, line, (own for own, _ in self._cut(scan)))
                    self._may_end_in_totals = False
            yield part

    def _cut(self, scan: Scan) -> Iterator[tuple[CsvPart, int]]:
        """The parts, each with the line that follows it."""
        table = self._table
        overrides = {name: override for name, override in scan.type_overrides.items() if name in self.types}
        growth = 1 + (_CELL_BYTES * len(table.names) + scan.row_overhead_bytes) / max(1, table.row_bytes)
        step = max(1, int(scan.part_bytes / growth))
        offset, line, file_position = self._offset, self._first_line, 0
        with closing(table.open()) as stream:
            stream.read(offset, 0)
            rest, ended = np.empty(0, np.uint8), False
            while not ended:
                more = max(step, len(rest)) if not stream.can_seek else min(max(step, len(rest)), self.size_bytes + 1)
                data = allocate((len(rest) + more,))
                data[: len(rest)] = rest
                got = stream.read_into(data[len(rest) :])
                data, ended = data[: len(rest) + got], got < more
                cut = self._last_row_stop(data, ended, line)
                data, rest = data[:cut], data[cut:]
                if cut:
                    part = CsvPart(
                        table=table,
                        overrides=overrides,
                        data=data,
                        offset=offset,
                        size_bytes=cut,
                        first_line=line,
                        is_last=ended,
                        rows=None,
                        record_bytes=int(min(cut, step) * growth) + max(0, cut - step),
                        source_bytes=stream.file_position - file_position,
                        follows=not stream.can_seek and offset > self._offset,
                    )
                    offset, file_position = offset + cut, stream.file_position
                    line += int(np.count_nonzero(data == table.dialect.newline))
                    yield part, line

    def _last_row_stop(self, data: np.ndarray, ended: bool, line: int) -> int:
        """Where the last row that is surely whole stops; 0 if there is none yet."""
        dialect, stop = self._table.dialect, len(data)
        if not ended:
            quotes = find_quotes(data, dialect)
            stop -= 1  # A CR at the very end may be half of a CRLF.
            if quotes.unclosed is not None and (len(data) <= MAX_ROW_BYTES or not self._table.skip_bad_rows):
                stop = quotes.unclosed
            for start in (max(0, stop - _SAMPLE_BYTES), 0):
                stops = (
                    quotes.outside(row_stops(data[start : stop + 1], find_quotes(data[:0], dialect)) + start - 1) + 1
                )
                if len(stops := stops[stops <= stop]):
                    break
            stop = int(stops[-1]) if len(stops) else 0
            if not stop and len(data) > MAX_ROW_BYTES:
                raise _too_long(self.label, line)
        if self._footer_rows:  # Any rows may be the last, so that many always wait for the next part.
            stop = footer_start(data[:stop], dialect, self._footer_rows)
        if len(self._table.names) == 1 and stop:
            # A blank line is a missing value only if a value follows, so blank lines wait for the next part.
            content = len(data[:stop].tobytes().rstrip(b"\r\n"))
            stop = min(stop, content + 1 + (data[content : content + 2].tolist() == [CR, LF])) if content else 0
        return stop
