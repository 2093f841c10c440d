"""Comparisons in a condition. As in pandas, a missing value is unequal to everything, and in no order with anything."""

import ast
import datetime as dt
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._columns.buffers import BYTES, strings_from, to_arrow, to_numpy, valid_of
from .._wording import option, quoted
from .arithmetic import for_each_row, in_one_type
from .operands import Kind, Operand, WrongOperands, constant_operand, scalar_of

_ORDER_KERNELS = {ast.Lt: pc.less, ast.LtE: pc.less_equal, ast.Gt: pc.greater, ast.GtE: pc.greater_equal}
_ISO_DATE = r"^\d{4}-\d\d"
# This holds every int64 and every uint64.
_ANY_INTEGER = pa.decimal128(20, 0)
# ISO 8601 has a year 0, which Python's datetime lacks.
_FIRST_SECOND_IN_PYTHON = np.datetime64(dt.datetime.min, "s")
_TIME_WITH_OFFSET = "'2024-03-09 14:30:00+01:00'"
_ADD_AN_OFFSET = f"Add its offset from UTC, as in {_TIME_WITH_OFFSET}."


def compare(left: Operand, operator: ast.cmpop, right: Operand, rows: int) -> np.ndarray:
    """Return a mask of the rows for which a comparison other than `in` holds."""
    if isinstance(operator, ast.Eq | ast.Is):
        return _are_equal(left, right, rows)
    if isinstance(operator, ast.NotEq | ast.IsNot):
        return ~_are_equal(left, right, rows)
    first, second = _comparable(left, right)
    _check_text_dates_have_an_order(left, right)
    _check_text_dates_have_an_order(right, left)
    return where_true(_ORDER_KERNELS[type(operator)](first, second), rows)


def is_among(operand: Operand, constants: tuple[Any, ...], rows: int) -> np.ndarray:
    """Return a mask of the rows whose value is one of some constants."""
    value_set = _value_set(operand, constants)
    if value_set is not None:
        values = for_each_row(operand.values, rows).cast(value_set.type)
        return where_true(pc.is_in(values, value_set=value_set), rows)
    is_found = np.zeros(rows, bool)
    for constant in constants:
        is_found |= _are_equal(operand, constant_operand(constant), rows)
    return is_found


def where_true(bools: Any, rows: int) -> np.ndarray:
    """Return Arrow's bools as a mask, which is false where they are null."""
    bools = for_each_row(bools, rows)
    is_valid = valid_of(bools)
    is_true = to_numpy(bools, bool)
    if is_valid is None:
        return is_true
    return is_true & is_valid


def _value_set(operand: Operand, constants: tuple[Any, ...]) -> pa.Array | None:
    """Return texts or whole numbers in the form in which Arrow looks up thousands at once. Return None for others."""
    types = set(map(type, constants))
    if operand.kind is Kind.TEXT and types == {str}:
        return strings_from((text.encode(errors="replace") for text in constants), BYTES)
    if operand.kind is Kind.NUMBER and types == {int} and pa.types.is_integer(operand.values.type):
        limits = np.iinfo(operand.values.type.to_pandas_dtype())
        return to_arrow(np.array([number for number in constants if limits.min <= number <= limits.max], limits.dtype))
    return None


def _are_equal(left: Operand, right: Operand, rows: int) -> np.ndarray:
    if right.kind is Kind.NONE:
        return _is_missing(left, rows)
    if left.kind is Kind.NONE:
        return _is_missing(right, rows)
    return where_true(pc.equal(*_comparable(left, right)), rows)


def _is_missing(operand: Operand, rows: int) -> np.ndarray:
    if operand.kind is Kind.NONE:
        return np.ones(rows, bool)
    if operand.kind is Kind.OTHER:
        assert operand.is_missing is not None
        return operand.is_missing
    return where_true(pc.is_null(operand.values, nan_is_null=True), rows)


