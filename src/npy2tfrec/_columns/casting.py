"""Changing a column's type. No value is changed unless the user asked for the type, and none ever overflows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._errors import quoted
from .._format.schema import Feature
from .buffers import BYTES, TEXT, to_arrow, to_numpy
from .column import Column

_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


class BadValue(Exception):
    def __init__(self, row: int, problem: str, better_dtype: str | None = None) -> None:
        super().__init__(row, problem, better_dtype)
        self.row, self.problem, self.better_dtype = row, problem, better_dtype


def narrowest_integer(low: int, high: int) -> str | None:
    return next((name for name in _INTEGERS if np.iinfo(name).min <= low and high <= np.iinfo(name).max), None)


def cast(column: Column, source: Feature, target: Feature, may_round: bool) -> Column:
    if source.time or target.time:
        if source.time and not target.time and target.cast and not target.is_text:
            return _cast_numbers(column, target.dtype, may_round)
        return _cast_time(column, source, target)
    if source.is_text and target.is_text:
        return _checked_text(column) if (source.dtype, target.dtype) == ("binary", "string") else column
    if source.is_text != target.is_text and not target.cast:
        raise BadValue(0, f"it is {source.dtype}, and the dataset has {target.dtype}")
    if target.is_text:
        return _as_text(column, source)
    return _cast_numbers(_as_numbers(column, target) if source.is_text else column, target.dtype, may_round)


def _first(column: Column, wrong: np.ndarray) -> tuple[int, object]:
    position = np.unravel_index(wrong.argmax(), wrong.shape)
    return column.row_of(int(position[0])), column.values[position]


def _cast_numbers(column: Column, dtype: str, may_round: bool) -> Column:
    values, target = column.values, np.dtype(dtype)
    if values.dtype == target:
        return column
    if values.dtype.kind == "c" and target.kind != "c":
        if (wrong := values.imag != 0).any():
            row, value = _first(column, wrong)
            raise BadValue(row, f"{value} is not a real number", "complex128")
        column = replace(column, values=(values := values.real))
    with np.errstate(all="ignore"):
        if target.kind in "biu":
            _check_whole(column, target)
            return replace(column, values=values.astype(target))
        result = values.astype(target)
        if values.dtype.itemsize < target.itemsize // (2 if target.kind == "c" else 1):
            return replace(column, values=result)
        if (overflow := np.isinf(result)).any() and (overflow := overflow & np.isfinite(values)).any():
            row, value = _first(column, overflow)
            raise BadValue(row, f"{value} is too large for {dtype}", "float64" if target.itemsize > 2 else "float32")
        if not may_round:
            back = (result if values.dtype.kind == "c" else result.real).astype(values.dtype)
            wrong = (back != values) & (values == values)
            if values.dtype.kind in "iu":  # The way back saturates on some processors.
                wrong |= result.real >= float(np.iinfo(values.dtype).max + 1)
            if wrong.any():
                row, value = _first(column, wrong)
                raise BadValue(row, f"{dtype} cannot hold {value} exactly", dtype)
    return replace(column, values=result)


def _check_whole(column: Column, target: np.dtype) -> None:
    values = column.values
    if not values.size:
        return
    if values.dtype.kind == "f" and (wrong := ~np.isfinite(values) | (values != np.trunc(values))).any():
        row, value = _first(column, wrong)
        raise BadValue(row, f"{value} is not a whole number, as {target} needs", "float32")
    least, most = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    low, high = values.min(), values.max()
    if int(low) < least or int(high) > most:
        wrong = (values < least) | (values > most) | (values == (low if int(low) < least else high))
        row, value = _first(column, wrong)
        better = narrowest_integer(min(int(low), least), max(int(high), most)) or "float64"
        raise BadValue(row, f"{value} does not fit {target} ({least:,} to {most:,})", better)


def _cast_time(column: Column, source: Feature, target: Feature) -> Column:
    if source.time and target.is_text and target.cast and not source.shape:
        kind = "M" if source.time in ("date", "datetime") else "m"
        return _from_texts(column, column.values.view(f"{kind}8[{source.unit}]").astype(str))
    kinds = {source.time, target.time}
    comparable = len(kinds) == 1 or kinds == {"date", "datetime"}
    if not comparable or (source.zone is None) != (target.zone is None):
        raise BadValue(0, f"it is {source.type_name}, and the dataset has {target.type_name}")
    if source.unit == target.unit:
        return column
    kind = "M" if source.time in ("date", "datetime") else "m"
    moments = column.values.view(f"{kind}8[{source.unit}]")
    try:
        result = moments.astype(f"{kind}8[{target.unit}]")
        wrong = result.astype(moments.dtype).view(np.int64) != column.values
    except OverflowError:
        wrong = np.abs(column.values) == np.abs(column.values).max()
    if wrong.any():
        row, value = _first(replace(column, values=moments), wrong)
        raise BadValue(row, f"{target.type_name} cannot hold {value}")
    return replace(column, values=result.view(np.int64))


def _checked_text(column: Column) -> Column:
    try:
        column.values.cast(TEXT)
    except pa.ArrowInvalid:
        position = next(i for i, v in enumerate(column.values.to_pylist()) if v.decode(errors="replace").encode() != v)
        raise BadValue(column.row_of(position), "it is not UTF-8 text", "binary") from None
    return column


def _from_texts(column: Column, texts: np.ndarray | pa.Array) -> Column:
    strings = (pa.array(texts.ravel()) if isinstance(texts, np.ndarray) else texts).cast(TEXT).cast(BYTES)
    filled = Column(strings, column.lengths, text_shape=column.values.shape[1:])
    return filled if column.valid is None else filled.take(np.flatnonzero(column.valid)).spread(column.valid)


def _as_text(column: Column, source: Feature) -> Column:
    return _from_texts(column, to_arrow(column.values.ravel()) if source.is_integer else column.values.astype(str))


def _as_numbers(column: Column, target: Feature) -> Column:
    import pyarrow.compute as pc

    present = column if column.valid is None else column.take(np.flatnonzero(column.valid))
    cells = _checked_text(present).values.cast(TEXT)

    def matching(pattern: str) -> np.ndarray:
        return to_numpy(pc.match_substring_regex(cells, f"^[+-]?(?:{pattern})$"), bool)

    # Arrow alone would read 0x1F as 31 and 1e999 as infinity, and would refuse +5.
    is_special = matching(r"(?i:nan(?:\(\w*\))?|inf|infinity)")
    if (fits := is_special | matching(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")).all():
        for dtype in ("int64", "uint64") if target.is_integer and matching(r"\d+").all() else ():
            with suppress(pa.ArrowInvalid):
                values = to_numpy(pc.ascii_ltrim(cells, "+").cast(dtype), dtype)
                break
        else:
            values = to_numpy(cells.cast(pa.float64()), np.float64)
            fits = is_special | (np.abs(values) < (2**53 if target.is_integer else np.inf))
    if fits.all():
        return Column(values.reshape(-1, *column.text_shape), present.lengths).spread(column.valid)
    row = present.row_of(int(fits.argmin()))
    row = row if column.valid is None else int(np.flatnonzero(column.valid)[row])
    raise BadValue(row, f"{quoted(cells[int(fits.argmin())].as_py())} is not a number", "string")
