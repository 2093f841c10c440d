"""`bucket_by=`: consecutive batches of an epoch form a pool, whose rows are dealt out again by their lengths."""

import numpy as np

from .._columns.buffers import offsets_of, string_parts
from .._columns.column import Column
from .._loader.stream import BatchGroup, Pick
from .._permutation import shuffled_range

# With more batches in a pool there is hardly less padding.
_MOST_BATCHES = 1024


def pool_batches(batches: int, batch_bytes: int, pool_bytes: int) -> int:
    """How many batches a pool has. Pools are equal, since a small last one would be poorly sorted."""
    pools = -(-batches // max(1, min(_MOST_BATCHES, pool_bytes // batch_bytes)))
    return -(-batches // pools) if pools else 1


def _lengths(column: Column) -> np.ndarray:
    """The items in each row, or the bytes of text that is not ragged."""
    if column.lengths:
        return np.diff(offsets_of(column.lengths[-1])[column.bounds()[-2]])
    return np.diff(string_parts(column.values)[1][column.bounds()[-1]])


def bucketed(pool: BatchGroup, by: Pick, batch_size: int, key: int) -> list[np.ndarray]:
    """The rows of each batch, with the batches in a random order. A short one comes last."""
    rows, whole = np.argsort(_lengths(pool.columns[by]), kind="stable"), pool.items // batch_size
    # The short batch takes the longest rows, whose lengths differ most.
    batches = rows[: whole * batch_size].reshape(whole, batch_size)[shuffled_range(whole, key)]
    return [*batches, *([rows[whole * batch_size :]] if pool.items % batch_size else [])]


def as_groups(pool: BatchGroup, batches: list[np.ndarray], batch_size: int) -> list[BatchGroup]:
    """Take some batches out of a pool: the whole ones as one group, and then each short one as a group of its own."""
    whole = [rows for rows in batches if len(rows) == batch_size]
    groups = [rows for rows in batches if len(rows) < batch_size]
    if whole:
        groups.insert(0, np.concatenate(whole))
    return [BatchGroup(len(rows), {pick: own.take(rows) for pick, own in pool.columns.items()}) for rows in groups]
