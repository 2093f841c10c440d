"""Names for parts of a dataset, as TFDS has them: "train+val", "train[:10%]", "train[100:200]" and "all"."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from .._errors import UsageError
from .._wording import counted, quoted, suggestion
from .names import fold_name

#: A bound is a row number such as -1_000, a percentage such as 12.5%, or nothing.
_BOUND = r"\s*(-?\d[\d_]{0,25}(?:(?:\.\d{1,9})?%)?)?\s*"
#: A term is a name, and perhaps two bounds in brackets.
_TERM = re.compile(rf"([^\[\]]*?)\s*(?:\[{_BOUND}:{_BOUND}\])?")
_EXAMPLES = 'Write it as "train+val", "train[:10%]" or "train[100:200]".'
_SPLITS_IN_AN_ERROR = 8


class SplitSlice(NamedTuple):
    """Some consecutive rows of one split."""

    split: str
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


def split_names(text: str) -> set[str]:
    """Return the names in an expression, without their slices."""
    return {term.partition("[")[0].strip() for term in text.split("+")}


def parse_splits(text: str, rows: Mapping[str, int], groups: Mapping[str, list[str]], where: str) -> list[SplitSlice]:
    """Return the rows that an expression names, in its order.

    Args:
        text: The expression.
        rows: The size of each split.
        groups: Further names, each for several splits laid end to end, such as "train" for the folds.
        where: The dataset's name, for errors.
    """
    if not isinstance(text, str):
        hint = _EXAMPLES if isinstance(text, list | tuple) else suggestion(text, rows)
        raise UsageError(f"{where} has no split {quoted(text)}.", hint)
    if "all" not in rows:
        groups = {"all": list(rows), **groups}
    slices = []
    for term in text.split("+"):
        slices += _parse_term(term.strip(), rows, groups, where)
    if not slices:
        sizes = [f"{name} has {counted(count, 'row')}" for name, count in rows.items()]
        raise UsageError(f"{quoted(text)} has no rows.", f"In {where}, {', '.join(sizes[:_SPLITS_IN_AN_ERROR])}.")
    return slices


def _parse_term(term: str, rows: Mapping[str, int], groups: Mapping[str, list[str]], where: str) -> list[SplitSlice]:
    match = _TERM.fullmatch(term)
    if not match:
        raise UsageError(f"{quoted(term)} does not name rows of a split.", _EXAMPLES)
    name, start_bound, stop_bound = match.groups()
    if name not in rows and name not in groups:
        raise UsageError(f"{where} has no split {quoted(name)}.", _hint_for_unknown(name, rows))
    splits = groups.get(name) or [name]
    total_rows = sum(rows[split] for split in splits)
    bounds = slice(_row_number(start_bound, total_rows), _row_number(stop_bound, total_rows))
    start, stop, _ = bounds.indices(total_rows)
    return _slices_between(start, stop, splits, rows)


def _hint_for_unknown(name: str, rows: Mapping[str, int]) -> str:
    looks_like_bad_syntax = not name or re.search(r"[,:\s]", name)
    if looks_like_bad_syntax:
        return _EXAMPLES
    if name == "val" and fold_name(0) in rows:
        return 'Choose the fold that is "val" with fold=0.'
    return suggestion(name, rows)


def _row_number(bound: str | None, total_rows: int) -> int | None:
    """Return a bound as the start or stop of a Python slice. A negative bound counts from the end."""
    if bound is None:
        return None
    number = Fraction(bound.rstrip("%").replace("_", ""))
    if not bound.endswith("%"):
        return int(number)
    if abs(number) > 100:
        raise UsageError(f"A split has no {bound}.", "Percentages go from -100% to 100%.")
    percent = number + 100 if number < 0 else number
    return round(percent * total_rows / 100)


def _slices_between(start: int, stop: int, splits: list[str], rows: Mapping[str, int]) -> list[SplitSlice]:
    """Return the part of each split that lies between two rows, with the splits laid end to end."""
    slices = []
    offset = 0
    for split in splits:
        split_slice = SplitSlice(split, max(0, start - offset), min(stop - offset, rows[split]))
        if split_slice.rows > 0:
            slices.append(split_slice)
        offset += rows[split]
    return slices
