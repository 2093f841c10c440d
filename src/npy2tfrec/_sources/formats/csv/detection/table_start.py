"""Finding the row at which a file's table starts, below any titles and comments, and whether it is a header.

A *comment* is a row at the top that starts with #, and the *body* is all the rows below the comments. A *title* is a
row at the top of the body that is not part of the table, such as "Sales in 2024".
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ....._errors import SourceError
from ....._wording import option, several_options
from ..options import CsvOptions
from ..syntax.fields import split_cells
from ..values.looks import as_integer, looks_typed
from .first_row import RowVerdict, judge_first_row
from .sample import CsvSample
from .sample_rows import SampleRow, usual_width, without_top_comments

_MAX_TITLE_ROWS = 30


@dataclass(frozen=True)
class TableStart:
    """The top of a table."""

    #: The header, or else the first row of data.
    row: SampleRow
    has_header: bool
    #: The number of fields in a row.
    width: int
    #: How many of the last fields are there only because of trailing delimiters.
    optional_fields: int = 0
    #: Whether the header lacks a cell for a first column of row names, as R writes it.
    has_row_names: bool = False


class _JudgedRow(NamedTuple):
    """A row at which the table may start, and what that row seems to be."""

    row: SampleRow
    verdict: RowVerdict


def find_table_start(label: str, sample: CsvSample, options: CsvOptions) -> TableStart:
    """Return the top of the table in a sample. Where that could be one of two rows, refuse the file."""
    return _StartFinder(label, sample, options).find()


class _StartFinder:
    """The search for the top of one table, among the comments at the top of a sample and the rows below them."""

    def __init__(self, label: str, sample: CsvSample, options: CsvOptions) -> None:
        self._label = label
        self._sample = sample
        self._dialect = sample.dialect
        self._options = options
        self._body = without_top_comments(sample.rows)
        self._comments = sample.rows[: len(sample.rows) - len(self._body)]
        self._width = usual_width(self._body)
        #: The table's width without the columns at its right that are always empty.
        self._filled_width = max(row.filled_width for row in self._body if len(row.cells) == self._width)

    def find(self) -> TableStart:
        if self._has_row_names():
            header = replace(self._body[0], cells=["", *self._body[0].cells])
            return TableStart(header, has_header=True, width=self._width, has_row_names=True)

        title_count = self._count_titles() if self._options.may_skip_titles else 0
        first = _JudgedRow(self._body[title_count], self._judge_row(title_count))
        if title_count and first.verdict is not RowVerdict.NAMES:
            self._refuse_title_that_may_name_one_column(title_count)
            self._refuse_title_that_may_be_a_short_row(title_count)

        if self._comments and not self._options.may_skip_titles:
            first = self._start_at_first_comment()
        elif self._comments and not title_count and first.verdict is not RowVerdict.NAMES:
            first = self._header_in_last_comment(first.verdict) or first
        return self._start_at(first)

    def _start_at(self, first: _JudgedRow) -> TableStart:
        """Return the top of a table whose first row has been found."""
        row, verdict = first
        has_header = self._options.has_header
        if has_header is None:
            if verdict is RowVerdict.UNCLEAR:
                hint = f"Say which with {option('header', True)} or {option('header', False)}."
                raise self._cannot_tell(row, "is a header or a row of data", hint)
            has_header = verdict is not RowVerdict.DATA

        if not self._fits_table(row):
            return TableStart(row, has_header, width=len(row.cells))
        if not has_header:
            return TableStart(row, has_header, self._width)
        used_width = max(self._filled_width, row.filled_width)
        return TableStart(row, has_header, self._width, optional_fields=self._width - used_width)

    def _has_row_names(self) -> bool:
        """Return whether the table is as R writes it: each row starts with a distinct key that the header lacks.

        The header a,b above the rows 1,5,6 and 2,7,8 is an example.
        """
        if self._options.has_header is False or self._filled_width != self._width:
            return False
        names = self._body[0].cells
        rows = self._body[1:]
        if not rows or not all(names) or any(map(looks_typed, names)) or usual_width(rows) != len(names) + 1:
            return False
        keys = [row.cells[0] for row in rows]
        if len(set(keys)) < len(keys) or any(looks_typed(key) and as_integer(key) is None for key in keys):
            return False
        if self._judge_row(1) is RowVerdict.NAMES:  # Then the first row is a title.
            return False

        keys_start_at_one = keys[0] == "1"
        if all(row.text.startswith('"') for row in self._body):  # R quotes its names and row names.
            return len(names) > 1 or keys_start_at_one
        keys_are_words = not any(map(looks_typed, keys))
        if len(names) == 1 or not (keys_start_at_one or keys_are_words):
            return False
        return self._judge(["", *names], rows) is RowVerdict.NAMES

    def _count_titles(self) -> int:
        """Return how many rows are titles.

        In doubt the answer is 0. A title that is kept by mistake is reported, but a row that is skipped is lost unseen.
        """
        if not any(row.filled_width > 1 for row in self._body):
            return 0
        titles = []
        for row in self._body[:-1][:_MAX_TITLE_ROWS]:
            if self._fits_table(row) and not _is_lone_text(row):
                break
            titles.append(row)
        if not titles:
            return 0

        verdict_below = self._judge_row(len(titles))
        if verdict_below is RowVerdict.NAMES:
            return len(titles)
        if not all(map(_is_lone_text, titles)):
            return 0
        # A title that a spreadsheet padded with delimiters looks like a row with missing values, unless names follow.
        is_padded = any(map(self._fits_table, titles))
        if is_padded and verdict_below is not RowVerdict.PRESUMED_NAMES:
            return 0
        return len(titles)

    def _refuse_title_that_may_name_one_column(self, title_count: int) -> None:
        """Refuse the file if its title may be the name of its only column.

        That is so if each row below could be one value, such as 1,5 with a decimal comma, or some words with spaces.
        """
        title, *rows = self._body
        if title_count != 1 or self._options.has_header is not None or not _is_one_cell_right_above(title, rows[0]):
            return
        if self._dialect.is_spaced or all(looks_typed(row.text) for row in rows):
            skip_title = self._option_to_start_at(rows[0])
            hint = f"Use {skip_title} for a title. For one column, use {option('delimiter', 'tab')}."
            raise self._cannot_tell(title, "is a title or the name of the only column", hint)

    def _refuse_title_that_may_be_a_short_row(self, title_count: int) -> None:
        """Refuse the file if its last title may be a list of one item, above rows that are longer lists."""
        title = self._body[title_count - 1]
        rows = self._body[title_count:]
        if self._options.has_header or not _resembles_cells_below(title, rows):
            return
        # A delimiter that the file does not use leaves each line as one cell.
        absent_delimiter = "comma" if self._dialect.delimiter == "\t" else "tab"
        as_lines = several_options(delimiter=absent_delimiter, header=False, quoting=False)
        hint = f"Use {self._option_to_start_at(rows[0])} for a title. To keep each line as one text, use {as_lines}."
        raise self._cannot_tell(title, "is a title or the rows are lists of differing length", hint)

    def _start_at_first_comment(self) -> _JudgedRow:
        """Judge a comment at which --skip-rows starts the table. It loses its # unless it is data."""
        comment = self._comments[0]
        uncommented = self._uncommented(comment)
        verdict = self._judge(uncommented.cells, self._body)
        if self._comment_is_header(verdict):
            return _JudgedRow(uncommented, RowVerdict.NAMES)
        if self._options.has_header is False or verdict is RowVerdict.DATA:
            return _JudgedRow(comment, verdict)
        return _JudgedRow(uncommented, verdict)

    def _header_in_last_comment(self, verdict_below: RowVerdict) -> _JudgedRow | None:
        """Return the last comment if it is the header, as np.savetxt writes it, or None if it is only a comment.

        If that cannot be told, refuse the file. `verdict_below` is what the first row of the body seems to be.
        """
        comment = self._comments[-1]
        uncommented = self._uncommented(comment)
        if not self._text_of_comment(comment) or not self._fits_table(uncommented):
            return None
        verdict = self._judge(uncommented.cells, self._body)
        if self._comment_is_header(verdict):
            return _JudgedRow(uncommented, RowVerdict.NAMES)
        if verdict is RowVerdict.PRESUMED_NAMES and verdict_below is RowVerdict.DATA:
            return _JudgedRow(uncommented, verdict)

        may_be_data = not comment.text.startswith("# ")
        may_be_header = self._width > 1 and self._options.has_header is None
        if may_be_data or may_be_header:
            hint = (
                f"Use {option('skip_rows', self._sample.line_of(comment))} for a comment, "
                f"or {self._option_to_start_at(self._comments[0])} to keep it."
            )
            raise self._cannot_tell(comment, "is a comment or part of the table", hint)
        return None

    def _comment_is_header(self, verdict: RowVerdict) -> bool:
        if self._options.has_header is None:
            return verdict is RowVerdict.NAMES
        return self._options.has_header

    def _uncommented(self, comment: SampleRow) -> SampleRow:
        return replace(comment, cells=split_cells(self._text_of_comment(comment), self._dialect))

    def _text_of_comment(self, comment: SampleRow) -> str:
        """Return a comment without its #, unless the # is a whole cell and so may name a column."""
        if comment.text[1:].lstrip(" ").startswith(self._dialect.delimiter):
            return comment.text
        return comment.text.lstrip("# ")

    def _fits_table(self, row: SampleRow) -> bool:
        """Return whether a row has the table's width, apart from empty cells at its end."""
        return row.filled_width <= self._width and len(row.cells) >= self._filled_width and not row.has_broken_quote

    def _judge_row(self, number: int) -> RowVerdict:
        return self._judge(self._body[number].cells, self._body[number + 1 :])

    def _judge(self, cells: list[str], below: list[SampleRow]) -> RowVerdict:
        return judge_first_row(cells, below, self._options.null_tokens)

    def _option_to_start_at(self, row: SampleRow) -> str:
        return option("skip_rows", self._sample.line_of(row) - 1)

    def _cannot_tell(self, row: SampleRow, question: str, hint: str) -> SourceError:
        place = f"{self._label}, line {self._sample.line_of(row):,}"
        return SourceError(f"{place}: cannot tell whether {row.quoted_text} {question}.", hint)


def _is_lone_text(row: SampleRow) -> bool:
    return row.filled_width == 1 and not looks_typed(row.cells[0])


def _is_one_cell_right_above(title: SampleRow, row: SampleRow) -> bool:
    return len(title.cells) == 1 and title.stop == row.start


def _resembles_cells_below(title: SampleRow, rows: list[SampleRow]) -> bool:
    """Return whether one cell right above rows of text is so like their cells that it may be a short row."""
    cells_below = {cell for row in rows for cell in row.cells}
    if not _is_one_cell_right_above(title, rows[0]) or any(map(looks_typed, cells_below)):
        return False
    text = title.cells[0]
    if text in cells_below:
        return True

    next_cells = rows[0].cells
    usual_words = 2 if text.islower() else 1  # Two words in lower case are seldom a title.
    most_words = max(usual_words, *(len(cell.split()) for cell in next_cells))
    has_same_case = text[0].isupper() == next_cells[0][:1].isupper()
    return len(text.split()) <= most_words and has_same_case
