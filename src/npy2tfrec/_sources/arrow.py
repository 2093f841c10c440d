"""Arrow values as columns: nested types are taken apart into one column for each leaf."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import SourceError, quoted
from .._format.schema import MAX_RANK, Feature
from .._records.buffers import BYTES, TEXT, string_parts, to_numpy, valid_of
from .._records.columns import Column
from .findings import Finding, Findings
from .protocol import Chunk, Found, Spellings

_EXACT_DECIMAL_DIGITS = 15
_NUMBERS = {pa.from_numpy_dtype(dtype): np.dtype(dtype).name for dtype in "?bhiqBHIQefd"}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


class _Refused(Exception):
    pass


@dataclass(frozen=True)
class _Leaf:
    name: str
    array: pa.Array
    #: For each enclosing list, outermost first: its lengths, and which of its lists are not null.
    levels: tuple[tuple[np.ndarray, np.ndarray | None], ...] = ()
    tensor: pa.DataType | None = None


def _leaves(leaf: _Leaf, depth: int = 0) -> Iterator[_Leaf]:
    array, kind = leaf.array, leaf.array.type
    if depth > 2 * MAX_RANK or pa.types.is_map(kind):
        yield leaf
    elif isinstance(kind, pa.FixedShapeTensorType):
        yield replace(leaf, array=array.storage, tensor=kind)
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(replace(leaf, array=array.storage), depth + 1)
    elif pa.types.is_dictionary(kind):
        if kind.value_type in _STRINGS:  # Decoded, the text may pass the 2 GiB that plain strings can hold.
            array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(TEXT), safe=False)
        yield from _leaves(replace(leaf, array=array.dictionary_decode()), depth + 1)
    elif pa.types.is_run_end_encoded(kind):
        yield from _leaves(replace(leaf, array=pc.run_end_decode(array)), depth + 1)
    elif pa.types.is_struct(kind) and kind.num_fields:
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(replace(leaf, name=f"{leaf.name}.{field.name}", array=child), depth + 1)
    elif isinstance(kind, _LISTS):
        valid = valid_of(array)
        lengths = to_numpy(pc.list_value_length(array).cast(pa.int64()), np.int64)
        level = (lengths if valid is None else lengths * valid, valid)
        # flatten() honours a slice and skips null lists; .values does neither.
        yield from _leaves(replace(leaf, array=array.flatten(), levels=(*leaf.levels, level)), depth + 1)
    else:
        yield leaf


def _is_utf8(strings: pa.Array) -> bool:
    try:
        if string_parts(strings)[0].max(initial=0) >= 0x80:
            strings.cast(TEXT)
    except pa.ArrowInvalid:
        return False
    return True


def _scalars(name: str, array: pa.Array) -> tuple[Feature | None, Column]:
    kind, valid = array.type, valid_of(array)
    if pa.types.is_null(kind):
        return None, Column(np.zeros(len(array)), valid=valid)
    if pa.types.is_decimal(kind):
        # Through text, because Arrow's direct cast is not always the nearest float.
        array = array.cast(TEXT)
        return _scalars(name, array.cast(pa.float64()) if kind.precision <= _EXACT_DECIMAL_DIGITS else array)
    if kind in _STRINGS or kind in _BINARIES or pa.types.is_fixed_size_binary(kind):
        strings = (array if valid is None else array.cast(BYTES).drop_null()).cast(BYTES)
        # Parquet's reader does not check text, and some writers label any bytes as text.
        dtype = "string" if kind in _STRINGS and _is_utf8(strings) else "binary"
        return Feature(name, dtype), Column(strings).spread(valid)
    if kind in _NUMBERS:
        feature = Feature(name, _NUMBERS[kind])
        values = to_numpy(array, feature.dtype)
    elif pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        values = to_numpy(array, f"int{kind.bit_width}").astype(np.int64, copy=False)
        if pa.types.is_date(kind):
            values = values if kind.bit_width == 32 else values // 86_400_000
            feature = Feature(name, "int64", time="date", unit="D")
        else:
            time = "datetime" if pa.types.is_timestamp(kind) else "time" if pa.types.is_time(kind) else "duration"
            feature = Feature(name, "int64", time=time, unit=kind.unit, zone=getattr(kind, "tz", None))
    else:
        what = "a map" if pa.types.is_map(kind) else "nested too deeply" if kind.num_fields else f"of type {kind}"
        raise _Refused(f"it is {what}, which an Example cannot hold")
    return feature, Column(values if valid is None else np.where(valid, values, values.dtype.type(0)), valid=valid)


def _found(leaf: _Leaf) -> Found:
    if not leaf.levels and not leaf.tensor:
        return Found(*_scalars(leaf.name, leaf.array))
    outer = [valid for _, valid in leaf.levels] + ([valid_of(leaf.array)] if leaf.tensor else [])
    if any(valid is not None for valid in outer[1:]):
        raise _Refused("a list inside a list is null")
    if len(leaf.levels) > MAX_RANK:
        raise _Refused(f"its lists are nested {len(leaf.levels)} deep, and the limit is {MAX_RANK}")
    feature, items = _scalars(leaf.name, leaf.array.flatten() if leaf.tensor else leaf.array)
    feature, values, objection = feature or Feature(leaf.name, "float64"), items.values, ""
    if items.valid is not None:
        if feature.is_text or feature.time:
            raise _Refused(f"there is a null inside a list of {feature.type_name}")
        if not feature.is_float:
            objection, feature = (
                f"there is a null inside a list of {feature.dtype}",
                replace(feature, dtype="float64"),
            )
        values = np.where(items.valid, values.astype(feature.dtype), np.nan)
    item_shape: tuple[int, ...] = ()
    if leaf.tensor:
        values = values.reshape(len(leaf.array) - leaf.array.null_count, *leaf.tensor.shape)
        if leaf.tensor.permutation:
            values = values.transpose(0, *(axis + 1 for axis in leaf.tensor.permutation))
        item_shape = values.shape[1:]
    feature = replace(feature, shape=(None,) * len(leaf.levels) + item_shape)
    if not leaf.levels:
        return Found(feature, Column(values).spread(outer[0]), objection)
    column = Column(values, tuple(lengths for lengths, _ in leaf.levels), outer[0])
    return Found(feature, column, objection, untyped=pa.types.is_null(leaf.array.type) and not len(values))


def describe_schema(schema: pa.Schema) -> tuple[Findings, dict[str, str]]:
    """Each leaf's finding, and the name of the top-level field that it is in."""
    findings: Findings = {}
    fields = {}
    for field in schema:
        for leaf in _leaves(_Leaf(field.name, pa.nulls(0, field.type))):
            try:
                finding = _found(leaf).finding()
            except _Refused as refusal:
                finding = Finding(refusal=str(refusal))
            findings[leaf.name] = Finding(refusal="two columns have that name") if leaf.name in findings else finding
            fields[leaf.name] = field.name
    return findings, fields


def arrow_chunk(table: pa.Table, rows: int, spellings: Spellings, place: Callable[[str, int], str]) -> Chunk:
    columns = {}
    for name, chunked in zip(table.column_names, table.columns, strict=True):
        array = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        for leaf in _leaves(_Leaf(name, array)):
            if leaf.name in spellings:
                try:
                    columns[leaf.name] = _found(leaf)
                except _Refused as refusal:
                    raise SourceError(
                        f"{place(leaf.name, 0)} or later, column {quoted(leaf.name)}: {refusal}.",
                        "Leave the column out with --drop.",
                    ) from None
    return Chunk(rows, columns, place)
