"""The order of a mix of datasets. It is a balanced order, in which each dataset is a class."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .._columns.buffers import offsets_of
from .._errors import UsageError
from .._integers import arange, int64s
from .._store.joined import JoinedStore
from .._store.reordered import ReorderedStore
from .._store.row_store import RowStore
from .balance import quotas_for
from .balanced_order import BalancedOrder
from .items import Items

_POSITIONS_PER_STEP = 1 << 18


def mixed_order(store: RowStore, items: Items) -> BalancedOrder | None:
    """Return the order in which a mixture draws a store's items, or None if the store is no mixture."""
    if not isinstance(store, JoinedStore) or store.mixture is None:
        return None
    member_rows: Sequence[int] = [member.rows for member in store.members]
    sizes = np.diff(items.count_before(offsets_of(int64s(member_rows))))
    shares = [Fraction(str(share)) for share in store.mixture.shares]
    quotas = quotas_for(shares, store.mixture.items or items.count)
    if not quotas.all():
        left_out = store.members[int(quotas.argmin())].profile.name
        raise UsageError(
            f"The share of {left_out} is under one of an epoch's {quotas.sum():,} rows, and would never be drawn.",
            f"Give it a larger share, or pass rows={math.ceil(sum(shares) / min(shares))} or more to mix().",
        )
    return BalancedOrder(None, sizes, quotas)


def in_mixed_order(store: RowStore) -> RowStore:
    """Return a mixture's first epoch, unshuffled, as a store. Any other store is returned as it is."""
    order = mixed_order(store, Items(store.rows))
    if order is None:
        return store
    rows = np.empty(order.length, np.min_scalar_type(store.rows))
    for start in range(0, order.length, _POSITIONS_PER_STEP):
        positions = arange(start, min(start + _POSITIONS_PER_STEP, order.length))
        rows[positions] = order.items_at(None, 0, positions)
    return ReorderedStore(store, rows)
