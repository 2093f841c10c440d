"""Nested Arrow types, taken apart into a column for each leaf. An Example has no structs."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._format.schema import MAX_RANK
from .._integers import arange
from .buffers import BYTES, TEXT, bitmap_of, offsets_of, to_arrow, to_numpy, valid_of
from .from_numpy import NumpyType
from .periods import PeriodType, marked_periods

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_NEVER_TAKEN_APART = (pa.MapType, pa.FixedShapeTensorType, NumpyType, PeriodType)
_VIEWS = {pa.string_view().id: TEXT, pa.binary_view().id: BYTES}
_MEASURED_ROWS = 4096
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def prefixes(leaf: str) -> list[str]:
    """The names that a leaf's parents could have, outermost first, and its own. A name may hold dots too."""
    return list(accumulate(leaf.split("."), "{}.{}".format))


def list_lengths(lists: pa.Array) -> np.ndarray:
    """0 for a null."""
    lengths, valid = to_numpy(pc.list_value_length(lists).cast(pa.int64()), np.int64), valid_of(lists)
    return lengths if valid is None else lengths * valid


def lists_of(values: pa.Array, lengths: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    mask = None if valid is None else to_arrow(~valid)
    return pa.LargeListArray.from_arrays(to_arrow(offsets_of(lengths)), values, mask=mask)


def with_gaps(values: pa.Array, valid: np.ndarray | None, is_dense: bool = False) -> pa.Array:
    """Null where `valid` is false. `values` has only the other rows, unless it `is_dense`."""
    if valid is None:
        return values
    rows = arange(len(valid)) if is_dense else np.maximum(0, np.cumsum(valid) - 1)
    return values.take(
        pa.Array.from_buffers(pa.int64(), len(valid), [bitmap_of(valid), pa.py_buffer(rows.astype(np.int64))])
    )


def size_of(rows: pa.RecordBatch | pa.Table) -> int:
    """In bytes. For string views, `nbytes` counts all that a slice was cut from, or fails in older Arrow."""
    if "_view" not in str(rows.schema.types):
        return rows.nbytes
    batches = rows.to_batches() if isinstance(rows, pa.Table) else [rows]
    pieces = (batch.slice(at, _MEASURED_ROWS) for batch in batches for at in range(0, len(batch), _MEASURED_ROWS))
    columns = (leaf for piece in pieces for column in piece.columns for _, leaf in leaves("", column))
    return sum(leaf.get_total_buffer_size() if "_view" in str(leaf.type) else leaf.nbytes for leaf in columns)


def field_leaves(field: pa.Field, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    return leaves(field.name, marked_periods(field, array))


def leaves(name: str, array: pa.Array, depth: int = 0) -> Iterator[tuple[str, pa.Array]]:
    """Each is named `parent.child`, keeps the lists around it, and is neither dictionary nor run-end encoded."""
    kind = array.type
    if kind.id in _VIEWS:  # A slice of these would keep all the bytes of the whole.
        yield name, array.cast(_VIEWS[kind.id])
    elif type(kind) is pa.DataType or depth > 2 * MAX_RANK or isinstance(kind, _NEVER_TAKEN_APART):
        yield name, array
    elif isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, array.storage, depth + 1)
    elif pa.types.is_dictionary(kind):
        if kind.value_type in STRINGS:  # Decoded, the text may pass the 2 GiB that plain strings can hold.
            array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(TEXT), safe=False)
        yield from leaves(name, array.dictionary_decode(), depth + 1)
    elif pa.types.is_run_end_encoded(kind):
        yield from leaves(name, pc.run_end_decode(array), depth + 1)
    elif _is_spark_vector(kind):
        yield name, _dense_vectors(array)
    elif pa.types.is_struct(kind) and kind.num_fields:
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", child, depth + 1)
    elif isinstance(kind, LISTS):
        items = array.flatten()  # flatten() honours a slice and skips null lists; .values does neither.
        for leaf, values in leaves(name, items, depth + 1):
            is_same = values is items and not isinstance(kind, pa.ListViewType | pa.LargeListViewType)
            yield leaf, array if is_same else lists_of(values, list_lengths(array), valid_of(array))
    else:
        yield name, array


def _is_spark_vector(kind: pa.DataType) -> bool:
    if not pa.types.is_struct(kind) or [field.name for field in kind] != _SPARK_VECTOR:
        return False
    tag, size, *lists = (field.type for field in kind)
    items = [one.value_type if isinstance(one, LISTS) else pa.null() for one in lists]
    return all(map(pa.types.is_integer, (tag, size, items[0]))) and pa.types.is_floating(items[1])


def _dense_vectors(vectors: pa.Array) -> pa.Array:
    """Spark ML stores a vector as all its values, or as its size and the indices and values that are not 0."""
    _, sizes, indices, values = vectors.flatten()
    valid, given, stored = valid_of(vectors), valid_of(indices), list_lengths(values)
    is_sparse = np.ones(len(vectors), bool) if given is None else given
    lengths = np.where(is_sparse, to_numpy(sizes.cast(pa.int64()), np.int64), stored)
    columns = arange(stored.sum()) - np.repeat(offsets_of(stored)[:-1], stored)
    if not np.array_equal(list_lengths(indices), stored * is_sparse) or (lengths < 0).any():
        raise pa.ArrowInvalid("a sparse vector has not as many indices as values")
    columns[np.repeat(is_sparse, stored)] = to_numpy(indices.flatten().cast(pa.int64()), np.int64)
    if ((columns < 0) | (columns >= np.repeat(lengths, stored))).any():
        raise pa.ArrowInvalid("a sparse vector has an index beyond its size")
    dense = np.zeros(lengths.sum())
    numbers = pc.fill_null(values.flatten().cast(pa.float64()), to_arrow(np.full(1, np.nan))[0])
    dense[columns + np.repeat(offsets_of(lengths)[:-1], stored)] = to_numpy(numbers, np.float64)
    return lists_of(to_arrow(dense), lengths, valid)
