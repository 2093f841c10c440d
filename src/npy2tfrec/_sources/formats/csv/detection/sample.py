"""Reading enough of a file's start to judge its layout by."""

import codecs
import re
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ....._errors import SourceError
from ....._wording import option
from ....streams import Stream
from ..options import CsvOptions
from ..syntax import row_limit
from ..syntax.dialect import Dialect
from ..syntax.rows import footer_start
from .dialect import DialectDetector, DialectTrial
from .sample_rows import SampleRow

_FIRST_READ_BYTES = 64 << 10
_READ_GROWTH = 4
_ENOUGH_ROWS = 20
#: A sample of this size is enough with even one row, such as a header above very long rows.
_ENOUGH_BYTES = 2 << 20
_LINE_END = re.compile(rb"\r\n?|\n")
# Excel takes a first line such as sep=; to name the delimiter.
_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


@dataclass(frozen=True)
class CsvSample:
    """The first rows of a file, in the dialect that suits them best."""

    content: bytes
    #: How many bytes and lines of the file were skipped before `content`.
    skipped_bytes: int
    skipped_lines: int
    dialect: Dialect
    #: The rows that are not blank. There is at least one.
    rows: list[SampleRow]

    def line_of(self, row: SampleRow) -> int:
        """Return the line of the file on which a row starts, counted from 1."""
        return self.skipped_lines + row.line + 1


class _Preamble(NamedTuple):
    """What precedes a sample: a byte-order mark, and a sep= line or the lines that --skip-rows passes over."""

    size_bytes: int
    lines: int
    #: Whether the bytes that were read reach the end of the preamble.
    is_complete: bool
    #: The delimiter that a sep= line names.
    delimiter: str | None


def read_sample(stream: Stream, options: CsvOptions, delimiter: str | None) -> CsvSample:
    """Read more and more of a file until its dialect can be told.

    `delimiter` is the user's, as `Escapes` has rewritten it in the stream, or None if it is to be detected.
    """
    label = str(stream.location)
    head = b""
    head_bytes = _FIRST_READ_BYTES
    while True:
        head += stream.read(len(head), head_bytes - len(head)).tobytes()
        is_whole_file = len(head) < head_bytes
        preamble = _find_preamble(head, options.skip_rows or 0)
        content = head[preamble.size_bytes :] if preamble.is_complete else b""
        if is_whole_file and options.skip_footer:
            content = _without_footer(content, options.skip_footer)

        delimiter = delimiter or preamble.delimiter
        trial = _detect_if_enough(content, delimiter, quoting=options.quoting, is_whole_file=is_whole_file)
        if trial:
            break
        if head_bytes > row_limit.MAX_ROW_BYTES:
            raise row_limit.row_too_long(label, preamble.lines + 1)
        head_bytes = min(_READ_GROWTH * head_bytes, row_limit.MAX_ROW_BYTES + 1)

    if not trial.rows:
        hint = ""
        if options.skip_rows or options.skip_footer:
            hint = f"Check {option('skip_rows')} and {option('skip_footer')}."
        raise SourceError(f"{label} has no rows.", hint)
    return CsvSample(content, preamble.size_bytes, preamble.lines, trial.dialect, trial.rows)


def _find_preamble(head: bytes, skip_rows: int) -> _Preamble:
    position = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    delimiter = None
    sep_line = _SEP_LINE.match(head, position)
    if sep_line:
        skip_rows = max(skip_rows, 1)
        if sep_line[1].isascii():
            delimiter = sep_line[1].decode()

    lines = 0
    for line_end in islice(_LINE_END.finditer(head, position), min(skip_rows, len(head))):
        position = line_end.end()
        lines += 1
    return _Preamble(position, lines, is_complete=lines == skip_rows, delimiter=delimiter)


def _without_footer(content: bytes, footer_rows: int) -> bytes:
    """Remove the footer before the dialect is known, since a footer may look like anything."""
    return content[: footer_start(np.frombuffer(content, np.uint8), Dialect(","), footer_rows)]


def _detect_if_enough(
    content: bytes, delimiter: str | None, *, quoting: bool | None, is_whole_file: bool
) -> DialectTrial | None:
    """Return the best dialect with its rows, or None if more of the file is needed to tell."""
    is_large = len(content) > _ENOUGH_BYTES
    lines = content.count(b"\n") or content.count(b"\r")
    needed_lines = 1 if is_large else _ENOUGH_ROWS
    if not is_whole_file and lines < needed_lines:
        return None

    trial = DialectDetector(content, quoting=quoting, is_whole_file=is_whole_file).detect(delimiter)
    has_enough_rows = sum(not row.is_comment for row in trial.rows) >= _ENOUGH_ROWS
    if is_whole_file or has_enough_rows or (is_large and trial.rows):
        return trial
    return None
