"""Where a file's table starts, and whether its first row holds names."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise

from ...._errors import SourceError, option, quoted, several_options
from .dialect import SampleRow, split_cells, usual_width, without_comments
from .looks import as_integer, as_number, looks_like_numbers, looks_missing, looks_typed
from .rows import Dialect

_JUDGED_CELLS = 4000
_MAX_TITLE_ROWS = 30
# So many numbers are in order by chance once in 40,320 rows.
_RISING_CELLS = 8


class _Verdict(Enum):
    """What a first row is, going by the rows below it."""

    NAMES = "text above numbers"
    PRESUMED_NAMES = "distinct text above text"
    DATA = "like the rows below"
    UNCLEAR = "either"


@dataclass(frozen=True)
class Start:
    """The top of a table."""

    #: The header, or else the first row of data.
    row: SampleRow
    has_header: bool
    #: Fields in a row, and how many of the last are there only because of trailing delimiters.
    width: int
    spare: int
    #: Whether the header lacks a cell for a first column of row names, as R writes it.
    has_row_names: bool = False


def _steps(cells: list[str]) -> list[float]:
    """The differences between a row's numbers, if these only rise or only fall."""
    steps = [b - a for a, b in pairwise(value for value in map(as_number, cells) if value is not None)]
    return steps if all(step > 0 for step in steps) or all(step < 0 for step in steps) else []


def _is_axis(cells: list[str], rows: list[list[str]], numbers: list[tuple[str, list[str]]]) -> bool:
    """Whether a row may name its columns by position on an axis, as those of spectra and histograms do."""

    def is_even(steps: list[float]) -> bool:
        return len(steps) > 2 and max(steps) - min(steps) < 0.02 * abs(steps[0])

    def is_far(cell: str, column: list[str]) -> bool:
        value, values = as_number(cell), [value for value in map(as_number, column) if value is not None]
        low, high = min(values, default=0), max(values, default=0)
        return value is not None and len(values) > 1 and max(low - value, value - high) > 5 * (high - low) > 0

    if len(steps := _steps(cells)) < 2 or not rows:
        return False
    below = list(map(_steps, rows))
    return (
        (len(steps) + 1 >= _RISING_CELLS and all(len(own) + 1 < _RISING_CELLS for own in below))
        or (is_even(steps) and len(rows) > 2 and not any(map(is_even, below)))
        or all(is_far(cell, column) for cell, column in numbers)
    )


