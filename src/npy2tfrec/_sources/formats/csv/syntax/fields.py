"""Splitting a single row into cells. It serves the few rows that are judged one by one; Arrow splits the rest."""

import re
from functools import cache

from .dialect import WHITESPACE, Dialect
from .quotes import QUOTED_TEXT


def split_cells(row: str, dialect: Dialect) -> list[str]:
    """Return the cells of a row, without their quotes and the spaces around them."""
    if dialect.quoting and '"' in row:
        return _split_quoted_cells(row, dialect)
    if dialect.delimiter == WHITESPACE:
        return re.findall(r"[^ \t]+", row)
    return [cell.strip(" \t") for cell in row.split(dialect.delimiter)]


def with_width(cells: list[str], width: int) -> list[str]:
    """Return exactly `width` cells, by dropping the last ones or adding empty ones."""
    return (cells + [""] * width)[:width]


def _split_quoted_cells(row: str, dialect: Dialect) -> list[str]:
    if dialect.delimiter != WHITESPACE:
        row = dialect.delimiter + row  # The pattern takes each field with the delimiter before it.
    fields = _field_pattern(dialect).findall(row)
    return [(in_quotes.replace('""', '"') or bare).strip(" \t") for in_quotes, bare in fields]


@cache
def _field_pattern(dialect: Dialect) -> re.Pattern[str]:
    """Return a pattern for one field. Its first group is the text between quotes, and its second a bare text."""
    if dialect.delimiter == WHITESPACE:
        return re.compile(rf'[ \t]*(?:"({QUOTED_TEXT})"(?![^ \t])|([^ \t]+))')
    delimiter = re.escape(dialect.delimiter)
    padding = f"[{dialect.spaces.decode()}]*" if dialect.padded else ""
    return re.compile(rf'{delimiter}(?:{padding}"({QUOTED_TEXT})" *(?![^{delimiter}])|([^{delimiter}]*))')
