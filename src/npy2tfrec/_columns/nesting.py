"""Takes nested Arrow types apart into a column for each leaf, since an Example has no structs.

A leaf is a field that holds no struct. A column "box" of structs with the fields x and y becomes "box.x" and "box.y".
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .._format.schema import MAX_RANK
from .._integers import arange
from .buffers import BYTES, TEXT, bitmap_of, offsets_of, strings_from, to_arrow, to_numpy, valid_of
from .from_numpy import NumpyType
from .periods import PeriodType, marked_periods

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_NEVER_TAKEN_APART = (pa.MapType, pa.FixedShapeTensorType, NumpyType, PeriodType)
_REPLACEMENTS_FOR_VIEWS = {pa.string_view().id: TEXT, pa.binary_view().id: BYTES}
# Each axis may be a list of structs, which is two levels of nesting.
_MAX_DEPTH = 2 * MAX_RANK
# String views are copied to be measured, so only this many rows are measured at a time.
_MEASURED_ROWS = 4096
_SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]


def prefixes(leaf: str) -> list[str]:
    """Return the names that a leaf's parents could have, outermost first, and then the leaf's own name.

    Not all of them need exist, since the name of a single field may hold dots too.
    """
    parts = leaf.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def list_lengths(lists: pa.Array) -> np.ndarray:
    """Return the length of each list, which is 0 for a null."""
    import pyarrow.compute as pc

    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int64()), np.int64)
    valid = valid_of(lists)
    return lengths if valid is None else lengths * valid


def lists_of(values: pa.Array, lengths: np.ndarray, valid: np.ndarray | None = None, *, large: bool = True) -> pa.Array:
    """Group flat values into lists of the given lengths. `large` lists have 64-bit offsets, and others 32-bit."""
    offsets = to_arrow(offsets_of(lengths))
    is_null = None if valid is None else to_arrow(~valid)
    if large:
        return pa.LargeListArray.from_arrays(offsets, values, mask=is_null)
    return pa.ListArray.from_arrays(offsets.cast(pa.int32()), values, mask=is_null)


def with_nulls(values: pa.Array, valid: np.ndarray | None, is_dense: bool = False) -> pa.Array:
    """Return an array that is null where `valid` is false.

    If `is_dense`, `values` has an item for every row. Otherwise it has items for the valid rows only.
    """
    if valid is None:
        return values
    if is_dense:
        positions = arange(len(valid))
    else:
        valid_so_far = np.cumsum(valid, dtype=np.int64)
        positions = np.maximum(0, valid_so_far - 1)
    indices = pa.Array.from_buffers(pa.int64(), len(valid), [bitmap_of(valid), pa.py_buffer(positions)])
    return values.take(indices)


def size_of(rows: pa.RecordBatch | pa.Table) -> int:
    """Return the size of some rows in bytes."""
    if not _has_views(rows.schema.types):
        return rows.nbytes
    # For string views, `nbytes` counts all that a slice was cut from, or fails in older Arrow.
    batches = rows.to_batches() if isinstance(rows, pa.Table) else [rows]
    size_bytes = 0
    for batch in batches:
        for start in range(0, len(batch), _MEASURED_ROWS):
            for column in batch.slice(start, _MEASURED_ROWS).columns:
                size_bytes += sum(_size_of_leaf(leaf) for _, leaf in leaves("", column))
    return size_bytes


def _size_of_leaf(leaf: pa.Array) -> int:
    return leaf.get_total_buffer_size() if _has_views([leaf.type]) else leaf.nbytes


def _has_views(types: list[pa.DataType]) -> bool:
    """Return whether any of the types may hold a view type, at any depth."""
    return "_view" in str(types)


def field_leaves(field: pa.Field, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield the `leaves` of a top-level column, in which pandas's periods have a `PeriodType`."""
    return leaves(field.name, marked_periods(field, array))


