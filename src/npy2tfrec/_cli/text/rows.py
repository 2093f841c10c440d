"""The first rows of some data, as a table or as JSON."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._format.schema import Feature
from ..terminal import fits, say_table
from .names import say_features_left_out, short_name, shown_features
from .values import cell_text

_SHOWN_FEATURES = 24


def say_rows(features: Sequence[Feature], columns: dict[str, Column], rows: int, always: Sequence[str] = ()) -> None:
    """Print the first rows in a layout that fits the screen. The features named in `always` are never left out."""
    shown = shown_features(features, always, _SHOWN_FEATURES)
    names = [short_name(feature.name) for feature in shown]
    cells_by_row = [
        [cell_text(feature, columns[feature.name].slice(row, row + 1)) for feature in shown] for row in range(rows)
    ]
    transposed_header = ["row", *map(str, range(rows))]
    cells_by_feature = list(zip(names, *cells_by_row, strict=True))
    if fits([names, *cells_by_row]):
        say_table(names, cells_by_row)
    elif fits([transposed_header, *cells_by_feature]):
        say_table(transposed_header, cells_by_feature)
    else:
        _say_one_value_a_line(names, cells_by_row)
    say_features_left_out(features, shown)


def _say_one_value_a_line(names: list[str], cells_by_row: list[list[str]]) -> None:
    lines = []
    for row, cells in enumerate(cells_by_row):
        for position, name in enumerate(names):
            row_number = row if position == 0 else ""
            lines.append((row_number, name, cells[position]))
    say_table(["row", "feature", "value"], lines, right=["row"], folded=["value"])


def rows_json(features: Sequence[Feature], columns: dict[str, Column], rows: int) -> list[dict[str, Any]]:
    """Return the first rows as JSON objects, with null for a missing value."""
    documents: list[dict[str, Any]] = [{} for _ in range(rows)]
    for feature in features:
        column = columns[feature.name].slice(0, rows)
        for row, value in enumerate(_python_values(column)):
            is_present = column.valid is None or column.valid[row]
            documents[row][feature.name] = _json_value(feature, value) if is_present else None
    return documents


def _python_values(column: Column) -> list[Any]:
    """Return the value of each row, with arrays as nested lists."""
    values = column.values
    if column.is_text:
        values = np.array(values.to_pylist(), object).reshape(-1, *column.text_shape)
    items = values.tolist()
    # A ragged column's items are flat. They are grouped into lists for each ragged axis, from the innermost out.
    for lengths in reversed(column.lengths):
        stops = np.cumsum(lengths).tolist()
        items = [items[stop - length : stop] for stop, length in zip(stops, lengths.tolist(), strict=True)]
    return items


def _json_value(feature: Feature, value: Any) -> Any:
    """Return a value as JSON can hold it. Binary is in base64, and complex numbers, NaN and infinities are strings."""
    if isinstance(value, list):
        return [_json_value(feature, item) for item in value]
    if isinstance(value, bytes):
        if feature.dtype == "string":
            return value.decode(errors="replace")
        return base64.b64encode(value).decode()
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value
