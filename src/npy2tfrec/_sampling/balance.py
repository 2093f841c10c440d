"""`balance=`: which items each class has, and how many of them an epoch draws."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from .._errors import UsageError, listed, quoted
from .._format.schema import Feature
from .._integers import arange
from .._statistics.features import MAX_DISTINCT_LABELS
from .._store.scan import codes_of, grouped
from .._store.shards.store import View
from .block_order import Windows
from .row_order import Classes

_STEP = 1 << 20


def _shares(given: Mapping[Any, float], values: list[Any], label: Feature, view: View) -> list[Fraction]:
    if label.members:  # The columns of a one-hot pack name its classes.
        given = {label.members.index(name) if name in label.members else name: own for name, own in given.items()}
    shares = {name.encode() if isinstance(name, str) else name: share for name, share in given.items()}
    known = set(values)
    if absent := [name for name, share in shares.items() if share and name not in known]:
        raise UsageError(
            f"balance: {view.name} has no class {quoted(absent[0])}.",
            f"Its classes are {listed(values)}, as {'text' if label.is_text else 'numbers'}.",
        )
    if unnamed := [value for value in values if value not in shares]:
        raise UsageError(f"balance gives no share to {listed(unnamed)}.", "Give every class one; 0 leaves a class out.")
    return [Fraction(shares[value]) for value in values]


def _quotas(shares: list[Fraction], total: int) -> np.ndarray:
    """The largest remainders are rounded up."""
    whole = sum(shares)
    exact = [share * total / whole for share in shares]
    quotas = np.array(list(map(int, exact)), np.int64)
    quotas[sorted(range(len(exact)), key=lambda at: -(exact[at] % 1))[: total - quotas.sum()]] += 1
    return quotas


def find_classes(
    view: View, windows: Windows, label: Feature, offset: int, balance: bool | Mapping[Any, float]
) -> Classes:
    """Reads the label of every row. `offset` is its row in a window."""
    facts = view.whole_splits().statistics.get(label.name, {})
    if label.shape not in ((), (1,)) or label.time or facts.get("missing") or facts.get("nan"):
        raise UsageError(
            f"balance needs one class in each row, which {quoted(label.name)} does not have.",
            "Choose another label with label=, or weigh the rows with sample_weight=.",
        )
    found = codes_of(view, label.name, MAX_DISTINCT_LABELS)
    if not found or any(
        isinstance(value, complex | float) and not (value.real % 1 == 0 == value.imag) for value in found[0]
    ):
        raise UsageError(
            f"balance needs classes, and {quoted(label.name)} has fractions or over {MAX_DISTINCT_LABELS:,} values.",
            "Choose another label with label=, or weigh the rows with sample_weight=.",
        )
    values, codes = found
    if not windows.are_rows:
        steps = (arange(at, min(at + _STEP, windows.items)) for at in range(0, windows.items, _STEP))
        codes = np.concatenate([codes[windows.first_rows(items) + offset] for items in steps])
    items, sizes = grouped(codes, len(values))
    values, sizes = [value for value, size in zip(values, sizes, strict=True) if size], sizes[sizes > 0]
    shares = _shares(balance, values, label, view) if isinstance(balance, Mapping) else [Fraction(1)] * len(values)
    return Classes(items, sizes, _quotas(shares, windows.items))
