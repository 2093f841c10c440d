"""The steps from a source's columns to stored features: shape, type, packs and class ids."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from .._errors import SourceError, flag, quoted
from .._format.schema import Feature
from .._records.buffers import allocate
from .._records.columns import Column, absent
from .._sources.findings import promote, shape_text
from .._sources.protocol import Chunk, Found, Misfit
from .casting import BadValue, cast
from .schema import Reading, Schema

_TILE_VALUES = 1 << 17


def _reshaped(column: Column, source: Feature, target: Feature) -> Column:
    """With lengths for the target's ragged axes, and with no others."""
    if source.shape == target.shape:
        return column
    if len(source.shape) != len(target.shape):
        raise BadValue(0, f"its shape is {shape_text(source.shape)}, not {shape_text(target.shape)}")
    rows = np.arange(len(column)) if column.valid is None else np.flatnonzero(column.valid)
    present = column if column.valid is None else column.take(rows)
    levels, items = list(present.lengths), len(present)
    for axis, (own, wanted) in enumerate(zip(source.shape, target.shape, strict=True)):
        if axis == len(levels):
            if axis >= target.ragged_rank and own == wanted:
                items *= own or 0
                levels.append(np.empty(0, np.int64))
                continue
            levels.append(np.full(items, own))
        if wanted is not None and (wrong := levels[axis] != wanted).any():
            row = int(wrong.argmax())
            for outer in reversed(levels[:axis]):
                row = int(np.searchsorted(np.cumsum(outer), row, side="right")) if len(outer) else 0
            raise BadValue(int(rows[row]), f"axis {axis} has length {levels[axis][wrong.argmax()]}, not {wanted}")
        items = int(levels[axis].sum())
    lengths = tuple(levels[: target.ragged_rank])
    if present.is_text:
        return Column(present.values, lengths, text_shape=target.item_shape).spread(column.valid)
    count = int(lengths[-1].sum()) if lengths else len(present)
    return Column(present.values.reshape(count, *target.item_shape), lengths).spread(column.valid)


def conformed(name: str, found: Found, reading: Reading, chunk: Chunk, is_stored: bool = False) -> Column:
    """A column in its planned type. `is_stored` says that the type is an existing dataset's."""
    source, column, target = found.feature, found.column, reading.target
    if source is None or (column.valid is not None and not column.valid.any()):
        return absent(target, chunk.rows)
    if found.untyped:
        source = replace(target if reading.pinned else reading.found, shape=source.shape)
        column = replace(column, values=absent(source, 0).values)
    error_type: type[SourceError] = SourceError if is_stored else Misfit
    try:
        if not reading.pinned and (found.objection or not _holds(reading.found, source)):
            raise BadValue(0, found.objection or f"it is {source.type_name}, not {reading.found.type_name}")
        column = _reshaped(column, source, target)
        error_type = SourceError
        # Text has no type of its own to lose, so 0.1 may become the nearest float32.
        may_round = target.cast or (reading.pinned and reading.spelling is not None and source.is_float)
        return cast(column, source, target, may_round)
    except BadValue as bad:
        raise _explained(bad, error_type, name, reading.pack or name, chunk, is_stored) from None


@lru_cache(maxsize=4096)
def _holds(planned: Feature, source: Feature) -> bool:
    return promote(planned, source) == planned


def _explained(
    bad: BadValue, error_type: type[SourceError], name: str, feature: str, chunk: Chunk, is_stored: bool
) -> SourceError:
    fix = flag("--dtype", f"{feature}={bad.better_dtype}")
    if is_stored:
        otherwise = f", or convert the dataset again with {fix}" if bad.better_dtype else ""
        hint = f"Stored types never change. Mend the value{otherwise}."
    else:
        hint = f"Use {fix}." if bad.better_dtype else ""
    return error_type(f"{chunk.place(name, bad.row)}, column {quoted(name)}: {bad.problem}.", hint)


def _packed(pack: Feature, schema: Schema, columns: dict[str, Column], chunk: Chunk, is_stored: bool) -> Column:
    members, dtype = schema.packs[pack.name], pack.one_hot_dtype or pack.dtype
    vectors = []
    for name in members:
        column, target = columns[name], schema.readings[name].target
        try:
            if target.dtype != dtype:
                column = cast(column, target, Feature(name, dtype, cast=True), pack.cast)
            if column.missing and not dtype.startswith("float"):
                assert column.valid is not None
                raise BadValue(
                    int(column.valid.argmin()), f"a value is missing, and a pack of {dtype} has no NaN", "float32"
                )
        except BadValue as bad:
            raise _explained(
                bad, SourceError if pack.cast or is_stored else Misfit, name, pack.name, chunk, is_stored
            ) from None
        vectors.append(np.where(column.valid, column.values, np.nan) if column.missing else column.values)  # type: ignore[arg-type]
    by_column, by_row = np.stack(vectors), allocate((chunk.rows, len(members)), dtype)
    step = max(64, _TILE_VALUES // len(members) // by_row.itemsize)
    for start in range(0, chunk.rows, step):
        by_row[start : start + step] = by_column[:, start : start + step].T
    return Column(by_row)


def _class_ids(feature: Feature, column: Column, chunk: Chunk, place_of: str) -> Column:
    values = column.values
    nonzero = values != 0
    ids = nonzero.argmax(axis=-1)
    is_one = np.take_along_axis(values, ids[..., None], axis=-1)[..., 0] == 1
    if np.count_nonzero(nonzero) != np.count_nonzero(is_one):
        wrong = np.count_nonzero(nonzero, axis=-1) != is_one
        row = int(wrong.argmax()) // max(1, math.prod(feature.item_shape))
        raise SourceError(
            f"{chunk.place(place_of, row)}, column {quoted(feature.name)}: the last axis is not one 1 among zeros.",
            "Leave out --one-hot to store it as it is.",
        )
    return replace(column, values=np.where(is_one, ids, -1).astype(np.int32))


def stored_columns(schema: Schema, chunk: Chunk, is_stored: bool) -> dict[str, Column]:
    columns = {n: conformed(n, chunk.columns[n], r, chunk, is_stored and r.pinned) for n, r in schema.readings.items()}
    features = {}
    for feature in schema.features:
        packed = feature.name in schema.packs
        column = _packed(feature, schema, columns, chunk, is_stored) if packed else columns[feature.name]
        if feature.classes:
            column = _class_ids(feature, column, chunk, schema.packs[feature.name][0] if packed else feature.name)
        features[feature.name] = column
    return features
