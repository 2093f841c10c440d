"""Parsing JSON Lines with Python. It is far slower than Arrow, but it is exact, and says what is wrong and where."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import pyarrow as pa

from ...._columns.evidence import InferredType, Types
from ...._columns.nesting import prefixes
from ...._errors import SourceError
from ...._storage import Location
from ...arrays.python_values import FAILURES, arrow_array
from ...text import check_utf8
from .arrays import items_as_lines

_ONE_OBJECT_HINT = "Each line must hold one whole JSON object, or the file one array of objects."
_JSON_WRITER = json.JSONEncoder(ensure_ascii=False, default=lambda too_large: too_large.text)


@dataclass(frozen=True)
class JsonLines:
    """The bytes of some whole rows, and where they are from. A row is a line that is not blank, or an item."""

    data: bytes
    location: Location
    first_line: int
    #: Whether the bytes are some items of one array, each of which is a row.
    is_array: bool

    @cached_property
    def lines(self) -> bytes:
        """The rows, with a line for each."""
        return items_as_lines(self.data) if self.is_array else self.data

    def numbered(self) -> list[tuple[int, bytes]]:
        """Return a pair for each row: its line number in the file, and the bytes of the line."""
        rows = []
        number = self.first_line
        counted_to = 0
        start = 0
        for line in self.lines.split(b"\n"):
            row = line.lstrip()
            if row:
                row_start = start + len(line) - len(row)
                number += self.data.count(b"\n", counted_to, row_start)
                counted_to = row_start
                rows.append((number, row))
            start += len(line) + 1
        return rows

    def locate(self, column: str, row: int) -> str:
        """Return what a message calls one of the rows."""
        lines = self.numbered()
        number, _ = lines[min(row, len(lines) - 1)]
        return f"{self.location}, line {number:,}"


@dataclass(frozen=True)
class Coercions:
    """The columns whose values have no one type as they are written, and what is done about it."""

    #: In these, NaN is a missing value. Python writes it for one of pandas's, also among text.
    without_nan: frozenset[str] = frozenset()
    #: In these, a value that is not text becomes its JSON.
    as_text: frozenset[str] = frozenset()

    def may_change(self, data: bytes) -> bool:
        return bool(self.as_text) or (bool(self.without_nan) and b"NaN" in data)

    def apply(self, name: str, value: Any) -> Any:
        """Return a column's value as it is to be stored. The fields of objects in lists are columns too."""
        if value is None or (value != value and name in self.without_nan):
            return None
        if name in self.as_text and not isinstance(value, str):
            return value.text if isinstance(value, _TooLarge) else _JSON_WRITER.encode(value)
        if isinstance(value, list):
            return [self.apply(name, item) for item in value]
        if isinstance(value, dict):
            return {key: self.apply(f"{name}.{key}", item) for key, item in value.items()}
        return value


class PythonSurvey(NamedTuple):
    """What Python's parser found in some lines."""

    #: It has a field for each leaf of the objects, unless that is refused.
    schema: pa.Schema
    rows: int
    #: The leaves whose values have no one type.
    refusals: Types


@dataclass(frozen=True)
class _TooLarge:
    """A stand-in for a number such as 1e400. It has no Arrow type, so its own column is refused and no other."""

    text: str


def survey_with_python(lines: JsonLines, coercions: Coercions) -> PythonSurvey:
    """Return the schema of some lines. Raise a SourceError if one of them is not a JSON object."""
    rows = _parse_rows(lines, coercions)
    fields = []
    refusals = {}
    # Only the rows that have a key are looked at for its type, since there may be as many keys as rows.
    rows_by_key: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        for key in row:
            rows_by_key.setdefault(key, []).append(number)
    for key, row_numbers in rows_by_key.items():
        values = [rows[number][key] for number in row_numbers]
        try:
            arrow_type = arrow_array(values).type
        except FAILURES:
            position, problem = _first_misfit(values)
            line = lines.locate(key, row_numbers[min(position, len(values) - 1)])
            refusal = f"no one type holds its values up to {line} ({problem})"
            refusals[key] = InferredType(refusal=refusal)
        else:
            fields.append(pa.field(key, arrow_type))
    return PythonSurvey(pa.schema(fields), len(rows), refusals)


def read_with_python(lines: JsonLines, fields: list[pa.Field], coercions: Coercions) -> pa.Table:
    """Return these fields of some lines, and pass over their other keys."""
    rows = _parse_rows(lines, coercions)
    columns = {}
    for field in fields:
        columns[field.name] = pa.array([row.get(field.name) for row in rows], field.type)
    return pa.table(columns)


def _parse_rows(lines: JsonLines, coercions: Coercions) -> list[dict[str, Any]]:
    """Return each row as a flat dict, whose keys are dotted paths."""
    rows = [dict(_leaves(_parse_object(line, lines.location, number))) for number, line in lines.numbered()]
    keys = {prefix for name in coercions.without_nan | coercions.as_text for prefix in prefixes(name)}
    for row in rows:
        for key in keys.intersection(row):
            row[key] = coercions.apply(key, row[key])
    return rows


def _parse_object(line: bytes, location: Location, line_number: int) -> dict[str, Any]:
    check_utf8(line, location, line_number)
    try:
        row = json.loads(line.decode(), object_pairs_hook=_with_distinct_keys, parse_float=_float_or_too_large)
    except (ValueError, RecursionError) as error:
        # The parser's whole message has a position too, which would always be on line 1.
        problem = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise SourceError(f"{location}, line {line_number:,}: it is not JSON ({problem}).", _ONE_OBJECT_HINT) from None
    if not isinstance(row, dict):
        raise SourceError(f"{location}, line {line_number:,}: it is JSON, but not an object.", _ONE_OBJECT_HINT)
    return row


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise ValueError("it has a key twice")
    return row


def _float_or_too_large(text: str) -> float | _TooLarge:
    number = float(text)
    return number if math.isfinite(number) else _TooLarge(text)


def _leaves(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value that is not an object, with its dotted path: {"a": {"b": 1}} gives ("a.b", 1)."""
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _first_misfit(values: list[Any]) -> tuple[int, str]:
    """Return the first row whose value shares no Arrow type with the values before it, and the reason."""
    # Arrow's reason for refusing `_TooLarge` would mean nothing to the user, so Arrow sees only the values before one.
    ordinary_values = list(takewhile(lambda value: not _holds_too_large(value), values))
    problem = _typing_problem(ordinary_values)
    if problem is None:
        return len(ordinary_values), "a number is too large for float64"

    def fails_by(row: int) -> bool:
        return _typing_problem(ordinary_values[: row + 1]) is not None

    return bisect_left(range(len(ordinary_values)), True, key=fails_by), problem


def _typing_problem(values: list[Any]) -> str | None:
    """Return why no one Arrow type holds some values, or None if one does."""
    try:
        arrow_array(values)
    except FAILURES as error:
        return str(error)
    return None


def _holds_too_large(value: Any) -> bool:
    # This does not recurse, since JSON may be nested more deeply than Python's calls can be.
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, _TooLarge):
            return True
        if isinstance(item, list):
            waiting.extend(item)
        elif isinstance(item, dict):
            waiting.extend(item.values())
    return False
