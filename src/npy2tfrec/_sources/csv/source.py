"""A CSV file: detected from a sample, then cut at row ends into parts that any thread can parse."""

import codecs
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from ..._arrow.batch import Remarks
from ..._arrow.inference import InferredType
from ..._codec.buffers import allocate
from ..._errors import SourceError, listed
from ..._options.convert import Options
from ..._storage import Entry
from ..base import Columns, Part, Report, Scan, Source, check_width
from ..streams import Stream
from ..text import AUTO, WINDOWS, detect_encoding, open_text, to_utf8
from . import dates
from .dialect import SampleRow, detect_dialect
from .header import Start, find_start, second_header
from .inference import PLAIN_INTEGERS, CellEvidence, CellOptions
from .part import CsvPart
from .rows import CR, LF, WHITESPACE, Dialect, find_quotes, row_stops
from .table import Table

MAX_ROW_BYTES = 256 << 20
_SAMPLE_BYTES = 64 << 10
_ENOUGH_SAMPLE_BYTES = 2 << 20
_DELIMITER_NAMES = {"\t": "tab", WHITESPACE: "whitespace"}
# Arrow's parser keeps an offset for each cell beside the text, and a number takes 8 bytes.
_CELL_BYTES = 4


def _too_long(label: str, line: int) -> SourceError:
    return SourceError(
        f"{label}, line {line:,}: the row does not end within the limit of {MAX_ROW_BYTES >> 20} MiB.",
        "Look there for a quote that is never closed, or use --no-quoting if quotes are only text.",
    )


class CsvFile(Source):
    format = "csv"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label, self.size_bytes = str(entry.location), entry.size_bytes
        encoding = options.encoding or detect_encoding(entry.location)
        if options.date_format:
            dates.pattern_of(dates.GIVEN, options.date_format)
        with closing(open_text(entry.location, encoding)) as stream:
            sample, offset, line, dialect, rows = self._sample(stream, options)
        check_width(self.label, sorted(len(row.cells) + row.unsplit for row in rows)[len(rows) // 2])
        start = find_start(self.label, rows, dialect, options.header, options.skip_rows is None, options.null)
        first_data = start.row.stop if start.has_header else start.row.start
        self._offset = offset + first_data
        self._first_line = 1 + line + sample.count(dialect.newline, 0, first_data)
        row_bytes = -(-(rows[-1].stop - start.row.start) // max(1, sum(r.start >= start.row.start for r in rows)))
        self.notes, self.ids = [], []
        cells = start.row.cells[: start.width] if start.has_header else []
        joined = np.frombuffer("\0".join(c.replace("\0", "") for c in cells).encode("latin-1"), np.uint8)
        header, header_encoding = to_utf8(joined, encoding, self.label, line + start.row.line + 1)
        names = self._name_columns(header.tobytes().decode().split("\0"), start)
        if second := second_header(rows, start, options.null):
            self.notes = [
                *self.notes,
                f"{self.label}, line {line + second.line + 1:,} looks like a second header, and makes numbers text. "
                f"To take the names from it, use --skip-rows {line + second.line}.",
            ]
        cell_options = CellOptions(options.null, options.date_format, options.decimal)
        skip = options.on_error == "skip"
        self._table = Table(
            entry.location, encoding, header_encoding, dialect, names, start.spare, cell_options, skip, row_bytes
        )
        unseen = CellEvidence(cell_options, {self._table.family: None})
        self.types = {name: replace(inferred, evidence=unseen) for name, inferred in self.types.items()}
        self._detected = {
            "delimiter": _DELIMITER_NAMES.get(dialect.delimiter, dialect.delimiter),
            "header": start.has_header,
            "skip_rows": line + start.row.line,
            "quoting": dialect.quoting,
        }

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        """Only the rows could settle the encoding and the decimal mark."""
        encoding, is_windows = self._table.encoding, (self.label, WINDOWS) in remarks
        if is_windows and (self.label, "utf-8") in remarks:
            raise SourceError(
                f"{self.label} mixes UTF-8 with another encoding.",
                "Mend it, or choose one for all of it with --encoding.",
            )
        formats = {(hints.format or {}).get(self._table.family, "") for hints in columns.values()}
        facts = self._detected | {
            "encoding": WINDOWS if is_windows else "utf-8" if encoding == AUTO else encoding,
            "decimal": "," if any(":comma" in one for one in formats) else ".",
        }
        # Plain ASCII so far does not prove UTF-8, nor do whole numbers prove a decimal point. And naming the
        # comma would turn any columns with points into text.
        has_points = any(":dot" in one for one in formats.difference(PLAIN_INTEGERS))
        unproven = [("skip_rows", 0), ("quoting", True), ("encoding", "utf-8"), ("decimal", "," if has_points else ".")]
        options = {
            name: None if (name, value) in (*unproven, ("decimal", ".")) else value for name, value in facts.items()
        }
        return Report([{"path": self.label, "format": self.format, **facts}], list(self.notes), options)

    def _sample(self, stream: Stream, options: Options) -> tuple[bytes, int, int, Dialect, list[SampleRow]]:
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
            delimiter = options.delimiter or (hint[1].decode("latin-1") if hint and hint[1].isascii() else None)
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
            raise SourceError(f"{self.label} has no rows.", "Check --skip-rows." if options.skip_rows else "")
        return sample, offset, line, dialect, rows

    def _name_columns(self, given: list[str], start: Start) -> tuple[str, ...]:
        given = [cell.strip() for cell in given] + [""] * (start.width - len(given))
        taken, renamed = set(given), []
        self.types = {}
        for position, cell in enumerate(given):
            name, copy = cell or f"c{position}", 1
            while name in self.types or (name != cell and name in taken):
                copy += 1
                name = f"{cell or f'c{position}'}_{copy}"
            self.types[name] = InferredType(unnamed=not cell)
            renamed += [name] * (cell not in ("", name))
        if renamed:
            self.notes = [f"{self.label} repeats column names; the later ones are now {listed(renamed)}."]
        if len(given) > 1 and not given[0] and all(given[1 : start.width - start.spare]) and given[1]:
            self.ids = list(self.types)[:1]
            self.notes = [*self.notes, "The first column has no name, like a pandas index: it is kept as an id."]
        return tuple(self.types)

    def parts(self, scan: Scan) -> Iterator[Part]:
        table = self._table
        overrides = {name: override for name, override in scan.type_overrides.items() if name in self.types}
        growth = 1 + (_CELL_BYTES * len(table.names) + scan.row_overhead_bytes) / max(1, table.row_bytes)
        step = max(1, int(scan.part_bytes / growth))
        offset, line, file_position = self._offset, self._first_line, 0
        with closing(open_text(table.location, table.encoding)) as stream:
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
                    yield CsvPart(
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
        if len(self._table.names) == 1 and stop:
            # A blank line is a missing value only if a value follows, so blank lines wait for the next part.
            content = len(data[:stop].tobytes().rstrip(b"\r\n"))
            stop = min(stop, content + 1 + (data[content : content + 2].tolist() == [CR, LF])) if content else 0
        return stop
