"""Stored values as people should see them, in text and in JSON."""

import base64
import math
from typing import Any

import numpy as np

from .._errors import quoted
from .._format.schema import Feature
from .._records.columns import Column
from .terminal import say, say_table

_SHOWN_ELEMENTS = 6
_SHOWN_FEATURES = 24


def shape_text(feature: Feature) -> str:
    return "x".join("?" if size is None else str(size) for size in feature.shape)


def number_text(value: Any, feature: Feature | None = None) -> str:
    if value is None:
        return ""
    if feature and feature.time:
        try:
            if feature.time in ("date", "datetime"):
                return np.datetime_as_string(np.array(int(value), f"M8[{feature.unit}]"), unit="auto").item()
        except (TypeError, ValueError, OverflowError):
            pass
        return f"{int(value)} {feature.unit}"
    if isinstance(value, float):
        return (
            f"{value:.0f}" if (value.is_integer() and abs(value) < 1e9) or 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
        )
    return str(value)


def _cell_text(feature: Feature, row: Column) -> str:
    if row.missing:
        return "-"
    flat = row.values if row.is_text else row.values.reshape(-1)
    if row.is_text:
        shown = [
            quoted(v, 40) if feature.dtype == "string" else repr(v[:20]) for v in flat[:_SHOWN_ELEMENTS].to_pylist()
        ]
    else:
        shown = [
            number_text(v.item(), feature) if feature.shape or feature.time else str(v) for v in flat[:_SHOWN_ELEMENTS]
        ]
    return f"[{', '.join(shown + ['...'] * (len(flat) > len(shown)))}]" if feature.shape else shown[0]


def say_rows(features: tuple[Feature, ...], columns: dict[str, Column], rows: int) -> None:
    """A table if it fits the screen; otherwise a block for each row."""
    import shutil

    shown = features[:_SHOWN_FEATURES]
    cells = [[_cell_text(f, columns[f.name].slice(row, row + 1)) for f in shown] for row in range(rows)]
    width = sum(max(len(f.name), *(len(row[i]) for row in cells)) + 2 for i, f in enumerate(shown))
    if width <= shutil.get_terminal_size().columns:
        say_table([feature.name for feature in shown], cells)
    else:
        lines = (
            (number if i == 0 else "", f.name, row[i]) for number, row in enumerate(cells) for i, f in enumerate(shown)
        )
        say_table(["row", "feature", "value"], lines, right="row", folded="feature value")
    if len(features) > len(shown):
        say(f"... and {len(features) - len(shown):,} more features; --json has them all.")


def _json_value(feature: Feature, value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(feature, item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace") if feature.dtype == "string" else base64.b64encode(value).decode()
    return (
        str(value) if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)) else value
    )


def rows_json(features: tuple[Feature, ...], columns: dict[str, Column], rows: int) -> list[dict[str, Any]]:
    """Binary is in base64. Complex numbers, NaN and infinities, which JSON lacks, are strings."""
    table: list[dict[str, Any]] = [{} for _ in range(rows)]
    for feature in features:
        column = columns[feature.name].slice(0, rows)
        values = (
            np.array(column.values.to_pylist(), object).reshape(-1, *column.text_shape)
            if column.is_text
            else column.values
        )
        items = values.tolist()
        for lengths in reversed(column.lengths):
            stops = np.cumsum(lengths).tolist()
            items = [items[stop - length : stop] for stop, length in zip(stops, lengths.tolist(), strict=True)]
        for row, item in enumerate(items):
            table[row][feature.name] = _json_value(feature, item) if column.valid is None or column.valid[row] else None
    return table
