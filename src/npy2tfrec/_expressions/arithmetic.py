"""Arithmetic in a condition. It follows Python's rules, and a missing value gives a missing result."""

import ast
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._columns.buffers import to_arrow, to_numpy, valid_of
from .._columns.nesting import with_nulls
from .operands import Kind, Operand, WrongOperands, scalar_of

# These kernels refuse to overflow.
_CHECKED_KERNELS = {ast.Add: pc.add_checked, ast.Sub: pc.subtract_checked, ast.Mult: pc.multiply_checked}
_FLOAT_KERNELS = {ast.Div: pc.divide, ast.Pow: pc.power}
# Arrow has no kernels that round towards minus infinity, as Python does.
_FLOORING_FUNCTIONS = {ast.FloorDiv: np.floor_divide, ast.Mod: np.mod}


def calculate(left: Operand, operator: ast.operator, right: Operand, rows: int) -> Operand:
    """Return the result of an operator such as + for some rows."""
    for operand in (left, right):
        if not operand.is_numeric:
            raise WrongOperands.because(f"arithmetic needs numbers, and {operand.description}")
    kind = type(operator)
    first, second = in_one_type(left, right)
    if kind in _CHECKED_KERNELS:
        result = _CHECKED_KERNELS[kind](first, second)
    elif kind in _FLOAT_KERNELS:
        result = _FLOAT_KERNELS[kind](_as_floats(first), _as_floats(second))
    else:
        result = _floored(_FLOORING_FUNCTIONS[kind], for_each_row(first, rows), for_each_row(second, rows))
    float_dtype = "float32" if result.type == pa.float32() else None
    return Operand(f"a result of {left.label} and {right.label}", Kind.NUMBER, result, float_dtype=float_dtype)


def in_one_type(left: Operand, right: Operand) -> tuple[Any, Any]:
    """Return the values of two numeric operands, both as floats or both as integers."""
    first = _beside(left, right)
    second = _beside(right, left)
    if pa.types.is_floating(first.type) or pa.types.is_floating(second.type):
        return _as_floats(first), _as_floats(second)
    return first, second


def _beside(operand: Operand, other: Operand) -> Any:
    """Return an operand's numbers. A constant takes the other's type where it can, so that 0.1 equals a float32 0.1."""
    values = operand.values.cast(pa.int64()) if operand.kind is Kind.BOOL else operand.values
    if not operand.is_constant:
        return values
    number = values.as_py()
    if other.float_dtype:
        with np.errstate(over="ignore"):
            rounded = np.array(number, other.float_dtype)
        return scalar_of(rounded, other.values.type.to_pandas_dtype())
    if other.values.type == pa.uint64() and isinstance(number, int) and number >= 0:
        return scalar_of(number, np.uint64)
    return values


def _as_floats(numbers: Any) -> Any:
    return numbers if pa.types.is_floating(numbers.type) else numbers.cast(pa.float64(), safe=False)


def for_each_row(values: Any, rows: int) -> pa.Array:
    """Return an array as it is, and a scalar once for each row."""
    return pa.repeat(values, rows) if isinstance(values, pa.Scalar) else values


def _floored(function: Any, dividends: pa.Array, divisors: pa.Array) -> pa.Array:
    """Apply one of NumPy's functions that divide. An integer that is divided by 0 has no result."""
    if dividends.type != divisors.type:
        common_type = pa.float64() if pa.types.is_floating(dividends.type) else pa.int64()
        dividends = dividends.cast(common_type)
        divisors = divisors.cast(common_type)
    dtype = np.dtype(dividends.type.to_pandas_dtype())
    divisor_values = to_numpy(divisors, dtype)
    with np.errstate(all="ignore"):
        results = function(to_numpy(dividends, dtype), divisor_values)
    has_result = np.ones(len(results), bool) if dtype.kind == "f" else divisor_values != 0
    for is_valid in (valid_of(dividends), valid_of(divisors)):
        if is_valid is not None:
            has_result &= is_valid
    return with_nulls(to_arrow(results), has_result, is_dense=True)
