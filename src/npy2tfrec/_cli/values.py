"""Stored values as people should see them, in text and in JSON."""

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np

from .._columns.column import Column
from .._errors import quoted
from .._format.schema import Feature
from .terminal import fits, say, say_table, shortened

NAME_WIDTH = 26
_SHOWN_ELEMENTS = 6
_SHOWN_FEATURES = 24


def shape_text(feature: Feature) -> str:
    return "x".join("?" if size is None else str(size) for size in feature.shape)


def role_of(name: str, labels: Sequence[str], ids: Sequence[str]) -> str:
    return f"{name} (label)" if name in labels else f"{name} (id)" if name in ids else name


def shown_features(features: Sequence[Feature], always: Sequence[str], limit: int = 40) -> list[Feature]:
    """Of a wide table, the first features and those with a role."""
    if len(features) <= limit:
        return list(features)
    return [feature for number, feature in enumerate(features) if number < limit // 2 or feature.name in always[:limit]]


def _time_text(count: int, feature: Feature) -> str:
    with suppress(TypeError, ValueError, OverflowError):
        if feature.time in ("date", "datetime"):
            moment = np.array(count, f"M8[{feature.unit}]")
            return np.datetime_as_string(moment, "auto", "UTC" if feature.zone else "naive").item()
        if count >= 0 and isinstance(span := np.array(count, f"m8[{feature.unit}]").item(), timedelta):
            return str(span)
    return f"{count} {feature.unit}"


def number_text(value: Any, feature: Feature | None = None) -> str:
    if value is None:
        return ""
    if feature and feature.time:
        return _time_text(int(value), feature)
    if not isinstance(value, float):
        return str(value)
    in_full = abs(value) < 1e11 and (value.is_integer() or abs(value) >= 9999.5)
    return f"{value:.0f}" if in_full else f"{value:.4g}"


def cell_text(feature: Feature, row: Column) -> str:
    if row.missing:
        return "-"
    flat = row.values if row.is_text else row.values.reshape(-1)
    first = flat[:_SHOWN_ELEMENTS]
    if feature.media_type:
        return f"<{feature.media_type.describe(first[0].as_py())}>"
    if row.is_text:
        shown = [quoted(text, 40) if feature.dtype == "string" else repr(text[:20]) for text in first.to_pylist()]
    elif feature.value_names and not feature.shape and 0 <= first[0] < len(feature.value_names):
        shown = [f"{first[0]} ({shortened(feature.value_names[first[0]], NAME_WIDTH)})"]
    elif feature.shape or feature.time:
        shown = [number_text(number.item(), feature) for number in first]
    else:
        shown = [str(first[0])]
    if len(flat) > len(shown):
        shown.append("...")
    return f"[{', '.join(shown)}]" if feature.shape else shown[0]


def say_rows(features: tuple[Feature, ...], columns: dict[str, Column], rows: int, always: Sequence[str] = ()) -> None:
    """Rows across the screen if they fit; otherwise down it, side by side or one after another."""
    shown = shown_features(features, always, _SHOWN_FEATURES)
    names = [shortened(feature.name, NAME_WIDTH) for feature in shown]
    cells = [[cell_text(f, columns[f.name].slice(row, row + 1)) for f in shown] for row in range(rows)]
    turned = [["row", *map(str, range(rows))], *map(list, zip(names, *cells, strict=True))]
    if fits([names, *cells]):
        say_table(names, cells)
    elif fits(turned):
        say_table(turned[0], turned[1:])
    else:
        lines = (
            (number if i == 0 else "", name, row[i]) for number, row in enumerate(cells) for i, name in enumerate(names)
        )
        say_table(["row", "feature", "value"], lines, right="row", folded="value")
    if len(features) > len(shown):
        say(f"... and {len(features) - len(shown):,} more features; --json has them all.")


def _json_value(feature: Feature, value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(feature, item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace") if feature.dtype == "string" else base64.b64encode(value).decode()
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value


def rows_json(features: tuple[Feature, ...], columns: dict[str, Column], rows: int) -> list[dict[str, Any]]:
    """Binary is in base64. Complex numbers, NaN and infinities, which JSON lacks, are strings."""
    table: list[dict[str, Any]] = [{} for _ in range(rows)]
    for feature in features:
        column = columns[feature.name].slice(0, rows)
        values = column.values
        if column.is_text:
            values = np.array(values.to_pylist(), object).reshape(-1, *column.text_shape)
        items = values.tolist()
        for lengths in reversed(column.lengths):
            stops = np.cumsum(lengths).tolist()
            items = [items[stop - length : stop] for stop, length in zip(stops, lengths.tolist(), strict=True)]
        for row, item in enumerate(items):
            table[row][feature.name] = _json_value(feature, item) if column.valid is None or column.valid[row] else None
    return table
