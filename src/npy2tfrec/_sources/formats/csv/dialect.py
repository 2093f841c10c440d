"""Which character separates a file's fields, judged on a sample from its start."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...._format.schema import MAX_COLUMNS
from .looks import looks_typed
from .rows import CR, LF, QUOTED_TEXT, WHITESPACE, Dialect, find_quotes, positions_of, row_stops

_CANDIDATES = ("\t", ";", "|", ",")  # The rarer a character is in text, the more a tie speaks for it.
_SAMPLE_ROWS = 200
_SCORED_CELLS = 400


@dataclass(frozen=True)
class SampleRow:
    """One of the first rows of a file, split into cells."""

    #: Where it starts and stops in the sample, and how many lines precede it.
    start: int
    stop: int
    line: int
    #: One character for each byte, until the encoding is settled.
    text: str
    cells: list[str]
    broken: bool = False
    #: How many cells it has beyond those in `cells`, which stops soon after the limit on columns.
    unsplit: int = 0

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#") and not self.text.startswith("#N/A")


@cache
def _cell_pattern(dialect: Dialect) -> re.Pattern[str]:
    delimiter, spaces = re.escape(dialect.delimiter), dialect.spaces.decode()
    if dialect.delimiter == WHITESPACE:
        return re.compile(rf'[ \t]*(?:"({QUOTED_TEXT})"(?![^ \t])|([^ \t]+))')
    lead = f"[{spaces}]*" if dialect.padded else ""
    return re.compile(rf'{delimiter}(?:{lead}"({QUOTED_TEXT})" *(?![^{delimiter}])|([^{delimiter}]*))')


def split_cells(text: str, dialect: Dialect) -> list[str]:
    spaced = dialect.delimiter == WHITESPACE
    if not (dialect.quoting and '"' in text):
        return re.findall(r"[^ \t]+", text) if spaced else [c.strip(" \t") for c in text.split(dialect.delimiter)]
    found = _cell_pattern(dialect).findall(text if spaced else dialect.delimiter + text)
    return [(inside.replace('""', '"') or bare).strip(" \t") for inside, bare in found]


def _up_to_the_limit(text: str, dialect: Dialect) -> tuple[str, int]:
    """A row cut off after one more cell than a table may have, and how many cells were cut off."""
    if len(text) < MAX_COLUMNS:
        return text, 0
    data = np.frombuffer(text.encode("latin-1"), np.uint8)
    spaced = dialect.delimiter == WHITESPACE
    marks = find_quotes(data, dialect).outside(positions_of(data, b" \t" if spaced else dialect.delimiter.encode()))
    if spaced:
        marks = marks[np.diff(marks, prepend=-1) > 1]
    return (text[: marks[MAX_COLUMNS]], len(marks) - MAX_COLUMNS) if len(marks) > MAX_COLUMNS else (text, 0)


def sample_rows(sample: bytes, dialect: Dialect, complete: bool) -> list[SampleRow]:
    """The first rows that are not blank. Comments at the top do not count towards the limit."""
    data = np.frombuffer(sample, np.uint8)
    quotes = find_quotes(data, dialect)
    stops = row_stops(data, quotes).tolist() + [len(sample)] * complete
    broken = set(np.searchsorted(stops, quotes.broken, side="right").tolist())
    rows: list[SampleRow] = []
    start = line = comments = 0
    for number, stop in enumerate(stops):
        if len(rows) >= _SAMPLE_ROWS + comments or (rows and not complete and stop > (quotes.unclosed or stop)):
            break
        text = sample[start:stop].decode("latin-1").rstrip("\r\n")
        if text.strip(" \t" + dialect.delimiter):
            head, unsplit = _up_to_the_limit(text, dialect)
            rows.append(SampleRow(start, stop, line, text, split_cells(head, dialect), number in broken, unsplit))
            comments += len(rows) == comments + 1 and text.startswith("#")
        line += sample.count(dialect.newline, start, stop)
        start = stop
    return rows


def without_comments(rows: list[SampleRow]) -> list[SampleRow]:
    first = next((number for number, row in enumerate(rows) if not row.is_comment), 0)
    return rows[first:]


def usual_width(rows: list[SampleRow]) -> int:
    """The commonest number of fields. A tie goes to the wider, since titles are narrow."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _score(rows: list[SampleRow]) -> tuple[float, float]:
    """How much rows look like a table, and the share of their cells that are numbers or dates."""
    rows = without_comments(rows)
    width = usual_width(rows)
    regular = [row for row in rows if len(row.cells) == width and not row.broken]
    cells = [cell for row in regular[-max(1, _SCORED_CELLS // width) :] for cell in row.cells[:_SCORED_CELLS] if cell]
    typed = sum(map(looks_typed, cells)) / max(1, len(cells))
    if width == 1 or not regular:
        return 0, typed
    return len(regular) / len(rows) + typed / 2 + (len(rows[0].cells) == width) / 4, typed


def _is_padded(sample: bytes, dialect: Dialect) -> bool:
    """Whether a space follows nearly every delimiter."""
    data = np.frombuffer(sample[: 1 << 16], np.uint8)
    quotes = find_quotes(data, replace(dialect, padded=True))
    following = data[quotes.outside(np.flatnonzero(data[:-1] == ord(dialect.delimiter))) + 1]
    following = following[~np.isin(following, (LF, CR, ord(dialect.delimiter)))]
    return len(following) > 0 and int(np.count_nonzero(following == ord(" "))) >= 0.9 * len(following)


def detect_dialect(
    sample: bytes, complete: bool, delimiter: str | None, quoting: bool | None
) -> tuple[Dialect, list[SampleRow]]:
    """The dialect that makes the best table of a sample, and its rows. `complete` says that it is the whole file."""
    newline = CR if sample.count(b"\r") > 2 * sample.count(b"\n") else LF

    def tried(candidate: str) -> tuple[Dialect, list[SampleRow]]:
        dialect = Dialect(candidate, quoting is not False, newline=newline)
        if candidate != WHITESPACE:
            dialect = replace(dialect, padded=_is_padded(sample, dialect))
        rows = sample_rows(sample, dialect, complete)
        if quoting is None and candidate == "\t" and any(row.broken for row in rows):
            # Tab-separated corpora often quote nothing, so that a quote is only text.
            plain = sample_rows(sample, unquoted := replace(dialect, quoting=False), complete)
            is_regular = len({len(row.cells) for row in plain}) == 1 and not all('"' in row.text for row in plain)
            # Quotes that only a backslash breaks do enclose fields, and are left for --escape.
            if is_regular and any(row.broken for row in sample_rows(sample.replace(b'\\"', b""), dialect, complete)):
                return unquoted, plain
        return dialect, rows

    if delimiter:
        return tried(delimiter)
    trials = [tried(candidate) for candidate in _CANDIDATES if candidate.encode() in sample]
    scores = [_score(rows) for _, rows in trials]
    best = max(range(len(trials)), key=lambda number: scores[number][0], default=None)
    score, typed = (0, 0) if best is None else scores[best]
    if (score < 1 or not typed) and (b" " in sample or b"\t" in sample):
        spaced = tried(WHITESPACE)
        spaced_score, spaced_typed = _score(spaced[1])
        body = without_comments(spaced[1])[-20:]
        # A date and its time are one value, and text has spaces too: only regular rows with numbers count.
        regular = len({len(row.cells) for row in body[len(body) // 2 :]}) == 1 and spaced_score >= 0.9
        regular &= not (score and any(cell.endswith((",", ";")) for cell in body[-1].cells))
        if regular and spaced_typed and spaced_score > score and not looks_typed(body[-1].text.strip()):
            return spaced
    if best is not None and score:
        return trials[best]
    # One column, unless the first row has more: then the rows under it are short, which is an error to report.
    for dialect, rows in trials:
        if rows and len(without_comments(rows)[0].cells) > 1:
            return dialect, rows
    dialect, rows = tried(",")
    return replace(dialect, padded=False), rows
