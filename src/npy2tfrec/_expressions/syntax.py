"""Parsing the text of a condition into a tree that holds only columns, constants and operators.

Python's parser reads the text, but nothing of it is ever compiled or executed.
"""

import ast
import re
import warnings
from typing import Any, NamedTuple

from .._errors import UsageError
from .._wording import option, quoted

EXAMPLE = f"Write a condition such as {option('where', 'age >= 18 and city is not None')}."

_KEYWORDS = frozenset(("and", "or", "not", "in", "is", "None", "True", "False"))
_TOKEN = re.compile(
    r"""
    (?P<text> '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | `(?P<backticked> [^`]* )`
    | (?<![\w.]) (?P<word> [^\W\d][\w.]* ) (?![\w.'"])  # A word before a quote is a prefix, as in b'abc'.
    | (?P<line_end> [\r\n] )
    """,
    re.VERBOSE | re.DOTALL,
)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_BITWISE = (ast.BitAnd, ast.BitOr, ast.Invert)
_CONSTANT_TYPES = (bool, int, float, str, bytes, type(None))
# A tree is walked by recursion, so its depth must stay well below Python's limit.
_MAX_DEPTH = 100


class ParsedCondition(NamedTuple):
    """The tree of a condition, and the names of its columns in the order of their first use.

    A column is an `ast.Name`. The list after `in` is one `ast.Constant`, whose value is a tuple.
    """

    tree: ast.expr
    names: list[str]


def parse_condition(text: str) -> ParsedCondition:
    """Parse a condition, or raise a UsageError that says what is wrong with it."""
    source, names = _with_placeholders(text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of a backslash that escapes nothing.
            tree = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(
            f"{option('where')}: {quoted(text)} is not an expression.",
            f"{EXAMPLE} Compare with ==, and put a column's name in backticks if it has spaces.",
        ) from None
    checked_tree = _TreeChecker(text, names).checked(tree, depth=0)
    if not names:
        raise UsageError(f"{option('where')}: {quoted(text)} names no column.", EXAMPLE)
    return ParsedCondition(checked_tree, list(dict.fromkeys(names.values())))


def _with_placeholders(text: str) -> tuple[str, dict[str, str]]:
    """Return the text with a placeholder for each column, and the column that each placeholder stands for.

    Python would refuse a column called "class", and would normalise the letters of one called "µ".
    """
    names: dict[str, str] = {}

    def replace(token: re.Match[str]) -> str:
        if token.lastgroup == "line_end":
            return " "
        if token.lastgroup == "text" or token["word"] in _KEYWORDS:
            return token[0]
        placeholder = f"column_{len(names)}"
        names[placeholder] = token["word"] or token["backticked"]
        return f" {placeholder} "

    return _TOKEN.sub(replace, text), names


class _TreeChecker:
    """Copies what a condition may hold out of Python's tree, and refuses all else."""

    def __init__(self, text: str, names: dict[str, str]) -> None:
        self._text = text
        self._names = names

    def checked(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > _MAX_DEPTH:
            raise self._refusal(f"is nested more than {_MAX_DEPTH} deep", "Write it more simply.")
        depth += 1
        match node:
            case ast.Name(id=placeholder) if placeholder in self._names:
                return ast.Name(self._names[placeholder])
            case ast.Constant() | ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant()):
                return ast.Constant(self._constant(node))
            case ast.BinOp(op=operator) | ast.UnaryOp(op=operator) if isinstance(operator, _BITWISE):
                raise self._refusal("has &, | or ~", "Write them as and, or and not.")
            case ast.UnaryOp(op=operator, operand=operand):
                return ast.UnaryOp(operator, self.checked(operand, depth))
            case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, _ARITHMETIC):
                return ast.BinOp(self.checked(left, depth), operator, self.checked(right, depth))
            case ast.BoolOp(op=operator, values=operands):
                return ast.BoolOp(operator, [self.checked(operand, depth) for operand in operands])
            case ast.Compare(left=left, ops=operators, comparators=rights):
                if any(isinstance(operator, ast.In | ast.NotIn) for operator in operators[:-1]):
                    raise self._refusal("compares a list", EXAMPLE)
                pairs = zip(operators, rights, strict=True)
                checked_rights = [self._right_side(operator, right, depth) for operator, right in pairs]
                return ast.Compare(self.checked(left, depth), operators, checked_rights)
            case ast.Call():
                raise self._refusal("calls a function", "To test for a missing value, write: age is None.")
        raise self._refusal("has more than comparisons, and, or, not, in, is None and arithmetic", EXAMPLE)

    def _right_side(self, operator: ast.cmpop, node: ast.expr, depth: int) -> ast.expr:
        if isinstance(operator, ast.In | ast.NotIn):
            if not isinstance(node, ast.List | ast.Tuple | ast.Set):
                raise self._refusal('has no list after "in"', "Write it as: city in ['Oslo', 'Bergen'].")
            values: Any = tuple(map(self._constant, node.elts))
            return ast.Constant(values)
        is_singleton = isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, bool))
        if isinstance(operator, ast.Is | ast.IsNot) and not is_singleton:
            raise self._refusal('has "is" before something other than None', "Compare with == or !=.")
        return self.checked(node, depth)

    def _constant(self, node: ast.expr) -> Any:
        """Return the value of a constant, which may be a number with a sign."""
        match node:
            case ast.Constant(value=value) if isinstance(value, _CONSTANT_TYPES):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.UnaryOp(op=ast.UAdd(), operand=ast.Constant(value=int() | float() as number)):
                return number
        raise self._refusal("has a value that is neither a number nor text in quotes", EXAMPLE)

    def _refusal(self, problem: str, hint: str) -> UsageError:
        return UsageError(f"{option('where')}: {quoted(self._text)} {problem}.", hint)
