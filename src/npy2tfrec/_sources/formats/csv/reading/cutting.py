"""Cutting a file at the ends of rows, into segments that can be parsed apart."""

from collections.abc import Iterator, Mapping
from contextlib import closing

import numpy as np

from ....._format.schema import Feature
from ....._memory import allocate
from ....streams import Stream
from ..syntax import row_limit
from ..syntax.dialect import CR, LF
from ..syntax.quotes import NO_QUOTES, Quotes, find_quotes
from ..syntax.rows import footer_start, row_stops
from ..table import CsvTable
from .segment import CsvSegment

# Arrow's parser keeps an offset for each cell beside the text, and a number takes 8 bytes.
_CELL_OVERHEAD_BYTES = 4
#: The last row nearly always ends within so many bytes of the end, so these are searched first.
_TAIL_BYTES = 64 << 10


def cut_segments(
    table: CsvTable, overrides: Mapping[str, Feature], target_bytes: int, row_overhead_bytes: int
) -> Iterator[CsvSegment]:
    """Yield a table's rows in segments that take about `target_bytes` each as records.

    `overrides` has the columns whose type is fixed, and `row_overhead_bytes` is what a record adds to its values.
    """
    names = set(table.names)
    overrides = {name: override for name, override in overrides.items() if name in names}
    added_bytes_per_row = _CELL_OVERHEAD_BYTES * len(table.names) + row_overhead_bytes
    # Rows are this many times larger as records than as text, so one step of text makes about `target_bytes`.
    growth = 1 + added_bytes_per_row / max(1, table.row_bytes)
    step_bytes = max(1, int(target_bytes / growth))

    offset = table.data_offset
    line = table.first_data_line
    file_position = 0
    with closing(table.open()) as stream:
        stream.skip_to(offset)
        leftover = np.empty(0, np.uint8)
        is_last = False
        while not is_last:
            # What is left over doubles at each read, so that a very long row is not copied again and again.
            read_bytes = max(step_bytes, len(leftover))
            if stream.can_seek:  # One byte more than the file has is enough to find its end.
                read_bytes = min(read_bytes, table.file_bytes + 1)
            data, is_last = _read_after(leftover, stream, read_bytes)
            size_bytes = _segment_size(table, data, line, is_last=is_last)
            leftover = data[size_bytes:]
            if not size_bytes:
                continue

            data = data[:size_bytes]
            # Any bytes beyond one step belong to a very long row, which does not grow as the usual rows do.
            usual_bytes = min(size_bytes, step_bytes)
            segment = CsvSegment(
                table=table,
                overrides=overrides,
                offset=offset,
                size_bytes=size_bytes,
                first_line=line,
                next_line=line + int(np.count_nonzero(data == table.dialect.newline)),
                is_last=is_last,
                record_bytes=int(usual_bytes * growth) + size_bytes - usual_bytes,
                file_bytes=stream.file_position - file_position,
                needs_earlier_bytes=not stream.can_seek and offset > table.data_offset,
                data=data,
            )
            offset += size_bytes
            line = segment.next_line
            file_position = stream.file_position
            yield segment


def _read_after(leftover: np.ndarray, stream: Stream, read_bytes: int) -> tuple[np.ndarray, bool]:
    """Return `leftover` with the stream's next bytes after it, and whether the stream has ended."""
    data = allocate((len(leftover) + read_bytes,))
    data[: len(leftover)] = leftover
    received_bytes = stream.read_into(data[len(leftover) :])
    return data[: len(leftover) + received_bytes], received_bytes < read_bytes


def _segment_size(table: CsvTable, data: np.ndarray, first_line: int, *, is_last: bool) -> int:
    """Return how many of the bytes are rows that can be handed out. It is 0 if there is no such row yet."""
    stop = len(data) if is_last else _whole_rows_stop(table, data, first_line)
    if table.footer_rows:  # The file may end after any row, so as many rows as the footer has are always held back.
        stop = footer_start(data[:stop], table.dialect, table.footer_rows)
    if len(table.names) == 1 and stop:
        # In a single column, a blank line is a missing value, unless only blank lines follow it. So blank lines at the
        # end are held back for the next segment.
        stop = _stop_before_blank_lines(data, stop)
    return stop


def _whole_rows_stop(table: CsvTable, data: np.ndarray, first_line: int) -> int:
    """Return where the last row stops that is surely whole, although more bytes follow."""
    quotes = find_quotes(data, table.dialect)
    is_over_limit = len(data) > row_limit.MAX_ROW_BYTES
    latest_stop = len(data) - 1  # A CR at the very end may be half of a CRLF.
    # A quote that is still open may close later. Past the limit, --on-error skip gives up on it, to reject its row.
    gives_up_on_quote = is_over_limit and table.skip_bad_rows
    if quotes.unclosed is not None and not gives_up_on_quote:
        latest_stop = quotes.unclosed

    tail_start = max(0, latest_stop - _TAIL_BYTES)
    stop = _last_row_stop(data, quotes, tail_start, latest_stop) or _last_row_stop(data, quotes, 0, latest_stop)
    if not stop and is_over_limit:
        raise row_limit.row_too_long(str(table.location), first_line)
    return stop


def _last_row_stop(data: np.ndarray, quotes: Quotes, start: int, latest_stop: int) -> int:
    """Return the last position from `start` to `latest_stop` at which a row stops, or 0 if there is none."""
    line_ends = start + row_stops(data[start : latest_stop + 1], NO_QUOTES) - 1
    stops = quotes.outside(line_ends) + 1
    stops = stops[stops <= latest_stop]
    return int(stops[-1]) if len(stops) else 0


def _stop_before_blank_lines(data: np.ndarray, stop: int) -> int:
    """Return where the last line before `stop` that is not blank stops, or 0 if all are blank."""
    content_end = len(data[:stop].tobytes().rstrip(b"\r\n"))
    if not content_end:
        return 0
    ends_in_crlf = data[content_end : content_end + 2].tolist() == [CR, LF]
    line_end_bytes = 2 if ends_in_crlf else 1
    return min(stop, content_end + line_end_bytes)
