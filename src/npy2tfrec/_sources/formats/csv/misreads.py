"""Checks that the start of a file is the table that it was taken for. Each refusal names a flag that settles it."""

import re
from collections.abc import Sequence

from ...._errors import SourceError, option, quoted
from ...._notes import Note
from ...._options.convert import Options
from ...base import check_width
from .dialect import SampleRow, usual_width, without_comments
from .header import Start, find_start, header_rows, rows_below
from .looks import looks_missing, looks_typed
from .rows import Dialect

_LFS_POINTER = re.compile(r"version https://(?:git-lfs|hawser)\.github\.com/spec/")
_MARKUP = re.compile(r"\s*(?:<!--.*?-->\s*)*<(?:!doctype\s|\?xml\s|(?:html|head|body)[\s>])", re.IGNORECASE | re.DOTALL)
_LIBSVM_ROW = re.compile(r"[-+.,\deE]+(?:[ \t]+(?:qid|0|[1-9]\d*):[-+.\deE]+)*\s*(?:#.*)?")
# Marks that seldom stand inside a value, and any run of punctuation that has one.
_SEPARATOR = re.compile(r"[+$<>]*[:~^#@!|;*=&\x01-\x08\x1c-\x1f][:~^#@!|;*=&+$<>]*?(?![:~^#@!|;*=&$<>])|<[A-Z]+>")
_MAX_HEADER_ROWS = 6
_JUDGED_ROWS, _JUDGED_COLUMNS = 20, 200


