"""Converts an Arrow leaf column to the `Column` that the codec takes, and finds the type that it would be stored in.

A leaf column holds no structs, since `nesting.py` has taken those apart. It may still hold lists or tensors.
"""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._format.schema import ITEM_BYTES, MAX_RANK, Feature, Shape
from .._notes import Note
from .._wording import option, quoted
from .buffers import BYTES, TEXT, string_parts, to_numpy, valid_of
from .class_labels import class_labels, declared_categories
from .column import Column
from .evidence import UNSEEN, InferredType, Types
from .from_numpy import NumpyType
from .nesting import LISTS, STRINGS, field_leaves, list_lengths
from .periods import PeriodType
from .roles import with_role

# A float64 keeps any decimal of this many digits.
_EXACT_DECIMAL_DIGITS = 15
_MILLISECONDS_PER_DAY = 86_400_000
_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_FLOATS = ("float16", "float32", "float64")
_DTYPES_BY_ARROW_ID = {pa.from_numpy_dtype(np.dtype(dtype)).id: dtype for dtype in ("bool", *_INTEGERS, *_FLOATS)}
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())

TypedColumn = tuple[InferredType, Column]


class Unstorable(Exception):
    """A column that an Example cannot hold. The message says why, in words that follow the column's name."""


def to_column(name: str, array: pa.Array) -> TypedColumn:
    """Return the type and the values of a leaf column, or raise Unstorable.

    Every list is a ragged axis here, whatever its lengths. `with_lengths` finds the axes that have one size.
    """
    lengths = []
    masks = []  # Each level of nesting has a mask of its lists or tensors that are not null, or None for all.
    while isinstance(array.type, LISTS) and not pa.types.is_map(array.type):
        lengths.append(list_lengths(array))
        masks.append(valid_of(array))
        array = array.flatten()
    is_tensor = isinstance(array.type, pa.FixedShapeTensorType)
    if is_tensor:
        masks.append(valid_of(array))
    elif not lengths:
        return _scalars(name, array)

    valid, *inner_masks = masks
    if any(mask is not None for mask in inner_masks):
        raise Unstorable("a list inside a list is null")
    if len(lengths) > MAX_RANK:
        raise Unstorable(f"its lists are nested {len(lengths)} deep, and the limit is {MAX_RANK}")

    inferred, values = _nested_scalars(name, array.storage.flatten() if is_tensor else array)
    feature = inferred.feature
    assert feature
    if is_tensor:
        items, item_shape = _tensors(values, len(array) - array.null_count, array.type)
    else:
        items = Column(values)
        item_shape = feature.shape
    ragged_axes = (None,) * len(lengths)
    inferred = replace(inferred, feature=replace(feature, shape=ragged_axes + item_shape))
    if not lengths:
        return inferred, items.spread(valid)
    inferred = replace(inferred, untyped=pa.types.is_null(array.type) and not len(values))
    return inferred, replace(items, lengths=(*lengths, *items.lengths), valid=valid)


def _nested_scalars(name: str, array: pa.Array) -> tuple[InferredType, np.ndarray | pa.Array]:
    """Return the type and the values of what lies inside lists or tensors. There, only NaN can stand for a null."""
    inferred, column = _scalars(name, array)
    feature = inferred.feature or Feature(name, "float64")
    values = column.values
    if column.valid is not None:
        problem = f"there is a null inside a list of {feature.type_name}"
        if feature.is_text or feature.time:
            raise Unstorable(problem)
        if not feature.is_float:
            inferred = replace(inferred, needs_cast=(problem, "float64"))
            feature = replace(feature, dtype="float64")
        values = np.where(column.valid, values.astype(feature.dtype), np.nan)
    return replace(inferred, feature=feature), values


def _tensors(values: np.ndarray | pa.Array, count: int, tensor_type: pa.DataType) -> tuple[Column, Shape]:
    """Return flat values as a column of `count` tensors, and the shape of a tensor."""
    shape = tuple(tensor_type.shape)
    if isinstance(values, np.ndarray):
        values = values.reshape(count, *shape)
        if tensor_type.permutation:
            values = values.transpose(0, *(axis + 1 for axis in tensor_type.permutation))
        return Column(values), values.shape[1:]
    if tensor_type.permutation:
        raise Unstorable("it is a tensor of text with permuted axes")
    if math.prod(shape):
        return Column(values, text_shape=shape), shape
    # A `Column` of text finds its row count from its strings. Empty tensors have none, so they get ragged lengths.
    lengths = tuple(np.full(count * math.prod(shape[:axis]), size, np.int64) for axis, size in enumerate(shape))
    return Column(values, lengths), shape


