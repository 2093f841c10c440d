"""Changes a column's type. No value is changed unless the user asked for the type, and none ever overflows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._format.schema import Feature
from .._integers import EXACT_IN_FLOAT64
from .._wording import quoted
from .buffers import BYTES, TEXT, to_arrow, to_numpy
from .column import Column
from .times import numpy_time

_INTEGERS_BY_SIZE = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")

# Text must match one of these, after an optional sign, to be a number.
# Arrow alone would read 0x1F as 31 and 1e999 as infinity, and would refuse +5.
_INTEGER_PATTERN = r"\d+"
_DECIMAL_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NOT_FINITE_PATTERN = r"(?i:nan(?:\(\w*\))?|inf|infinity)"


class BadValue(Exception):
    """A value that cannot be cast, with its row and, if there is one, a dtype that would hold it."""

    def __init__(self, row: int, problem: str, better_dtype: str | None = None) -> None:
        super().__init__(row, problem, better_dtype)
        self.row = row
        self.problem = problem
        self.better_dtype = better_dtype


def narrowest_integer(low: int, high: int) -> str | None:
    """Return the smallest integer dtype that holds both numbers, or None if none does."""
    for dtype in _INTEGERS_BY_SIZE:
        limits = np.iinfo(dtype)
        if limits.min <= low and high <= limits.max:
            return dtype
    return None


def cast(column: Column, source: Feature, target: Feature, may_round: bool) -> Column:
    """Convert a column from the type of `source` to that of `target`, or raise BadValue.

    Unless `may_round`, a number that the target's floats cannot hold exactly is refused. `target.cast` says that the
    user asked for the dtype. Only then may text and numbers become each other, or times become either.
    """
    if source.time or target.time:
        wants_times_as_numbers = not target.time and target.cast and not target.is_text
        if wants_times_as_numbers:
            return _cast_numbers(column, target.dtype, may_round=may_round)
        return _cast_times(column, source, target)
    if source.is_text and target.is_text:
        if source.dtype == "binary" and target.dtype == "string":
            _check_utf8(column)
        return column
    if source.is_text != target.is_text and not target.cast:
        raise BadValue(0, f"it is {source.dtype}, and the dataset has {target.dtype}")
    if target.is_text:
        return _format_numbers(column, source)
    if source.is_text:
        column = _parse_numbers(column, target)
    return _cast_numbers(column, target.dtype, may_round=may_round)


def _first_wrong(column: Column, is_wrong: np.ndarray) -> tuple[int, object]:
    """Return the row and the value of the first number that a mask selects."""
    position = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
    return column.row_of(int(position[0])), column.values[position]


def _cast_numbers(column: Column, dtype: str, *, may_round: bool) -> Column:
    target = np.dtype(dtype)
    if column.values.dtype == target:
        return column
    if column.values.dtype.kind == "c" and target.kind != "c":
        _check_real(column)
        column = replace(column, values=column.values.real)
    with np.errstate(all="ignore"):
        if target.kind in "biu":
            _check_whole(column, target)
            _check_range(column, target)
            return replace(column, values=column.values.astype(target))
        result = column.values.astype(target)
        # Floats that are wider than the values hold them all exactly.
        if column.values.itemsize >= result.real.itemsize:
            _check_no_overflow(column, result)
            if not may_round:
                _check_exact(column, result)
    return replace(column, values=result)


def _check_real(column: Column) -> None:
    has_imaginary_part = column.values.imag != 0
    if has_imaginary_part.any():
        row, value = _first_wrong(column, has_imaginary_part)
        raise BadValue(row, f"{value} is not a real number", "complex128")


def _check_whole(column: Column, target: np.dtype) -> None:
    values = column.values
    if values.dtype.kind != "f":
        return
    is_wrong = ~np.isfinite(values) | (values != np.trunc(values))
    if is_wrong.any():
        row, value = _first_wrong(column, is_wrong)
        raise BadValue(row, f"{value} is not a whole number, as {target} needs", "float32")


def _check_range(column: Column, target: np.dtype) -> None:
    """Refuse whole numbers that lie outside the range of an integer or bool dtype."""
    values = column.values
    if not values.size:
        return
    lower_limit = 0 if target.kind == "b" else np.iinfo(target).min
    upper_limit = 1 if target.kind == "b" else np.iinfo(target).max
    smallest = values.min()
    largest = values.max()
    if lower_limit <= int(smallest) and int(largest) <= upper_limit:
        return
    # NumPy may round the limits to compare them, and then find nothing outside. The extreme value is wrong for sure.
    extreme = smallest if int(smallest) < lower_limit else largest
    is_wrong = (values < lower_limit) | (values > upper_limit) | (values == extreme)
    row, value = _first_wrong(column, is_wrong)
    wider = narrowest_integer(min(int(smallest), lower_limit), max(int(largest), upper_limit))
    raise BadValue(row, f"{value} does not fit {target} ({lower_limit:,} to {upper_limit:,})", wider or "float64")


def _check_no_overflow(column: Column, result: np.ndarray) -> None:
    """Refuse finite numbers that became infinite in `result`."""
    is_infinite = np.isinf(result)
    if not is_infinite.any():
        return
    has_overflowed = is_infinite & np.isfinite(column.values)
    if has_overflowed.any():
        row, value = _first_wrong(column, has_overflowed)
        wider = "float64" if result.itemsize > 2 else "float32"
        raise BadValue(row, f"{value} is too large for {result.dtype}", wider)


def _check_exact(column: Column, result: np.ndarray) -> None:
    """Refuse numbers that were rounded in `result`."""
    values = column.values
    comparable = result if values.dtype.kind == "c" else result.real
    is_rounded = comparable.astype(values.dtype) != values
    is_rounded &= values == values  # NaN differs even from itself.
    if values.dtype.kind in "iu":  # The cast back to integers saturates on some processors.
        is_rounded |= result.real >= float(np.iinfo(values.dtype).max + 1)
    if is_rounded.any():
        row, value = _first_wrong(column, is_rounded)
        raise BadValue(row, f"{result.dtype} cannot hold {value} exactly", result.dtype.name)


def _cast_times(column: Column, source: Feature, target: Feature) -> Column:
    """Convert times to text or to another unit. Any other change to or from times is refused."""
    if source.time and target.is_text and target.cast and not source.shape:
        return _with_text(column, column.values.view(numpy_time(source)).astype(str))
    are_comparable = source.time == target.time or {source.time, target.time} == {"date", "datetime"}
    only_one_has_zone = (source.zone is None) != (target.zone is None)
    if not are_comparable or only_one_has_zone:
        raise BadValue(0, f"it is {source.type_name}, and the dataset has {target.type_name}")
    if source.unit == target.unit:
        return column

    times = column.values.view(numpy_time(source))
    try:
        result = times.astype(numpy_time(target))
        is_wrong = result.astype(times.dtype).view(np.int64) != column.values
    except OverflowError:
        # NumPy does not say which value overflowed, so the largest is reported.
        magnitudes = np.abs(column.values)
        is_wrong = magnitudes == magnitudes.max()
    if is_wrong.any():
        row, value = _first_wrong(replace(column, values=times), is_wrong)
        raise BadValue(row, f"{target.type_name} cannot hold {value}")
    return replace(column, values=result.view(np.int64))


def _check_utf8(column: Column) -> None:
    try:
        column.values.cast(TEXT)
    except pa.ArrowInvalid:
        strings = column.values.to_pylist()
        position = next(position for position, string in enumerate(strings) if not _is_utf8(string))
        raise BadValue(column.row_of(position), "it is not UTF-8 text", "binary") from None


def _is_utf8(string: bytes) -> bool:
    return string.decode(errors="replace").encode() == string


def _format_numbers(column: Column, source: Feature) -> Column:
    """Convert a column of numbers to text."""
    if source.is_integer:
        return _with_text(column, to_arrow(column.values.ravel()))
    return _with_text(column, column.values.astype(str))


def _with_text(column: Column, texts: np.ndarray | pa.Array) -> Column:
    """Return a column of the same shape, whose values are the text form of `texts`."""
    if isinstance(texts, np.ndarray):
        texts = pa.array(texts.ravel())
    text_column = Column(texts.cast(TEXT).cast(BYTES), column.lengths, text_shape=column.values.shape[1:])
    if column.valid is None:
        return text_column
    # A missing row must hold empty strings, and not the text of its zeros.
    return text_column.take(np.flatnonzero(column.valid)).spread(column.valid)


def _parse_numbers(column: Column, target: Feature) -> Column:
    """Convert a column of text to 64-bit numbers, from which it can be cast to the target."""
    present = column if column.valid is None else column.take(np.flatnonzero(column.valid))
    _check_utf8(present)
    cells = present.values.cast(TEXT)

    def check_numbers(is_number: np.ndarray) -> None:
        if is_number.all():
            return
        position = int(is_number.argmin())
        row = present.row_of(position)
        if column.valid is not None:
            row = int(np.flatnonzero(column.valid)[row])
        raise BadValue(row, f"{quoted(cells[position].as_py())} is not a number", "string")

    is_not_finite = _matches(cells, _NOT_FINITE_PATTERN)
    check_numbers(is_not_finite | _matches(cells, _DECIMAL_PATTERN))
    values = _parse_integers(cells) if target.is_integer else None
    if values is None:
        values = to_numpy(cells.cast(pa.float64()), np.float64)
        # An integer beyond this limit may have been rounded in float64, and a float such as 1e999 has overflowed.
        limit = EXACT_IN_FLOAT64 if target.is_integer else np.inf
        check_numbers(is_not_finite | (np.abs(values) < limit))
    return Column(values.reshape(-1, *column.text_shape), present.lengths).spread(column.valid)


def _parse_integers(cells: pa.Array) -> np.ndarray | None:
    """Return the cells as int64 or else as uint64, or None if they are not all integers of one of those types."""
    import pyarrow.compute as pc

    if not _matches(cells, _INTEGER_PATTERN).all():
        return None
    without_plus = pc.ascii_ltrim(cells, "+")
    for dtype in ("int64", "uint64"):
        with suppress(pa.ArrowInvalid):
            return to_numpy(without_plus.cast(dtype), dtype)
    return None


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the cells that consist of an optional sign and the pattern."""
    import pyarrow.compute as pc

    return to_numpy(pc.match_substring_regex(cells, f"^[+-]?(?:{pattern})$"), bool)
