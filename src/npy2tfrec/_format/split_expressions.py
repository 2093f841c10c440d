"""Names for parts of a dataset, as TFDS has them: "train+val", "train[:10%]", "train[100:200]" and "all"."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from .._errors import UsageError, counted, quoted, suggestion

_BOUND = r"\s*(-?\d[\d_]{0,25}(?:(?:\.\d{1,9})?%)?)?\s*"
_TERM = re.compile(rf"([^\[\]]*?)\s*(?:\[{_BOUND}:{_BOUND}\])?")
_EXAMPLES = 'Write it as "train+val", "train[:10%]" or "train[100:200]".'


class SplitSlice(NamedTuple):
    split: str
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


def _row(bound: str | None, rows: int) -> int | None:
    if bound is None:
        return None
    number = Fraction(bound.rstrip("%").replace("_", ""))
    if not bound.endswith("%"):
        return int(number)
    if abs(number) > 100:
        raise UsageError(f"A split has no {bound}.", "Percentages go from -100% to 100%.")
    return round((number + 100 * (number < 0)) * rows / 100)


def _slices(term: str, rows: Mapping[str, int], groups: Mapping[str, list[str]], where: str) -> Iterator[SplitSlice]:
    if not (match := _TERM.fullmatch(term)):
        raise UsageError(f"{quoted(term)} does not name rows of a split.", _EXAMPLES)
    name, first, last = match.groups()
    if name not in rows and name not in groups:
        is_folded = "fold0" in rows and name == "val"
        hint = 'Choose the fold that is "val" with fold=0.' if is_folded else ""
        hint = _EXAMPLES if not name or re.search(r"[,:\s]", name) else hint
        raise UsageError(f"{where} has no split {quoted(name)}.", hint or suggestion(name, rows))
    splits = groups.get(name) or [name]
    total = sum(rows[split] for split in splits)
    start, stop, _ = slice(_row(first, total), _row(last, total)).indices(total)
    for split in splits:
        if (own := SplitSlice(split, max(0, start), min(stop, rows[split]))).rows > 0:
            yield own
        start, stop = start - rows[split], stop - rows[split]


def split_names(text: str) -> set[str]:
    """Return the names in an expression, without their slices."""
    return {term.partition("[")[0].strip() for term in text.split("+")}


def parse_splits(text: str, rows: Mapping[str, int], groups: Mapping[str, list[str]], where: str) -> list[SplitSlice]:
    """`rows` has the size of each split. Each of `groups` is a name for several splits, end to end."""
    if not isinstance(text, str):
        hint = _EXAMPLES if isinstance(text, list | tuple) else suggestion(text, rows)
        raise UsageError(f"{where} has no split {quoted(text)}.", hint)
    groups = {**({} if "all" in rows else {"all": list(rows)}), **groups}
    slices = [own for term in text.split("+") for own in _slices(term.strip(), rows, groups, where)]
    if not slices:
        sizes = ", ".join(f"{name} has {counted(count, 'row')}" for name, count in list(rows.items())[:8])
        raise UsageError(f"{quoted(text)} has no rows.", f"In {where}, {sizes}.")
    return slices