def leaves(name: str, array: pa.Array, depth: int = 0) -> Iterator[tuple[str, pa.Array]]:
    """Yield the name and the values of each leaf of an array.

    A leaf is named `parent.child`, keeps the lists around it, and is neither dictionary nor run-end encoded.
    """
    arrow_type = array.type
    # Arrow has subclasses of DataType for the types with parameters or children.
    is_primitive = type(arrow_type) is pa.DataType
    if arrow_type.id in _REPLACEMENTS_FOR_VIEWS:  # A slice of these would keep all the bytes of the whole.
        yield name, array.cast(_REPLACEMENTS_FOR_VIEWS[arrow_type.id])
    elif is_primitive or depth > _MAX_DEPTH or isinstance(arrow_type, _NEVER_TAKEN_APART):
        yield name, array
    elif isinstance(arrow_type, pa.BaseExtensionType):
        yield from leaves(name, array.storage, depth + 1)
    elif pa.types.is_dictionary(arrow_type):
        yield from leaves(name, _decode_dictionary(array), depth + 1)
    elif pa.types.is_run_end_encoded(arrow_type):
        import pyarrow.compute as pc

        yield from leaves(name, pc.run_end_decode(array), depth + 1)
    elif _is_spark_vector(arrow_type):
        yield name, _expand_spark_vectors(array)
    elif pa.types.is_struct(arrow_type) and arrow_type.num_fields:
        for field, child in zip(arrow_type, array.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", child, depth + 1)
    elif isinstance(arrow_type, LISTS):
        yield from _leaves_in_lists(name, array, depth)
    else:
        yield name, array


def _leaves_in_lists(name: str, lists: pa.Array, depth: int) -> Iterator[tuple[str, pa.Array]]:
    """Yield each leaf of the lists' items, inside lists of the same lengths."""
    items = lists.flatten()  # flatten() honours a slice and skips null lists; .values does neither.
    is_view = isinstance(lists.type, pa.ListViewType | pa.LargeListViewType)
    for leaf_name, values in leaves(name, items, depth + 1):
        if values.null_count and pa.types.is_struct(items.type):
            values = _empty_where_null(values)
        if values is items and not is_view:
            yield leaf_name, lists
        else:
            yield leaf_name, lists_of(values, list_lengths(lists), valid_of(lists))


def _empty_where_null(values: pa.Array) -> pa.Array:
    """Return one field of the objects in lists, with empty text or an empty list for an object that lacks it.

    An Example has no null inside a list, and the lists of all the fields must stay equally long.
    """
    if isinstance(values.type, LISTS) and not pa.types.is_map(values.type):
        return lists_of(values.flatten(), list_lengths(values))
    if values.type in STRINGS:
        import pyarrow.compute as pc

        return pc.fill_null(values.cast(TEXT), strings_from([b""], TEXT)[0])
    return values


def _decode_dictionary(array: pa.Array) -> pa.Array:
    if array.type.value_type in STRINGS:  # Decoded, the text may pass the 2 GiB that plain strings can hold.
        array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(TEXT), safe=False)
    return array.dictionary_decode()


def _is_spark_vector(arrow_type: pa.DataType) -> bool:
    """Return whether a type is the struct in which Spark ML stores a vector."""
    if not pa.types.is_struct(arrow_type):
        return False
    if [field.name for field in arrow_type] != _SPARK_VECTOR_FIELDS:
        return False
    tag, size, indices, values = (field.type for field in arrow_type)
    if not isinstance(indices, LISTS) or not isinstance(values, LISTS):
        return False
    return (
        pa.types.is_integer(tag)
        and pa.types.is_integer(size)
        and pa.types.is_integer(indices.value_type)
        and pa.types.is_floating(values.value_type)
    )


def _expand_spark_vectors(vectors: pa.Array) -> pa.Array:
    """Return Spark ML's vectors as lists of all their values.

    Spark stores a dense vector as its values, and a sparse one as its size and the indices and values that are not 0.
    """
    _, sizes, indices, values = vectors.flatten()
    is_sparse = valid_of(indices)
    if is_sparse is None:
        is_sparse = np.ones(len(vectors), bool)
    stored_counts = list_lengths(values)
    lengths = np.where(is_sparse, to_numpy(sizes.cast(pa.int64()), np.int64), stored_counts)
    index_counts = np.where(is_sparse, stored_counts, 0)
    if not np.array_equal(list_lengths(indices), index_counts) or (lengths < 0).any():
        raise pa.ArrowInvalid("a sparse vector has not as many indices as values")

    # Find each stored value's position within its vector. The values of a dense vector are in order.
    positions = arange(stored_counts.sum()) - np.repeat(offsets_of(stored_counts)[:-1], stored_counts)
    positions[np.repeat(is_sparse, stored_counts)] = to_numpy(indices.flatten().cast(pa.int64()), np.int64)
    if ((positions < 0) | (positions >= np.repeat(lengths, stored_counts))).any():
        raise pa.ArrowInvalid("a sparse vector has an index beyond its size")

    nan = to_arrow(np.full(1, np.nan))[0]  # `pa.scalar` would import pandas.
    import pyarrow.compute as pc

    numbers = pc.fill_null(values.flatten().cast(pa.float64()), nan)
    positions += np.repeat(offsets_of(lengths)[:-1], stored_counts)
    dense = np.zeros(lengths.sum())
    dense[positions] = to_numpy(numbers, np.float64)
    return lists_of(to_arrow(dense), lengths, valid_of(vectors))
