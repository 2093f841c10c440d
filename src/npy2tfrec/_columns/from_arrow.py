"""An Arrow leaf column as the column that the codec takes, with the type that it would be stored in."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._errors import option, quoted
from .._format.schema import ITEM_BYTES, MAX_RANK, Feature
from .._notes import Note
from .buffers import BYTES, TEXT, string_parts, to_numpy, valid_of
from .class_labels import class_labels, declared_categories
from .column import Column
from .evidence import UNSEEN, InferredType, Types
from .from_numpy import NumpyType
from .nesting import LISTS, STRINGS, field_leaves, list_lengths
from .periods import PeriodType

_EXACT_DECIMAL_DIGITS = 15
_NUMBERS = {pa.from_numpy_dtype(dtype).id: np.dtype(dtype).name for dtype in "?bhiqBHIQefd"}
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


class Unstorable(Exception):
    """Says why, in words that follow the column's name."""


def _is_utf8(strings: pa.Array) -> bool:
    try:
        if string_parts(strings)[0].max(initial=0) >= 0x80:
            strings.cast(TEXT)
    except pa.ArrowInvalid:
        return False
    return True


def _zero_where_null(values: np.ndarray, valid: np.ndarray | None) -> Column:
    return Column(values) if valid is None else Column(values[valid]).spread(valid)


def _time_of(unit: str) -> str:
    return "date" if unit in ("Y", "M", "W", "D") else "datetime"


def _scalars(name: str, array: pa.Array) -> tuple[InferredType, Column]:
    kind, valid = array.type, valid_of(array)
    if isinstance(kind, NumpyType):
        return _numpy_rows(name, array)
    if isinstance(kind, PeriodType):
        inferred, column = _scalars(name, array.storage)
        if kind.unit:
            return InferredType(Feature(name, "int64", time=_time_of(kind.unit), unit=kind.unit)), column
        note = Note(
            f"Column {quoted(name)} holds pandas periods of {quoted(kind.frequency)}, and is stored as their "
            "ordinals, without that unit. For dates, give it as .dt.start_time."
        )
        return replace(inferred, note=note), column
    if kind.id in _NUMBERS:
        feature = Feature(name, _NUMBERS[kind.id])
        values = to_numpy(array, feature.dtype)
    elif kind in STRINGS or kind in _BINARIES or pa.types.is_fixed_size_binary(kind):
        strings = (array if valid is None else array.cast(BYTES).drop_null()).cast(BYTES)
        # Parquet's reader does not check text, and some writers label any bytes as text.
        dtype = "string" if kind in STRINGS and _is_utf8(strings) else "binary"
        return InferredType(Feature(name, dtype)), Column(strings).spread(valid)
    elif pa.types.is_null(kind):
        return InferredType(), Column(np.zeros(len(array)), valid=valid)
    elif pa.types.is_decimal(kind):
        # Through text, because Arrow's direct cast is not always the nearest float.
        if kind.precision <= _EXACT_DECIMAL_DIGITS:
            return _scalars(name, array.cast(TEXT).cast(pa.float64()))
        note = Note(
            f"Column {quoted(name)} is kept as text: its decimals may have more digits than float64. "
            f"To round them, use {option('dtype', {name: 'float64'})}."
        )
        return InferredType(Feature(name, "string"), note=note), _scalars(name, array.cast(TEXT))[1]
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
        raise Unstorable(f"it is {what}, which an Example cannot hold")
    values = values if valid is None else np.where(valid, values, values.dtype.type(0))
    return InferredType(feature), Column(values, valid=valid)


def _numpy_rows(name: str, array: pa.Array) -> tuple[InferredType, Column]:
    dtype, shape, valid = array.type.dtype, array.type.shape, valid_of(array)
    offset = array.offset * array.type.byte_width
    values = np.ndarray((len(array), *shape), dtype, array.buffers()[1] or b"", offset)
    if dtype.kind in "Mm":
        unit, step = np.datetime_data(dtype)
        if unit == "generic" or step != 1:
            raise Unstorable(f"its unit of time, {dtype}, is not a plain one")
        time = "duration" if dtype.kind == "m" else _time_of(unit)
        feature = Feature(name, "int64", shape, time=time, unit=unit)
        return InferredType(feature), _zero_where_null(values.view(np.int64), valid)
    if dtype.kind == "b":  # Any byte but 0 is true, and only 1 is true to everyone.
        values = values.view(np.uint8) != 0
    if dtype.name in ITEM_BYTES:
        return InferredType(Feature(name, dtype.name, shape)), _zero_where_null(values, valid)
    nearest = "float64" if dtype.kind == "f" else "complex128"
    needs_cast = f"{dtype.name} has no TensorFlow type", nearest
    return InferredType(Feature(name, nearest, shape), needs_cast=needs_cast), _zero_where_null(values, valid)


