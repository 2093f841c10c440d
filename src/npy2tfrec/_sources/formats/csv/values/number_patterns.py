"""Regular expressions for numbers and amounts of money. Both Python and Arrow understand them."""

from functools import cache

#: The ways to write a number, named by the decimal mark. With a plus, thousands may be grouped too:
#: 1234.5 is "dot", 1234,5 is "comma", 1,234.5 is "dot+", and 1.234,5 is "comma+".
STYLES = ("dot", "comma", "dot+", "comma+")
#: The characters that may group the thousands, for each style that has any.
GROUP_MARKS = {"dot+": ", '\u00a0\u202f\u2019", "comma+": ". '\u00a0\u202f\u2019"}
NOT_FINITE = r"(?i:nan(?:\(\w*\))?|inf|infinity)"  # Windows prints -nan(ind), and Arrow reads it.


@cache
def integer_pattern(style: str) -> str:
    return f"[+-]?{_digits_pattern(style)}"


@cache
def float_pattern(style: str) -> str:
    return f"[+-]?{_unsigned_float_pattern(style)}"


def _digits_pattern(style: str) -> str:
    """Return a pattern for the digits before the decimal mark."""
    if style not in GROUP_MARKS:
        return r"\d+"
    grouped = [rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in GROUP_MARKS[style]]
    return "(?:" + "|".join([r"\d+", *grouped]) + ")"


def _unsigned_float_pattern(style: str) -> str:
    mark = r"\." if style.startswith("dot") else ","
    usual = rf"(?:{_digits_pattern(style)}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"
    fortran = rf"\d*(?:\d{mark}\d*|{mark}\d+)[dD][+-]?\d+"  # As in 1.5D3. With no mark, 3d6 is more likely a code.
    return f"(?:{usual}|{fortran}|{NOT_FINITE})"


ANY_NUMBER = f"{float_pattern('dot+')}|{float_pattern('comma+')}"

_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł|Kč)"
_SPACES = "[ \u00a0\u202f]*"
_PREFIX = f"(?:{_CURRENCY}{_SPACES})?"
_SUFFIX = f"(?:{_SPACES}(?:{_CURRENCY}|%))?"
_ANY_UNSIGNED = "|".join(map(_unsigned_float_pattern, GROUP_MARKS))
_UNSIGNED_AMOUNT = f"{_PREFIX}(?:{_ANY_UNSIGNED}){_SUFFIX}"

#: Money, a percentage, or a negative number as accountants write it: $5, 5%, (5) or 5-.
AMOUNT = rf"{_PREFIX}(?:[-+]?{_UNSIGNED_AMOUNT}|\({_UNSIGNED_AMOUNT}\)|{_UNSIGNED_AMOUNT}-){_SUFFIX}"
#: The currency or the percent sign of an amount, with the spaces around it.
AMOUNT_UNIT = f"{_SPACES}(?:{_CURRENCY}|%){_SPACES}"
