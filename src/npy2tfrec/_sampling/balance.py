"""`balance=`: which items each class has, and how many of them an epoch draws.

An *item* is a row, or a sliding window of rows. A class's *code* is its number among the label's distinct values, and
its *quota* is how many of its items an epoch gives, counting repeats.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .._columns.items import ColumnSelection
from .._errors import UsageError
from .._format.schema import Feature
from .._integers import arange, int64s
from .._statistics.count_limits import MAX_DISTINCT_LABELS
from .._store.row_store import RowStore
from .._wording import listed, quoted
from .balanced_order import BalancedOrder
from .distinct_values import Factorization, factorize, group_by_code
from .items import Items

_ITEMS_PER_STEP = 1 << 20
_USE_ANOTHER_LABEL = "Choose another label with label=, or weigh the rows with sample_weight=."


def label_to_balance(labels: Sequence[str], offsets: int | tuple[int, ...]) -> ColumnSelection:
    """Return where an item's class is, given the labels and the rows of an item that they are taken from."""
    if len(labels) != 1:
        raise UsageError(f"balance needs one label, and there are {len(labels)}.", "Name it with label=.")
    if isinstance(offsets, tuple):
        raise UsageError("balance cannot be used with several steps of horizon: a window would have several classes.")
    return ColumnSelection(labels[0], offsets)


def balanced_order(
    store: RowStore, items: Items, selection: ColumnSelection, balance: bool | Mapping[Any, float]
) -> BalancedOrder:
    """Read the label of every row, and share an epoch out among its classes: equally, or as a dict says."""
    label = store.profile.feature(selection.name)
    values, codes = _read_classes(store, label)
    if not items.are_rows:
        codes = _code_of_each_item(codes, items, selection.extent.offset)
    grouped_items, sizes = group_by_code(codes, len(values))
    classes = [value for value, size in zip(values, sizes, strict=True) if size]
    shares = [Fraction(1)] * len(classes)
    if isinstance(balance, Mapping):
        shares = _requested_shares(balance, classes, label, store.name)
    return BalancedOrder(grouped_items, sizes[sizes > 0], quotas_for(shares, items.count))


def _read_classes(store: RowStore, label: Feature) -> Factorization:
    if not label.has_one_value or label.time or store.statistics.of(label).has_missing_values:
        raise UsageError(
            f"balance needs one class in each row, which {quoted(label.name)} does not have.", _USE_ANOTHER_LABEL
        )
    classes = factorize(store, label.name, MAX_DISTINCT_LABELS)
    if classes is None or any(map(_is_fraction, classes.values)):
        raise UsageError(
            f"balance needs classes, and {quoted(label.name)} has fractions or over {MAX_DISTINCT_LABELS:,} values.",
            _USE_ANOTHER_LABEL,
        )
    return classes


def _is_fraction(value: Any) -> bool:
    return isinstance(value, complex | float) and (value.real % 1 != 0 or value.imag != 0)


def _code_of_each_item(row_codes: np.ndarray, items: Items, offset: int) -> np.ndarray:
    """Return the code of the row at `offset` in each window."""
    pieces = []
    for start in range(0, items.count, _ITEMS_PER_STEP):
        numbers = arange(start, min(start + _ITEMS_PER_STEP, items.count))
        pieces.append(row_codes[items.first_rows(numbers) + offset])
    return np.concatenate(pieces)


def _requested_shares(balance: Mapping[Any, float], classes: list[Any], label: Feature, split: str) -> list[Fraction]:
    """Return the share of each class, once the user's dict is known to name them all and no others."""
    shares = {_stored_value(name, label): share for name, share in balance.items()}
    known = set(classes)
    unknown = [value for value, share in shares.items() if share and value not in known]
    if unknown:
        raise UsageError(
            f"balance: {split} has no class {quoted(unknown[0])}.",
            f"Its classes are {listed(classes)}, as {'text' if label.is_text else 'numbers'}.",
        )
    unnamed = [value for value in classes if value not in shares]
    if unnamed:
        raise UsageError(f"balance gives no share to {listed(unnamed)}.", "Give every class one; 0 leaves a class out.")
    return [Fraction(shares[value]) for value in classes]


def _stored_value(name: Any, label: Feature) -> Any:
    """Return a class as it is read from the rows, given what the user calls it."""
    if label.members and name in label.members:  # One-hot columns that were stacked into a label name its classes.
        return label.members.index(name)
    return name.encode() if isinstance(name, str) else name


def quotas_for(shares: list[Fraction], items: int) -> np.ndarray:
    """Divide `items` in these proportions. The quotas with the largest remainders are rounded up."""
    all_shares = sum(shares)
    exact = [share * items / all_shares for share in shares]
    quotas = int64s([int(quota) for quota in exact])
    by_remainder = sorted(range(len(exact)), key=lambda number: -(exact[number] % 1))
    quotas[by_remainder[: items - quotas.sum()]] += 1
    return quotas
