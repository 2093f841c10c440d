"""The values that a condition's operators work on: columns, constants and results, as Arrow has them."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.buffers import BYTES, TEXT, strings_from, to_arrow
from .._columns.column import Column
from .._columns.nesting import with_nulls
from .._columns.to_arrow import as_arrow
from .._errors import UsageError
from .._format.schema import Feature
from .._wording import option, quoted


class WrongOperands(UsageError):
    """A condition uses a column in a way that does not suit its type."""

    @classmethod
    def because(cls, problem: str, hint: str = "") -> "WrongOperands":
        return cls(f"{option('where')}: {problem}.", hint)


class Kind(Enum):
    """What an operand holds, in the words of a message. Only operands of one kind can be compared."""

    NUMBER = "a number"
    BOOL = "true or false"
    TEXT = "text"
    DATE = "a date"
    TIME = "a time of day"
    DURATION = "a duration"
    NONE = "None"
    OTHER = "not a single number, text or time"


_KINDS_OF_TIME = {"date": Kind.DATE, "datetime": Kind.DATE, "time": Kind.TIME, "duration": Kind.DURATION}


@dataclass(frozen=True)
class Operand:
    """A value for each row, or one constant for all."""

    #: What a message calls it.
    label: str
    kind: Kind
    #: An Arrow array, or for a constant a scalar. It is None for the kinds NONE and OTHER.
    values: Any = None
    #: For a column: which rows have no value, or hold NaN.
    is_missing: np.ndarray | None = None
    #: For a column of floats: its dtype, to which a constant beside it is rounded.
    float_dtype: str | None = None

    @property
    def is_constant(self) -> bool:
        return isinstance(self.values, pa.Scalar)

    @property
    def is_numeric(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.BOOL)

    @property
    def description(self) -> str:
        return f"{self.label} is {self.kind.value}"


def scalar_of(value: Any, dtype: Any) -> pa.Scalar:
    """Return a number as an Arrow scalar. `pa.scalar` would import pandas."""
    return to_arrow(np.array([value], dtype))[0]


def constant_operand(value: Any) -> Operand:
    if value is None:
        return Operand("None", Kind.NONE)
    if isinstance(value, bytes):
        return Operand(quoted(value), Kind.TEXT, strings_from([value], BYTES)[0])
    if isinstance(value, str):
        return Operand(quoted(value), Kind.TEXT, strings_from([value.encode(errors="replace")], TEXT)[0])
    if isinstance(value, bool):
        return Operand(str(value), Kind.BOOL, scalar_of(value, bool))
    if isinstance(value, float):
        return Operand(str(value), Kind.NUMBER, scalar_of(value, np.float64))
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return Operand(str(value), Kind.NUMBER, scalar_of(value, dtype))
    raise UsageError(f"{option('where')}: a whole number does not fit 64 bits.", "Write it as a float, such as 1e30.")


def column_operand(name: str, feature: Feature, column: Column) -> Operand:
    """Return a feature's values, or those of the column `name` that was packed into it."""
    if name != feature.name:
        feature, column = _member_of_pack(name, feature, column)
    operand = Operand(quoted(name), Kind.OTHER, is_missing=column.missing_or_nan())
    if not feature.has_one_value or feature.media or feature.is_complex:
        return operand
    if feature.is_text:
        strings = column.values.view(TEXT) if feature.dtype == "string" else column.values
        return replace(operand, kind=Kind.TEXT, values=with_nulls(strings, column.valid, is_dense=True))
    numbers = column.values.reshape(-1)
    if feature.time:
        times = as_arrow(replace(feature, shape=()), replace(column, values=numbers), portable=True)
        return replace(operand, kind=_KINDS_OF_TIME[feature.time], values=times)
    values = with_nulls(to_arrow(_widened(numbers)), column.valid, is_dense=True)
    kind = Kind.BOOL if feature.dtype == "bool" else Kind.NUMBER
    return replace(operand, kind=kind, values=values, float_dtype=feature.dtype if feature.is_float else None)


def _member_of_pack(name: str, pack: Feature, column: Column) -> tuple[Feature, Column]:
    assert pack.members
    position = pack.members.index(name)
    if pack.classes:  # The pack was one-hot, and is stored as the position of its 1.
        return Feature(name, "bool"), replace(column, values=column.values == position)
    return Feature(name, pack.dtype), replace(column, values=column.values[:, position])


def _widened(numbers: np.ndarray) -> np.ndarray:
    """Return numbers in a type that Arrow computes with, and in which small integers do not overflow."""
    if numbers.dtype.kind in "iu" and numbers.itemsize < 8:
        return numbers.astype(np.int64)
    if numbers.dtype == np.float16:
        return numbers.astype(np.float32)
    return numbers