def _scalars(name: str, array: pa.Array) -> TypedColumn:
    """Convert an array that holds neither lists nor Arrow's tensors."""
    arrow_type = array.type
    if isinstance(arrow_type, NumpyType):
        return _numpy_rows(name, array)
    if isinstance(arrow_type, PeriodType):
        return _periods(name, array)
    if arrow_type.id in _DTYPES_BY_ARROW_ID:
        dtype = _DTYPES_BY_ARROW_ID[arrow_type.id]
        return InferredType(Feature(name, dtype)), _zero_nulls(to_numpy(array, dtype), valid_of(array))
    if arrow_type in STRINGS or arrow_type in _BINARIES or pa.types.is_fixed_size_binary(arrow_type):
        return _strings(name, array)
    if pa.types.is_null(arrow_type):
        return InferredType(), Column(np.zeros(len(array)), valid=valid_of(array))
    if pa.types.is_decimal(arrow_type):
        return _decimals(name, array)
    if pa.types.is_temporal(arrow_type) and not pa.types.is_interval(arrow_type):
        return _times(name, array)

    if pa.types.is_map(arrow_type):
        description = "a map"
    elif arrow_type.num_fields:
        description = "nested too deeply"
    else:
        description = f"of type {arrow_type}"
    raise Unstorable(f"it is {description}, which an Example cannot hold")


def _zero_nulls(values: np.ndarray, valid: np.ndarray | None) -> Column:
    """Return a column of scalars with zeros in the place of nulls, where Arrow leaves them undefined."""
    if valid is not None:
        values = np.where(valid, values, values.dtype.type(0))
    return Column(values, valid=valid)


def _strings(name: str, array: pa.Array) -> TypedColumn:
    valid = valid_of(array)
    strings = array.cast(BYTES)
    if valid is not None:
        strings = strings.drop_null()
    # Parquet's reader does not check text, and some writers label any bytes as text.
    dtype = "string" if array.type in STRINGS and _is_utf8(strings) else "binary"
    return InferredType(Feature(name, dtype)), Column(strings).spread(valid)


def _is_utf8(strings: pa.Array) -> bool:
    data, _ = string_parts(strings)
    is_ascii = data.max(initial=0) < 0x80
    if is_ascii:
        return True
    try:
        strings.cast(TEXT)
    except pa.ArrowInvalid:
        return False
    return True


def _decimals(name: str, array: pa.Array) -> TypedColumn:
    """Convert decimals to float64 if that keeps all their digits, and otherwise to text."""
    if array.type.precision <= _EXACT_DECIMAL_DIGITS:
        # The cast goes through text, because Arrow's direct cast does not always give the nearest float.
        return _scalars(name, array.cast(TEXT).cast(pa.float64()))
    note = Note(
        f"Column {quoted(name)} is kept as text: its decimals may have more digits than float64. "
        f"To round them, use {option('dtype', {name: 'float64'})}."
    )
    _, column = _strings(name, array.cast(TEXT))
    return InferredType(Feature(name, "string"), note=note), column


def _times(name: str, array: pa.Array) -> TypedColumn:
    """Convert dates, timestamps, times of day or durations to int64 counts of their unit."""
    arrow_type = array.type
    counts = to_numpy(array, f"int{arrow_type.bit_width}").astype(np.int64, copy=False)
    if pa.types.is_date(arrow_type):
        if pa.types.is_date64(arrow_type):
            counts = counts // _MILLISECONDS_PER_DAY
        feature = Feature(name, "int64", time="date", unit="D")
    elif pa.types.is_timestamp(arrow_type):
        feature = Feature(name, "int64", time="datetime", unit=arrow_type.unit, zone=arrow_type.tz)
    elif pa.types.is_time(arrow_type):
        feature = Feature(name, "int64", time="time", unit=arrow_type.unit)
    else:
        feature = Feature(name, "int64", time="duration", unit=arrow_type.unit)
    return InferredType(feature), _zero_nulls(counts, valid_of(array))


