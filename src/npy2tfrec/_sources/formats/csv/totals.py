"""Telling a last row of totals from a last row of data.

The end of every file is looked at. Only if that raises a doubt is the file read once more, to add up its columns.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import pyarrow as pa

from ...._columns.buffers import TEXT, strings_from
from ...._errors import SourceError, option, quoted
from .cells import Cells
from .dialect import split_cells
from .looks import as_number
from .numbers import ANY_AMOUNT
from .part import CsvPart
from .table import Table

#: How many rows before the last it is compared with.
TAIL_ROWS = 12
_JUDGED_COLUMNS = 24
_LABEL = re.compile(
    r"(?i)\W*(?:\w+ )?(?:(?:sub)?tota+l\w{0,2}|totaux|su[m]{1,2}[ae]?|gesamt\w*|insgesamt|all|overall|razem|итого|всего"
    r"|合计|合計|总计)\b.{0,20}"
)
_FORMATS = ("float:dot+", "float:comma+")


def check_last_row(table: Table, tail: bytes, line: int, parts: Iterable[CsvPart]) -> None:
    """`tail` is the end of the file's rows, and stops on `line`. `parts` are all of them, and are seldom read."""
    content = tail.rstrip(b" \t\r\n" + table.dialect.delimiter.encode())
    line -= tail.count(table.dialect.newline, len(content))
    texts = [text.decode(errors="replace") for text in content.splitlines()[-TAIL_ROWS - 1 :] if text]
    width = min(len(table.names), _JUDGED_COLUMNS)
    rows = [(split_cells(text[:2000], table.dialect) + [""] * width)[:width] for text in texts]
    if len(rows) < 3:
        return
    *above, last = rows
    columns = list(zip(last, zip(*above, strict=True), strict=True))
    has_label = any(_LABEL.fullmatch(cell) and cell not in column for cell, column in columns)
    amounts = {
        name: (cell, column)
        for name, (cell, column) in zip(table.names, columns, strict=False)
        if (as_number(cell) is not None or (has_label and re.search(r"\d", cell))) and name not in table.arrays
    }
    if not amounts or not (has_label or 2 * sum(_towers(*own) for own in amounts.values()) >= len(amounts)):
        return
    count, ratios = _ratios(table, {name: cell for name, (cell, _) in amounts.items()}, parts)
    if has_label:  # Its figures may be rounded, or take in rows that the file leaves out.
        is_total = any(abs(ratio - 1) < 2e-3 for ratio in ratios) or (min(ratios, default=0) > 1 and count > 3)
    else:  # Among a few small numbers, one may well be the sum of the others.
        sums = sum(abs(ratio - 1) < 1e-6 for ratio in ratios)
        lacks_key = not last[0] and all(row[0] for row in above)
        is_total = sums > 0 and 2 * sums >= len(ratios) and count > (3 if sums > 1 or lacks_key else 5)
    if is_total:
        text = quoted(table.escapes.restore(texts[-1], as_written=True))
        raise SourceError(
            f"{table.location}, line {line:,}: {text} looks like the totals of the rows above it.",
            f"Leave it out with {option('skip_footer', 1)}, or keep it as data with {option('skip_footer', 0)}.",
        )


def _towers(cell: str, column: tuple[str, ...]) -> bool:
    """Whether a number is as large as those above it together, and not just the next step, as in 1, 2, 3."""
    values = [as_number(text) or 0 for text in (*column, cell)]
    if len({round(b - a, 9) for a, b in pairwise(values)}) == 1:
        return False
    sizes = [abs(value) for value in map(as_number, column) if value]
    return len(sizes) > 1 and abs(as_number(cell) or 0) >= 0.999 * sum(sizes)


def _ratios(table: Table, last: dict[str, str], parts: Iterable[CsvPart]) -> tuple[int, list[float]]:
    """How many rows there are, and each of the last row's numbers over the sum of the others in its column."""

    def total(strings: pa.Array, cell_format: str) -> tuple[float, int]:
        return Cells(strings, table.cell_options, ANY_AMOUNT).total(cell_format)

    rows, counts, sums = 0, Counter[tuple[str, str]](), {(name, own): 0.0 for name in last for own in _FORMATS}
    for part in parts:
        parsed = part.parsed(dict.fromkeys(last))
        rows += parsed.rows
        for key in sums:
            amount, count = total(parsed.cells[key[0]].strings, key[1])
            sums[key] += amount
            counts[key] += count
    ratios = []
    for name, cell in last.items():
        most = max(counts[name, own] for own in _FORMATS)
        found = []  # The decimal mark is not settled yet, so either will do.
        for cell_format in (own for own in _FORMATS if counts[name, own] == most):
            amount = total(strings_from([cell.encode()], TEXT), cell_format)[0]
            if amount and (others := sums[name, cell_format] - amount) and math.isfinite(others):
                found.append(amount / others)
        ratios += sorted(found, key=lambda ratio: abs(ratio - 1))[:1]
    return rows, ratios