def checked_start(
    label: str, rows: list[SampleRow], dialect: Dialect, options: Options, first_line: int
) -> tuple[Start, list[SampleRow], list[Note]]:
    """The top of the table, the rows of its header, and notes. A check is left out where a flag has answered it."""
    if options.format is None:
        _check_format(label, rows)
    check_width(label, sorted(len(row.cells) + row.unsplit for row in rows)[len(rows) // 2])
    if options.delimiter is None:
        _check_delimiter(label, rows, dialect, first_line)
    has_header = True if options.header is None and options.header_rows else options.header
    start = find_start(label, rows, dialect, has_header, options.skip_rows is None, options.null)
    if not start.has_header:
        return start, [], []
    header = header_rows(rows, start, options.header_rows or 1, options.skip_rows is None)
    if options.header_rows is None:
        note = _check_second_header(label, rows, start, options.null, first_line)
    else:
        note = _check_header_rows(label, header, "header_rows" in options.assumed.get("inherited", ()), first_line)
    return start, header, [Note(note)] if note else []


def _is_regular(rows: list[SampleRow]) -> bool:
    return len(rows) > 1 and len(rows[0].cells) > 1 and len({len(row.cells) for row in rows}) == 1


def _check_format(label: str, rows: list[SampleRow]) -> None:
    """Refuses other kinds of text, which any delimiter would make some table of."""
    texts = [row.text.strip() for row in without_comments(rows)[:_JUDGED_ROWS]]
    if _LFS_POINTER.match(texts[0]):
        what, fix = "a Git LFS pointer, not the data", "Run `git lfs pull` to fetch the file."
    elif _MARKUP.match("\n".join(text[:1000] for text in texts)) and not _is_regular(rows):
        what, fix = "a web page or XML, not the data", "Download the raw file; the site may want you to sign in."
    elif ":" in "".join(texts) and all(map(_LIBSVM_ROW.fullmatch, texts)) and not all(map(_is_timed, texts)):
        what = "in the LIBSVM format, with index:value pairs"
        fix = (
            "Read it with sklearn.datasets.load_svmlight_file, save the matrix with scipy.sparse.save_npz and the "
            "labels with np.save, and convert those two files."
        )
    else:
        return
    raise SourceError(
        f"{label} is {what}.", f"{fix} If it is a table after all, say so with {option('format', 'csv')}."
    )


def _is_timed(text: str) -> bool:
    """Whether a row is a number and one time of day."""
    cells = text.split()
    return len(cells) == 2 and looks_typed(cells[1])


def _check_delimiter(label: str, rows: list[SampleRow], dialect: Dialect, first_line: int) -> None:
    """Refuses rows that all hold another separator equally often, if that makes a better table of them."""
    rows = without_comments(rows)[:_JUDGED_ROWS]
    width, last = usual_width(rows), rows[-1]
    for mark in dict.fromkeys(_SEPARATOR.findall(last.text[:1000])):
        if not mark.strip(dialect.delimiter) or len(rows) < 2 or len({row.text.count(mark) for row in rows}) > 1:
            continue
        cells = [cell.strip() for cell in last.text.split(mark)]
        gains_numbers = sum(map(looks_typed, cells)) > sum(map(looks_typed, last.cells))
        is_long = len(mark) > 1
        if (is_long or (gains_numbers and not looks_typed(last.text))) if width == 1 else (is_long and gains_numbers):
            kept = "whitespace" if dialect.delimiter == " " else dialect.delimiter.replace("\t", "tab")
            raise SourceError(
                f"{label}, line {first_line + rows[0].line:,}: the fields seem to be separated by {quoted(mark)}.",
                f"Use {option('delimiter', mark)}, or {option('delimiter', kept)} if that is only text.",
            )


def _typed_columns(rows: Sequence[SampleRow], null: tuple[str, ...]) -> list[int]:
    """The positions at which nearly all values are numbers or dates."""
    width = usual_width(list(rows))
    columns = zip(*(row.cells[:_JUDGED_COLUMNS] for row in rows if len(row.cells) == width), strict=True)
    values = ([cell for cell in column if not looks_missing(cell, null)] for column in columns)
    return [position for position, own in enumerate(values) if sum(map(looks_typed, own)) > 0.75 * len(own)]


def _check_second_header(
    label: str, rows: list[SampleRow], start: Start, null: tuple[str, ...], first_line: int
) -> str:
    """Refuses words between the names and the numbers, such as units. Gives a note where one word is all there is."""
    below = rows_below(rows, start.row)
    if len(below) < 3 or all(looks_typed(cell) for cell in below[0][1].cells[:_JUDGED_COLUMNS]):
        return ""
    body = [row for _, row in below[min(_MAX_HEADER_ROWS, len(below) - 2) :]]
    typed = _typed_columns(body[:8], null)
    words, count = list[str](), 0
    for number, row in below[:_MAX_HEADER_ROWS]:
        cells = [cell for at in typed if at < len(row.cells) and not looks_missing(cell := row.cells[at], null)]
        if not cells or any(map(looks_typed, cells)) or row.cells == start.row.cells or row is body[-1]:
            break
        words, count = words + cells, number
    # A word that comes again among the numbers, or a dash, marks a missing value.
    recurring = words and {cell for _, row in below[_MAX_HEADER_ROWS:] for cell in row.cells[:_JUDGED_COLUMNS]}
    if not (words := [word for word in words if word.strip("-.*") and word not in recurring]):
        return ""
    second = below[0][1]
    problem = (
        f"{label}, line {first_line + second.line:,}: {quoted(second.text.encode('latin-1'))} "
        "looks like a second row of the header, with words above numbers."
    )
    hint = f"Use {option('header_rows', count)} if so, or {option('header_rows', 1)} if it is data."
    if len(words) > 1 or sum(bool(cell.strip("-")) for cell in second.cells) == 1 < len(second.cells):
        raise SourceError(problem, hint)
    return f"{problem} {hint}"


def _check_header_rows(label: str, header: Sequence[SampleRow], is_inherited: bool, first_line: int) -> str:
    """A note if --header-rows takes a row of numbers, although the names above it need no second level.

    A count that is only inherited is refused instead, so that the file is tried without it.
    """
    names = header[0].cells
    row = next((row for row in header[1:] if any(map(looks_typed, row.cells))), None)
    if row is None or len(set(names)) < len(names) or not all(names[1:]):
        return ""
    problem = f"{label}, line {first_line + row.line:,} is read as part of the header, but has numbers."
    if is_inherited:
        raise SourceError(problem, f"Give {option('header_rows')}.")
    return f"{problem} Check {option('header_rows')}."


def is_unlike_data(start: Start, rows: list[SampleRow]) -> bool:
    """Whether no row of data would equal the header by chance, as a lone word or a few numbers might."""
    names = start.row.cells
    if len(names) == 1:
        return not looks_typed(names[0]) and looks_typed(rows[-1].text.strip())
    return len(names) > 3 or not all(looks_typed(name) for name in names if name)
