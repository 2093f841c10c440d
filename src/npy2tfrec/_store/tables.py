"""A view's rows as they were given to `convert`, a few MiB at a time: as columns, and as Arrow batches."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from .._columns.column import Column
from .._columns.to_arrow import as_arrow
from .._format.schema import Feature
from .._preprocess.categories import expanded
from .scan import scan
from .shards.store import View

_PIECE_BYTES = 16 << 20


def as_given(feature: Feature) -> Feature:
    """A one-hot feature is stored as class ids, and was given with one more axis."""
    if not feature.classes:
        return feature
    shape = (*feature.shape, feature.classes)
    return replace(feature, dtype=feature.one_hot_dtype or "", shape=shape, classes=None, one_hot_dtype=None)


def given_columns(view: View, features: Sequence[Feature]) -> Generator[dict[str, Column], None, None]:
    one_hot = [feature for feature in features if feature.classes]
    grown_bytes = sum((as_given(feature).row_bytes or 0) for feature in one_hot)
    piece_bytes = max(1, _PIECE_BYTES * view.table.row_bytes // (view.table.row_bytes + grown_bytes))
    with closing(scan(view, [feature.name for feature in features], piece_bytes)) as pieces:
        for columns in pieces:
            for feature in one_hot:
                ids = columns[feature.name]
                ones = expanded(ids.values, feature.classes or 0, feature.one_hot_dtype or "")
                columns[feature.name] = replace(ids, values=ones)
            yield columns


def record_batches(view: View, features: Sequence[Feature]) -> Generator[pa.RecordBatch, None, None]:
    with closing(given_columns(view, features)) as pieces:
        for columns in pieces:
            arrays = [as_arrow(as_given(feature), columns[feature.name], portable=True) for feature in features]
            yield pa.RecordBatch.from_arrays(arrays, [feature.name for feature in features])