def _comparable(left: Operand, right: Operand) -> tuple[Any, Any]:
    """Return the values of two operands in types that Arrow compares exactly."""
    if left.is_numeric and right.is_numeric:
        first, second = in_one_type(left, right)
        if {first.type, second.type} == {pa.int64(), pa.uint64()}:
            return first.cast(_ANY_INTEGER), second.cast(_ANY_INTEGER)
        return first, second
    if left.kind is right.kind and left.values is not None:
        return left.values, right.values
    if _is_written_time(right, beside=left):
        return left.values, _parse_time(right, beside=left)
    if _is_written_time(left, beside=right):
        return _parse_time(left, beside=right), right.values
    hint = "Write text in quotes, dates as '2024-03-09', and numbers without quotes."
    if Kind.OTHER in (left.kind, right.kind) or Kind.NONE in (left.kind, right.kind):
        hint = "To test for a missing value, write: is None."
    raise WrongOperands.because(f"{left.description}, and {right.description}, so they cannot be compared", hint)


def _is_written_time(operand: Operand, *, beside: Operand) -> bool:
    return operand.kind is Kind.TEXT and operand.is_constant and beside.kind in (Kind.DATE, Kind.TIME)


def _parse_time(text: Operand, *, beside: Operand) -> pa.Scalar:
    """Return ISO 8601 text as a time. Without a zone of its own, it is in the zone of the column beside it."""
    if beside.kind is Kind.TIME:
        with suppress(ValueError, TypeError):
            clock = dt.datetime.combine(dt.date.min, dt.time.fromisoformat(text.values.as_py()))
            microseconds = (clock - dt.datetime.min) // dt.timedelta(microseconds=1)
            return scalar_of(microseconds, np.int64).cast(pa.time64("us"))
        raise WrongOperands.because(f"{text.label} is not a time of day", "Write it as '14:30:00'.")
    zone = getattr(beside.values.type, "tz", None)
    for unit in ("s", "us", "ns"):
        with suppress(pa.ArrowInvalid):
            local_time = pc.cast(text.values, pa.timestamp(unit))
            if not zone:
                return local_time
            return _in_zone(local_time, zone, text.label)
        if zone:
            with suppress(pa.ArrowInvalid):
                return pc.cast(text.values, pa.timestamp(unit, zone))
    example = _TIME_WITH_OFFSET if zone else "'2024-03-09 14:30:00', without a zone"
    raise WrongOperands.because(
        f"{text.label} is not a date like those of {beside.label}", f"Write it as '2024-03-09' or {example}."
    )


def _in_zone(local_time: pa.Scalar, zone: str, label: str) -> pa.Scalar:
    """Return the moment at which a zone's clocks show a time. Arrow cannot, since it knows no zones on Windows."""
    unit = local_time.type.unit
    shown: Any = np.datetime64(local_time.value, unit)
    whole_second = max(shown.astype("datetime64[s]"), _FIRST_SECOND_IN_PYTHON)
    clock: Any = whole_second.item().replace(tzinfo=_time_zone(zone))
    offset = clock.utcoffset()
    # Python's two folds of a time have different offsets only while the clocks change.
    if offset != clock.replace(fold=1).utcoffset():
        raise WrongOperands.because(f"{label} is skipped or repeated when the clocks change in {zone}", _ADD_AN_OFFSET)
    moment = shown - np.timedelta64(int(offset.total_seconds()), "s")
    return scalar_of(moment.astype(np.int64), np.int64).cast(pa.timestamp(unit, zone))


def _time_zone(zone: str) -> dt.tzinfo | None:
    """Return the rules of a zone that Arrow names, as in "Europe/Oslo" or "+01:00"."""
    try:
        if zone.startswith(("+", "-")):
            return dt.datetime.strptime(zone, "%z").tzinfo
        return ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):
        raise WrongOperands.because(f"the time zone {quoted(zone)} is not known", _ADD_AN_OFFSET) from None


def _check_text_dates_have_an_order(column: Operand, constant: Operand) -> None:
    """Refuse to order text such as 03/09/2024 against an ISO date. The order of the text is not that of the dates."""
    if column.kind is not Kind.TEXT or column.is_constant or not constant.is_constant:
        return
    if not pc.match_substring_regex(constant.values, _ISO_DATE).as_py():
        return
    if not pc.all(pc.match_substring_regex(column.values, _ISO_DATE), min_count=0).as_py():
        raise WrongOperands.because(
            f"{column.label} is text, and not dates that can be compared with {constant.label}",
            f"Convert it with the format of its dates, as in {option('date_format', '%d/%m/%Y')}.",
        )
