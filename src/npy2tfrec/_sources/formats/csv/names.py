"""The names of a file's columns, from its header."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise


def join_levels(header: Sequence[Sequence[str]]) -> list[str]:
    """The names of the first row. Those that clash or are blank take in the rows below, joined with dots."""
    if len(header) == 1:
        return list(header[0])
    columns = [list(levels) for levels in zip(*header, strict=True)]
    for left, levels in pairwise(columns):
        if not levels[0] and any(levels):  # A spreadsheet writes a merged cell only in its first column.
            levels[0] = left[0]
    counts = Counter(levels[0] for levels in columns)
    return [top if top and counts[top] == 1 else ".".join(filter(None, [top, *below])) for top, *below in columns]


def distinct_names(given: list[str]) -> list[str]:
    """A blank name becomes c0, c1 and so on by its position, and a repeated one gets _2, _3 and so on."""
    taken, names = set(given), dict[str, None]()
    for position, cell in enumerate(given):
        name, copy = cell or f"c{position}", 1
        while name in names or (name != cell and name in taken):
            copy += 1
            name = f"{cell or f'c{position}'}_{copy}"
        names[name] = None
    return list(names)