def _judge(cells: list[str], below: list[SampleRow], null: tuple[str, ...]) -> _Verdict:
    rows = [row.cells for row in below[: max(3, _JUDGED_CELLS // len(cells))] if len(row.cells) >= len(cells)]
    others = [row for row in rows if row != cells]
    # A header comes again where files were joined. That tells nothing against it, unless most rows come again.
    if len(cells) > 1 and 0 < len(others) < len(rows):
        copies = Counter(map(tuple, others))
        rows = others if 2 * sum(count == 1 for count in copies.values()) > len(others) else rows
    names, numbers, texts = 0, list[tuple[str, list[str]]](), list[tuple[str, list[str]]]()
    gaps: list[str] = []
    for position, cell in enumerate(cells):
        column = [row[position] for row in rows if not looks_missing(row[position], null)]
        is_typed = 2 * sum(map(looks_typed, column)) > len(column)
        if looks_missing(cell, null):
            gaps += [cell] * (is_typed and bool(cell or position))  # The first may be an index, which has no name.
        elif looks_typed(cell):
            numbers.append((cell, column))
        elif is_typed:
            names += 1
        else:
            texts.append((cell, column))
    if not numbers:
        if names:
            return _Verdict.NAMES
        recurring = any(cell in column or all(map(looks_like_numbers, [cell, *column[:3]])) for cell, column in texts)
        if recurring or any(gaps) or not texts:
            return _Verdict.DATA
        return _Verdict.UNCLEAR if gaps else _Verdict.PRESUMED_NAMES
    integers = [value for cell, _ in numbers if (value := as_integer(cell)) is not None]
    counting = len(integers) == len(numbers) and all(b == a + 1 for a, b in pairwise(integers))
    years = len(integers) == len(numbers) > 1 and all(1800 < a < b < 2200 for a, b in pairwise(integers))
    if names:
        # One number counts nothing: it may be the first row's value beside a stray word.
        numbered = counting and (len(integers) > 1 or integers[0] == 0 or 1800 < integers[0] < 2200)
        return _Verdict.NAMES if numbered or years or names > len(numbers) else _Verdict.UNCLEAR
    if not (years or (counting and integers[0] == 0 and not texts and cells[-1])):
        return _Verdict.UNCLEAR if _is_axis(cells, rows, numbers) else _Verdict.DATA
    # pandas names columns 0, 1, 2, and tables by year name them 2019, 2020. Either might be data too.
    values = [[as_integer(value) for value in column] for _, column in numbers]
    if not cells[0] or any(column and set(column) == {None} for column in values):
        return _Verdict.NAMES
    if len(numbers) == 1:
        return _Verdict.DATA
    seen = [[value for value in column if value is not None] for column in values]
    if years:
        return _Verdict.DATA if all(1800 < v < 2200 for column in seen for v in column) else _Verdict.NAMES
    return _Verdict.UNCLEAR if len(integers) < 4 or (seen[0] and seen[0][0] == len(integers)) else _Verdict.NAMES


def _filled(row: SampleRow) -> int:
    """Its fields, without empty ones at the end."""
    return max((position + 1 for position, cell in enumerate(row.cells) if cell), default=0)


def find_start(
    label: str, rows: list[SampleRow], dialect: Dialect, header: bool | None, skip_titles: bool, null: tuple[str, ...]
) -> Start:
    """`header` is what the user said of one, and `skip_titles` whether the table may start below the first row."""
    body = without_comments(rows)
    comments, width = rows[: len(rows) - len(body)], usual_width(body)
    named_width = max((_filled(row) for row in body if len(row.cells) == width), default=width)

    def verdict(number: int) -> _Verdict:
        return _judge(body[number].cells, body[number + 1 :], null)

    def fits(row: SampleRow) -> bool:
        return _filled(row) <= width and len(row.cells) >= named_width and not row.broken

    def unclear(row: SampleRow, question: str, hint: str) -> SourceError:
        text = quoted(row.text.encode("latin-1"))
        return SourceError(f"{label}, line {row.line + 1:,}: cannot tell whether {text} {question}.", hint)

    if header is not False and named_width == width and _has_row_names(body, null):
        return Start(replace(body[0], cells=["", *body[0].cells]), True, width, 0, has_row_names=True)
    first = _after_titles(body, fits, verdict) if skip_titles else 0
    row, judged = body[first], verdict(first)
    if first == 1 and judged is not _Verdict.NAMES and len(body[0].cells) == 1 and body[0].stop == row.start:
        one_column = dialect.is_spaced or all(looks_typed(r.text) for r in body[1:])
        if one_column and header is None:
            hint = f"Use {option('skip_rows', 1)} for a title. For one column, use {option('delimiter', 'tab')}."
            raise unclear(body[0], "is a title or the name of the only column", hint)
    if first and not header and judged is not _Verdict.NAMES and _is_an_item(body[first - 1], body[first:]):
        as_lines = several_options(
            delimiter="comma" if dialect.delimiter == "\t" else "tab", header=False, quoting=False
        )
        hint = f"Use {option('skip_rows', row.line)} for a title. To keep each line as one text, use {as_lines}."
        raise unclear(body[first - 1], "is a title or the rows are lists of differing length", hint)
    if comments and (judged is not _Verdict.NAMES or not skip_titles):
        # np.savetxt writes its header as a comment.
        last = comments[-1] if skip_titles else comments[0]
        text = last.text if last.text[1:].lstrip(" ").startswith(dialect.delimiter) else last.text.lstrip("# ")
        candidate = replace(last, cells=split_cells(text, dialect))
        if not skip_titles or (not first and text and fits(candidate)):
            candidate_verdict = _judge(candidate.cells, body, null)
            if header or (header is None and candidate_verdict is _Verdict.NAMES):
                row, judged = candidate, _Verdict.NAMES
            elif not skip_titles:
                row, judged = (
                    (last if header is False or candidate_verdict is _Verdict.DATA else candidate),
                    candidate_verdict,
                )
            elif candidate_verdict is _Verdict.PRESUMED_NAMES and judged is _Verdict.DATA:
                row, judged = candidate, candidate_verdict
            elif last.text[1:2] != " " or (width > 1 and header is None):
                hint = (
                    f"Use {option('skip_rows', last.line + 1)} for a comment, "
                    f"or {option('skip_rows', comments[0].line)} to keep it."
                )
                raise unclear(last, "is a comment or part of the table", hint)
    if header is None and judged is _Verdict.UNCLEAR:
        raise unclear(
            row,
            "is a header or a row of data",
            f"Say which with {option('header', True)} or {option('header', False)}.",
        )
    has_header = judged is not _Verdict.DATA if header is None else header
    if not fits(row) or (has_header and len(row.cells) < width and len(row.cells) < named_width):
        return Start(row, has_header, len(row.cells), 0)
    used = max(named_width, _filled(row)) if has_header else width
    return Start(row, has_header, width, width - used)


def _has_row_names(body: list[SampleRow], null: tuple[str, ...]) -> bool:
    """Whether names stand above rows that each have one more field, the first of which tells them apart."""
    names, rows = body[0].cells, body[1:]
    if not rows or not all(names) or any(map(looks_typed, names)) or usual_width(rows) != len(names) + 1:
        return False
    keys, is_quoted = [row.cells[0] for row in rows], all(row.text.startswith('"') for row in body)
    if len(set(keys)) < len(keys) or any(looks_typed(key) and as_integer(key) is None for key in keys):
        return False
    if _judge(rows[0].cells, rows[1:], null) is _Verdict.NAMES:  # Then the first row is a title.
        return False
    if is_quoted:
        return len(names) > 1 or keys[0] == "1"
    is_keyed = keys[0] == "1" or not any(map(looks_typed, keys))
    return len(names) > 1 and is_keyed and _judge(["", *names], rows, null) is _Verdict.NAMES


def _is_an_item(title: SampleRow, rows: list[SampleRow]) -> bool:
    """Whether a lone cell right above rows of text is so like their cells that it may be a short row."""
    cells, text = {cell for row in rows for cell in row.cells}, title.cells[0]
    if len(title.cells) > 1 or title.stop != rows[0].start or any(map(looks_typed, cells)):
        return False
    words = max(1 + text.islower(), *(len(cell.split()) for cell in rows[0].cells))
    return text in cells or (len(text.split()) <= words and text[0].isupper() == rows[0].cells[0][:1].isupper())


def rows_below(rows: list[SampleRow], top: SampleRow) -> list[tuple[int, SampleRow]]:
    """The rows under `top`, each with its number if `top` is 1. Blank lines count, since units may all be blank."""
    below, number = [], 1
    for above, row in pairwise([top, *(row for row in rows if row.start > top.start)]):
        number += max(1, row.line - above.line - above.text.count("\n"))
        below.append((number, row))
    return below


def header_rows(rows: list[SampleRow], start: Start, count: int, skip_titles: bool) -> list[SampleRow]:
    """The rows of a header that has `count`. Its upper levels may have been taken for titles, being nearly blank."""
    tops = [start.row]
    if skip_titles:
        tops += [row for row in reversed(rows) if row.start < start.row.start and len(row.cells) == start.width]
    headers = [[top, *(row for number, row in rows_below(rows, top) if number <= count)] for top in tops[:count]]
    wordy = (own for own in headers if not any(looks_typed(cell) for row in own[1:] for cell in row.cells))
    return next((own for own in wordy if own[-1].start >= start.row.start), headers[0])


def _after_titles(body: list[SampleRow], fits: Callable[[SampleRow], bool], verdict: Callable[[int], _Verdict]) -> int:
    """How many rows are titles. In doubt none, since a wrong start is then reported instead of passed over."""

    def is_lone_text(row: SampleRow) -> bool:
        return _filled(row) == 1 and not looks_typed(row.cells[0])

    if not any(_filled(row) > 1 for row in body):
        return 0
    titles = 0
    while titles < min(_MAX_TITLE_ROWS, len(body) - 1) and (is_lone_text(body[titles]) or not fits(body[titles])):
        titles += 1
    if not titles or verdict(titles) is _Verdict.NAMES:
        return titles
    lone = all(map(is_lone_text, body[:titles]))
    # A title that a spreadsheet padded with delimiters looks like a row with gaps, unless names follow it.
    padded = any(map(fits, body[:titles]))
    return titles if lone and (not padded or verdict(titles) is _Verdict.PRESUMED_NAMES) else 0