def _periods(name: str, array: pa.Array) -> TypedColumn:
    """Convert pandas's periods to times if NumPy has their unit, and otherwise to their ordinals."""
    inferred, column = _scalars(name, array.storage)
    unit = array.type.unit
    if unit:
        return InferredType(Feature(name, "int64", time=_date_or_datetime(unit), unit=unit)), column
    note = Note(
        f"Column {quoted(name)} holds pandas periods of {quoted(array.type.frequency)}, and is stored as their "
        "ordinals, without that unit. For dates, give it as .dt.start_time."
    )
    return replace(inferred, note=note), column


def _date_or_datetime(unit: str) -> str:
    return "date" if unit in ("Y", "M", "W", "D") else "datetime"


def _numpy_rows(name: str, array: pa.Array) -> TypedColumn:
    """Convert an array of `NumpyType`."""
    dtype = array.type.dtype
    shape = array.type.shape
    data = array.buffers()[1] or b""
    values = np.ndarray((len(array), *shape), dtype, buffer=data, offset=array.offset * array.type.byte_width)

    if dtype.kind in "Mm":
        unit, step = np.datetime_data(dtype)
        if unit == "generic" or step != 1:
            raise Unstorable(f"its unit of time, {dtype}, is not a plain one")
        time = "duration" if dtype.kind == "m" else _date_or_datetime(unit)
        inferred = InferredType(Feature(name, "int64", shape, time=time, unit=unit))
        values = values.view(np.int64)
    elif dtype.name in ITEM_BYTES:
        inferred = InferredType(Feature(name, dtype.name, shape))
        if dtype.kind == "b":  # NumPy takes any byte but 0 as true, while other readers may take only 1.
            values = values.view(np.uint8) != 0
    else:
        nearest = "float64" if dtype.kind == "f" else "complex128"
        problem = f"{dtype.name} has no TensorFlow type"
        inferred = InferredType(Feature(name, nearest, shape), needs_cast=(problem, nearest))

    valid = valid_of(array)
    if valid is None:
        return inferred, Column(values)
    return inferred, Column(values[valid]).spread(valid)


def with_lengths(inferred: InferredType, column: Column) -> InferredType:
    """Complete the type that `to_column` gave with what the values show.

    That is the size of each axis on which all lists have one length, and whether values are missing or have fractions.
    """
    feature = inferred.feature
    if feature and column.lengths:
        row_lengths, *inner_lengths = column.lengths
        if column.valid is not None:
            row_lengths = row_lengths[column.valid]
        sizes = [_axis_size(lengths) for lengths in (row_lengths, *inner_lengths)]
        feature = replace(feature, shape=(*sizes, *feature.shape[len(sizes) :]))
    has_fractions = False
    if feature and feature.is_float and not feature.shape:
        fractions = np.modf(column.values)[0]
        has_fractions = bool((np.abs(fractions) > 0).any())  # Unlike `!= 0`, this is false for NaN.
    return replace(inferred, feature=feature, has_missing=column.missing > 0, has_fractions=has_fractions)


def _axis_size(lengths: np.ndarray) -> int | None:
    """Return the length that all lists share, None if they differ, or UNSEEN if there are no lists."""
    if not len(lengths):
        return UNSEEN
    if lengths.min() == lengths.max():
        return int(lengths[0])
    return None


def empty_leaves(field: pa.Field) -> list[tuple[str, pa.Array]]:
    """Return the name of each leaf of a field, with an array of its type that has no rows."""
    return list(field_leaves(field, pa.nulls(0, field.type)))


def infer_schema(schema: pa.Schema) -> Types:
    """Return the type of each leaf, as far as it is known without any rows."""
    types: Types = {}
    for field in schema:
        for name, array in empty_leaves(field):
            if name in types:
                types[name] = InferredType(refusal="two columns have that name")
            else:
                types[name] = _infer_leaf(name, array)
        feature = types[field.name].feature if field.metadata and field.name in types else None
        if feature:
            types[field.name] = replace(types[field.name], feature=with_role(feature, field))
    for name, class_names in class_labels(schema):
        feature = types[name].feature if name in types else None
        if feature and feature.is_integer:
            types[name] = replace(types[name], feature=replace(feature, value_names=class_names))
    for name in declared_categories(schema):
        feature = types[name].feature if name in types else None
        # Only real scalar numbers need the mark, since text counts as categories without it.
        if feature and feature.can_order_rows and not feature.time:
            types[name] = replace(types[name], is_category=True)
    return types


def _infer_leaf(name: str, array: pa.Array) -> InferredType:
    try:
        inferred, column = to_column(name, array)
    except Unstorable as refusal:
        return InferredType(refusal=str(refusal))
    return with_lengths(inferred, column)
