"""Finding the dialect that makes the best table of a file's first rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..syntax.dialect import CR, LF, SPACE, WHITESPACE, Dialect
from ..syntax.quotes import find_quotes
from ..values.looks import looks_typed
from .sample_rows import SampleRow, have_one_width, split_sample, usual_width, without_top_comments

_DELIMITERS = ("\t", ";", "|", ",")  # The first wins a tie, so those that are rarer in text come first.
_SCORED_CELLS = 400
#: The score of rows that all have one width, before anything else is counted in their favour.
_REGULAR_SCORE = 1
_MIN_WHITESPACE_SCORE = 0.9
_WHITESPACE_JUDGED_ROWS = 20
_PADDING_JUDGED_BYTES = 64 << 10
_MIN_PADDED_SHARE = 0.9


@dataclass(frozen=True)
class DialectTrial:
    """A dialect, and the rows that it makes of a sample."""

    dialect: Dialect
    rows: list[SampleRow]

    @cached_property
    def body(self) -> list[SampleRow]:
        """The rows below any comments at the top."""
        return without_top_comments(self.rows)

    @cached_property
    def score(self) -> float:
        """How much the rows look like a table. It is 0 for a single column.

        It is the share of regular rows, which have the usual width and no broken quote. Numbers and dates add up to a
        half, and a first row of the usual width adds a quarter.
        """
        if self._width == 1 or not self._regular_rows:
            return 0
        score = len(self._regular_rows) / len(self.body) + self.typed_share / 2
        if len(self.body[0].cells) == self._width:
            score += 1 / 4
        return score

    @cached_property
    def typed_share(self) -> float:
        """The share of the cells in the last regular rows that are numbers or dates."""
        row_count = max(1, _SCORED_CELLS // self._width)
        cells = [cell for row in self._regular_rows[-row_count:] for cell in row.cells[:_SCORED_CELLS] if cell]
        return sum(map(looks_typed, cells)) / max(1, len(cells))

    @cached_property
    def _width(self) -> int:
        return usual_width(self.body)

    @cached_property
    def _regular_rows(self) -> list[SampleRow]:
        return [row for row in self.body if len(row.cells) == self._width and not row.has_broken_quote]


class DialectDetector:
    """Tries dialects on the start of a file. `quoting` is what the user said of quotes, if anything."""

    def __init__(self, sample: bytes, *, quoting: bool | None, is_whole_file: bool) -> None:
        self._sample = sample
        self._quoting = quoting
        self._is_whole_file = is_whole_file
        self._newline = CR if sample.count(b"\r") > 2 * sample.count(b"\n") else LF

    def detect(self, delimiter: str | None) -> DialectTrial:
        """Return the best dialect with a given delimiter, or with any if that is None."""
        if delimiter:
            return self._try_delimiter(delimiter)
        trials = [self._try_delimiter(candidate) for candidate in _DELIMITERS if candidate.encode() in self._sample]
        best = max(trials, key=lambda trial: trial.score, default=None)

        is_convincing = best is not None and best.score >= _REGULAR_SCORE and best.typed_share > 0
        if not is_convincing and (b" " in self._sample or b"\t" in self._sample):
            spaced = self._try_delimiter(WHITESPACE)
            if _whitespace_wins(spaced, rival_score=best.score if best else 0):
                return spaced
        if best and best.score:
            return best

        # There is one column, unless the first row has more. Then the rows under it are short, which is an error.
        for trial in trials:
            if trial.rows and len(trial.body[0].cells) > 1:
                return trial
        one_column = self._try_delimiter(",")
        return DialectTrial(replace(one_column.dialect, padded=False), one_column.rows)

    def _try_delimiter(self, delimiter: str) -> DialectTrial:
        """Split the sample at a delimiter, with the padding and the quoting that suit it."""
        dialect = Dialect(delimiter, quoting=self._quoting is not False, newline=self._newline)
        if delimiter != WHITESPACE:
            dialect = replace(dialect, padded=self._is_padded(dialect))
        rows = self._split(self._sample, dialect)

        # Tab-separated corpora often quote nothing, so that a quote is only text.
        if self._quoting is None and delimiter == "\t" and _has_broken_quotes(rows):
            unquoted = replace(dialect, quoting=False)
            unquoted_rows = self._split(self._sample, unquoted)
            if self._quotes_are_text(dialect, unquoted_rows):
                return DialectTrial(unquoted, unquoted_rows)
        return DialectTrial(dialect, rows)

    def _quotes_are_text(self, dialect: Dialect, unquoted_rows: list[SampleRow]) -> bool:
        """Return whether a sample with broken quotes is a regular table once all quotes are taken for text."""
        if not have_one_width(unquoted_rows) or all('"' in row.text for row in unquoted_rows):
            return False
        # If the quotes are sound apart from \", they do enclose fields, and the file needs --escape instead.
        without_escaped_quotes = self._sample.replace(b'\\"', b"")
        return _has_broken_quotes(self._split(without_escaped_quotes, dialect))

    def _is_padded(self, dialect: Dialect) -> bool:
        """Return whether a space follows nearly every delimiter."""
        data = np.frombuffer(self._sample[:_PADDING_JUDGED_BYTES], np.uint8)
        delimiter = ord(dialect.delimiter)
        quotes = find_quotes(data, replace(dialect, padded=True))
        first_bytes = data[quotes.outside(np.flatnonzero(data[:-1] == delimiter)) + 1]
        first_bytes = first_bytes[~np.isin(first_bytes, (LF, CR, delimiter))]  # An empty field tells nothing.
        spaces = int(np.count_nonzero(first_bytes == SPACE))
        return len(first_bytes) > 0 and spaces >= _MIN_PADDED_SHARE * len(first_bytes)

    def _split(self, sample: bytes, dialect: Dialect) -> list[SampleRow]:
        return split_sample(sample, dialect, is_whole_file=self._is_whole_file)


def _has_broken_quotes(rows: list[SampleRow]) -> bool:
    return any(row.has_broken_quote for row in rows)


def _whitespace_wins(spaced: DialectTrial, rival_score: float) -> bool:
    """Return whether whitespace separates the fields. `rival_score` is the best score of the other delimiters.

    Text has spaces too, so only regular rows with numbers count.
    """
    if spaced.score < _MIN_WHITESPACE_SCORE or spaced.score <= rival_score or not spaced.typed_share:
        return False
    rows = spaced.body[-_WHITESPACE_JUDGED_ROWS:]
    if not have_one_width(rows[len(rows) // 2 :]):
        return False
    last_row = rows[-1]
    # In a row such as "1, 2, 3", the spaces only pad the real delimiter.
    if rival_score and any(cell.endswith((",", ";")) for cell in last_row.cells):
        return False
    return not looks_typed(last_row.text.strip())  # A date and its time are one value.
