"""A store's rows as they were given to `convert`, a few MiB at a time: as columns, and as Arrow batches."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from .._columns.one_hot import to_one_hot
from .._columns.roles import field_of
from .._columns.to_arrow import as_arrow
from .._format.schema import Feature
from .row_store import Columns, RowStore
from .scan import scan

_PIECE_BYTES = 16 << 20


def as_given(feature: Feature) -> Feature:
    """Return a feature as the user gave it. A one-hot feature is stored as class ids, and had one more axis."""
    if not feature.classes:
        return feature
    shape = (*feature.shape, feature.classes)
    return replace(feature, dtype=feature.one_hot_dtype or "", shape=shape, classes=None, one_hot_dtype=None)


def given_columns(store: RowStore, features: Sequence[Feature]) -> Generator[Columns, None, None]:
    """Yield all rows of some features in pieces, with class ids as one-hot vectors again."""
    one_hot_features = [feature for feature in features if feature.classes]
    # The pieces are smaller by as much as those vectors will make them grow.
    stored_bytes = store.blocks.row_bytes
    added_bytes = sum(as_given(feature).row_bytes or 0 for feature in one_hot_features)
    piece_bytes = max(1, _PIECE_BYTES * stored_bytes // (stored_bytes + added_bytes))
    with closing(scan(store, [feature.name for feature in features], piece_bytes)) as pieces:
        for columns in pieces:
            for feature in one_hot_features:
                ids = columns[feature.name]
                vectors = to_one_hot(ids.values, feature.classes or 0, feature.one_hot_dtype or "")
                columns[feature.name] = replace(ids, values=vectors)
            yield columns


def record_batches(store: RowStore, features: Sequence[Feature]) -> Generator[pa.RecordBatch, None, None]:
    """Yield the pieces of `given_columns` in the Arrow types that other tools know."""
    with closing(given_columns(store, features)) as pieces:
        for columns in pieces:
            arrays = [as_arrow(as_given(feature), columns[feature.name], portable=True) for feature in features]
            fields = [field_of(feature, array.type) for feature, array in zip(features, arrays, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
