"""Turning the shares of the splits into whole numbers of rows, for each class."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from ..._permutation import derive_key
from .classes import NO_CLASS


def class_quotas(
    class_rows: dict[str, int],
    shares: Iterable[float],
    earlier_rows: tuple[int, ...],
    earlier_class_rows: dict[str, list[int]] | None,
) -> dict[str, list[int]]:
    """Return how many rows of each class go to each split. Each number is within one row of the exact share.

    The rows that rounding down leaves over go to the splits that are furthest below their shares. That is judged by the
    sum of two shortfalls: the split's among all rows so far, and its shortfall in that class from earlier runs.

    Args:
        class_rows: The number of rows of each class.
        shares: The share of each split.
        earlier_rows: How many rows each split got from earlier conversions and appends with these shares, or ().
        earlier_class_rows: The same for each class, or None if that is not known.
    """
    fractions = _as_fractions(shares)
    splits = range(len(fractions))
    no_rows = [0] * len(fractions)
    has_classes = list(class_rows) != [NO_CLASS]

    def earlier_class_shortfalls(name: str) -> Sequence[Fraction | float]:
        if earlier_class_rows is not None:
            return _shortfalls(earlier_class_rows.get(name, no_rows), fractions)
        if not earlier_rows or not has_classes:
            return no_rows
        # The class's earlier shortfalls are not known. Pseudo-random ones from 0 to 2 keep it from being rounded the
        # same way at every append.
        return [2 * derive_key("round", name, split, earlier_rows) / 2**64 for split in splits]

    shortfalls = _shortfalls(earlier_rows or no_rows, fractions)
    quotas = {}
    for name, rows in sorted(class_rows.items()):
        exact = [rows * fraction for fraction in fractions]
        quota = [int(exact_rows) for exact_rows in exact]
        shortfalls = [shortfalls[split] + exact[split] - quota[split] for split in splits]
        class_shortfalls = earlier_class_shortfalls(name)
        rounded_down = [split for split in splits if quota[split] != exact[split]]
        claims = {split: shortfalls[split] + class_shortfalls[split] for split in rounded_down}
        left_over = rows - sum(quota)
        for split in sorted(claims, key=claims.__getitem__, reverse=True)[:left_over]:
            quota[split] += 1
            shortfalls[split] -= 1
        quotas[name] = quota
    return quotas


def _as_fractions(shares: Iterable[float]) -> list[Fraction]:
    """Return the shares as they were written in decimal, so that 0.1 is a tenth, scaled to add up to exactly 1."""
    fractions = [Fraction(str(share)) for share in shares]
    total = sum(fractions)
    return [fraction / total for fraction in fractions]


def _shortfalls(rows_by_split: Sequence[int], fractions: list[Fraction]) -> list[Fraction]:
    """Return how many rows each split has fewer than its share of them all."""
    total = sum(rows_by_split)
    return [total * fraction - rows for fraction, rows in zip(fractions, rows_by_split, strict=True)]