def to_column(name: str, array: pa.Array) -> tuple[InferredType, Column]:
    """Every list is a ragged axis here, whatever its lengths. Raises Unstorable."""
    lengths, valid = [], []
    while isinstance(array.type, LISTS) and not pa.types.is_map(array.type):
        lengths.append(list_lengths(array))
        valid.append(valid_of(array))
        array = array.flatten()
    tensor = array.type if isinstance(array.type, pa.FixedShapeTensorType) else None
    if not lengths and not tensor:
        return _scalars(name, array)
    valid += [valid_of(array)] if tensor else []
    if any(inner is not None for inner in valid[1:]):
        raise Unstorable("a list inside a list is null")
    if len(lengths) > MAX_RANK:
        raise Unstorable(f"its lists are nested {len(lengths)} deep, and the limit is {MAX_RANK}")
    inferred, items = _scalars(name, array.storage.flatten() if tensor else array)
    feature, values = inferred.feature or Feature(name, "float64"), items.values
    if items.valid is not None:
        problem = f"there is a null inside a list of {feature.type_name}"
        if feature.is_text or feature.time:
            raise Unstorable(problem)
        if not feature.is_float:
            inferred, feature = replace(inferred, needs_cast=(problem, "float64")), replace(feature, dtype="float64")
        values = np.where(items.valid, values.astype(feature.dtype), np.nan)
    column, item_shape = (
        _tensors(values, len(array) - array.null_count, tensor) if tensor else (Column(values), feature.shape)
    )
    inferred = replace(inferred, feature=replace(feature, shape=(None,) * len(lengths) + item_shape))
    if not lengths:
        return inferred, column.spread(valid[0])
    inferred = replace(inferred, untyped=pa.types.is_null(array.type) and not len(values))
    return inferred, replace(column, lengths=(*lengths, *column.lengths), valid=valid[0])


def _tensors(values: np.ndarray | pa.Array, rows: int, kind: pa.DataType) -> tuple[Column, tuple[int, ...]]:
    shape = tuple(kind.shape)
    if isinstance(values, np.ndarray):
        values = values.reshape(rows, *shape)
        if kind.permutation:
            values = values.transpose(0, *(axis + 1 for axis in kind.permutation))
        return Column(values), values.shape[1:]
    if kind.permutation:
        raise Unstorable("it is a tensor of text with permuted axes")
    if math.prod(shape):
        return Column(values, text_shape=shape), shape
    # Rows of no strings have no length of their own, so they are stored as ragged.
    return Column(
        values, tuple(np.full(rows * math.prod(shape[:axis]), n, np.int64) for axis, n in enumerate(shape))
    ), shape


def with_lengths(inferred: InferredType, column: Column) -> InferredType:
    """What `to_column` gave, with the size of each ragged axis on which all lists have one length."""
    feature = inferred.feature
    if feature and column.lengths:
        levels = [column.lengths[0] if column.valid is None else column.lengths[0][column.valid], *column.lengths[1:]]
        seen = [UNSEEN if not len(n) else int(n[0]) if n.min() == n.max() else None for n in levels]
        feature = replace(feature, shape=(*seen, *feature.shape[len(seen) :]))
    is_float = feature is not None and feature.is_float and not feature.shape
    has_fractions = is_float and bool((np.abs(np.modf(column.values)[0]) > 0).any())
    return replace(inferred, feature=feature, has_gaps=column.missing > 0, has_fractions=has_fractions)


def empty_leaves(field: pa.Field) -> list[tuple[str, pa.Array]]:
    return list(field_leaves(field, pa.nulls(0, field.type)))


def infer_schema(schema: pa.Schema) -> Types:
    """The type of each leaf, as far as it is known without any rows."""
    types: Types = {}
    for name, array in (leaf for field in schema for leaf in empty_leaves(field)):
        try:
            inferred = with_lengths(*to_column(name, array))
        except Unstorable as refusal:
            inferred = InferredType(refusal=str(refusal))
        types[name] = InferredType(refusal="two columns have that name") if name in types else inferred
    for name, names in class_labels(schema):
        if (feature := types.get(name, InferredType()).feature) and feature.is_integer:
            types[name] = replace(types[name], feature=replace(feature, value_names=names))
    for name in declared_categories(schema):
        feature = types.get(name, InferredType()).feature
        if feature and feature.can_order_rows and not feature.time:
            types[name] = replace(types[name], is_category=True)
    return types
