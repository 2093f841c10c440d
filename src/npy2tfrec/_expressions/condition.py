"""`Condition`: a parsed `where=`, which tells for whole columns at once which rows match."""

import ast
from collections.abc import Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.buffers import to_arrow
from .._columns.column import Column, absent
from .._errors import UsageError
from .._format.schema import Feature
from .._wording import option, quoted, suggestion
from .arithmetic import calculate
from .comparisons import compare, is_among, where_true
from .operands import Kind, Operand, WrongOperands, column_operand, constant_operand
from .syntax import EXAMPLE, parse_condition

# pandas reads these cells of a CSV file as missing. We keep them in a column of text, where NA may be Namibia.
_MARKS_OF_MISSING_VALUES = ("NA", "N/A", "#N/A", "NULL", "null", "None", "NaN")


class Condition:
    """A condition on the columns of a table. Several threads may use it at once.

    Args:
        text: The condition, in Python's syntax.
        features: The table's columns, with their types where those are known.
    """

    def __init__(self, text: str, features: Mapping[str, Feature | None]) -> None:
        self.text = text
        self._tree, names = parse_condition(text)
        #: For each name in the text, the column to read: itself, or the pack that it is a part of.
        self._holders = {name: _column_holding(name, features) for name in names}

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(self._holders.values()))

    def check(self, features: Mapping[str, Feature]) -> None:
        """Raise WrongOperands unless the condition suits these types. No row is needed for that."""
        self.matches(features, {name: absent(features[name], rows=0) for name in self.columns})

    def matches(self, features: Mapping[str, Feature], columns: Mapping[str, Column]) -> np.ndarray:
        """Return a mask of the rows that match, given the type and the values of each column that it reads."""
        operands = {
            name: column_operand(name, features[holder], columns[holder]) for name, holder in self._holders.items()
        }
        rows = len(columns[self.columns[0]])
        for name in _compared_with_none(self._tree):
            self._check_has_no_marks(name, operands[name], rows)
        try:
            return _Evaluation(operands, rows).truth_of(self._tree)
        except pa.ArrowException as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise UsageError(f"{option('where')}: {quoted(self.text)} cannot be worked out: {cause}.") from None

    def _check_has_no_marks(self, name: str, operand: Operand, rows: int) -> None:
        """Refuse to look for missing values in text that may have words for them, unless the condition names those."""
        if operand.kind is not Kind.TEXT:
            return
        marks = tuple(mark for mark in _MARKS_OF_MISSING_VALUES if mark not in self._texts)
        is_marked = is_among(operand, marks, rows)
        if is_marked.any():
            mark = operand.values[int(is_marked.argmax())].cast(pa.large_string()).as_py()
            raise UsageError(
                f"{option('where')}: {quoted(name)} holds the text {quoted(mark)}, which may or may not mean None.",
                f"Convert with {option('null', mark)}, or also compare the column with {mark!r} in the condition.",
            )

    @cached_property
    def _texts(self) -> set[Any]:
        """The constants in the condition."""
        constants = [node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant)]
        return {item for value in constants for item in (value if isinstance(value, tuple) else [value])}


def _compared_with_none(tree: ast.expr) -> list[str]:
    """Return the names in the comparisons of a condition that have None on one side."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            if any(isinstance(side, ast.Constant) and side.value is None for side in sides):
                names += [side.id for side in sides if isinstance(side, ast.Name)]
    return names


def _column_holding(name: str, features: Mapping[str, Feature | None]) -> str:
    if name in features:
        return name
    packs = {member: pack for pack, feature in features.items() if feature for member in feature.members or ()}
    if name in packs:
        return packs[name]
    raise UsageError(
        f"{option('where')}: there is no column {quoted(name)}.",
        f"{suggestion(name, [*features, *packs])} Text goes in quotes.",
    )


class _Evaluation:
    """Works out the nodes of a condition's tree for some rows."""

    def __init__(self, columns: Mapping[str, Operand], rows: int) -> None:
        self._columns = columns
        self._rows = rows

    def truth_of(self, node: ast.expr) -> np.ndarray:
        """Return a mask of the rows for which a node is true."""
        match node:
            case ast.BoolOp(op=operator, values=operands):
                combine = np.logical_and if isinstance(operator, ast.And) else np.logical_or
                return reduce(combine, map(self.truth_of, operands))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self.truth_of(operand)
            case ast.Compare(left=first, ops=operators, comparators=rights):
                # As in Python, "a < b < c" means "a < b and b < c".
                return reduce(np.logical_and, map(self._comparison, [first, *rights], operators, rights))
        value = self._value_of(node)
        if value.kind is not Kind.BOOL:
            raise WrongOperands.because(f"{value.description}, where true or false is needed", EXAMPLE)
        return where_true(value.values, self._rows)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> np.ndarray:
        if not isinstance(operator, ast.In | ast.NotIn):
            return compare(self._value_of(left), operator, self._value_of(right), self._rows)
        assert isinstance(right, ast.Constant) and isinstance(right.value, tuple)
        is_found = is_among(self._value_of(left), right.value, self._rows)
        return is_found if isinstance(operator, ast.In) else ~is_found

    def _value_of(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name(id=name):
                return self._columns[name]
            case ast.Constant(value=value):
                return constant_operand(value)
            case ast.BinOp(left=left, op=operator, right=right):
                return calculate(self._value_of(left), operator, self._value_of(right), self._rows)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                factor = constant_operand(-1 if isinstance(sign, ast.USub) else 1)
                return calculate(factor, ast.Mult(), self._value_of(operand), self._rows)
        return Operand("a comparison", Kind.BOOL, to_arrow(self.truth_of(node)))
