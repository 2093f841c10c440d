"""The names of a file's columns, from its header."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise


def join_levels(header: Sequence[Sequence[str]]) -> list[str]:
    """Return the names in a header's first row. Those that clash or are blank take in the rows below, after dots.

    Each row of the header is a level. So price,price,id above min,max,n gives price.min, price.max and id.
    """
    if len(header) == 1:
        return list(header[0])
    columns = [list(levels) for levels in zip(*header, strict=True)]
    for levels_on_left, levels in pairwise(columns):
        if not levels[0] and any(levels):  # A spreadsheet writes a merged cell only in its first column.
            levels[0] = levels_on_left[0]

    top_counts = Counter(levels[0] for levels in columns)
    names = []
    for levels in columns:
        top = levels[0]
        if top and top_counts[top] == 1:
            names.append(top)
        else:
            names.append(".".join(level for level in levels if level))
    return names


def distinct_names(written_names: list[str]) -> list[str]:
    """Name each blank column c0, c1 and so on by its position, and add _2, _3 and so on to a name that is repeated."""
    in_header = set(written_names)
    used = set()
    names = []
    for position, written in enumerate(written_names):
        stem = written or f"c{position}"
        name = stem
        copy = 1
        # A name that is made up must not take the place of one that a later column has.
        while name in used or (name != written and name in in_header):
            copy += 1
            name = f"{stem}_{copy}"
        used.add(name)
        names.append(name)
    return names
