"""The steps from a source's columns to stored features: shape, type, packs and class ids."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..._columns.batch import Batch
from ..._columns.buffers import allocate
from ..._columns.casting import BadValue, cast
from ..._columns.column import Column, absent, concatenate
from ..._columns.evidence import TypeMismatch, promote, shape_text
from ..._errors import SourceError, UsageError, option, quoted
from ..._format.schema import Feature
from ..._integers import arange
from ..column_plan import ColumnPlan, Schema

_TILE_VALUES = 1 << 17


def _reshaped(column: Column, source: Feature, target: Feature) -> Column:
    """With lengths for the target's ragged axes, and with no others."""
    if source.shape == target.shape:
        return column
    if len(source.shape) != len(target.shape):
        raise BadValue(0, f"its shape is {shape_text(source.shape)}, not {shape_text(target.shape)}")
    rows = arange(len(column)) if column.valid is None else np.flatnonzero(column.valid)
    present = column if column.valid is None else column.take(rows)
    levels, items = list(present.lengths), len(present)
    for axis, (own, wanted) in enumerate(zip(source.shape, target.shape, strict=True)):
        if axis == len(levels):
            if axis >= target.ragged_rank and own == wanted:
                items *= own or 0
                levels.append(np.empty(0, np.int64))
                continue
            levels.append(np.full(items, own, np.int64))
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


def _as_planned(name: str, plan: ColumnPlan, batch: Batch, is_inherited: bool = False) -> Column:
    """A column in its target type. `is_inherited` says that the type is an existing dataset's."""
    own, column = batch.column(name)
    source, target = own.feature, plan.target
    if source is None or (column.valid is not None and not column.valid.any()):
        return absent(target, batch.rows)
    if own.untyped:
        source = replace(target if plan.is_overridden else plan.inferred, shape=source.shape)
        column = replace(column, values=absent(source, 0).values)
    error_type: type[SourceError] = SourceError if is_inherited else TypeMismatch
    try:
        if not plan.is_overridden and own.needs_cast:
            raise BadValue(0, *own.needs_cast)
        if not plan.is_overridden and not _holds(plan.inferred, source):
            raise BadValue(0, f"it is {source.type_name}, not {plan.inferred.type_name}")
        column = _reshaped(column, source, target)
        error_type = SourceError
        return cast(column, source, target, target.cast)
    except BadValue as bad:
        raise _explained(bad, error_type, name, plan.pack or name, batch, is_inherited) from None


def key_column(name: str, plan: ColumnPlan, batches: Sequence[Batch]) -> Column:
    """The column that decides the split of each row."""
    if plan.target.shape not in ((), (1,)):
        raise UsageError(f"Cannot split by {quoted(name)}: it has more than one value in a row.")
    column = concatenate([_as_planned(name, plan, batch) for batch in batches])
    return Column(column.values if column.is_text else column.values.reshape(-1), valid=column.valid)


@lru_cache(maxsize=4096)
def _holds(planned: Feature, source: Feature) -> bool:
    return promote(planned, source) == planned


def _explained(
    bad: BadValue, error_type: type[SourceError], name: str, feature: str, batch: Batch, is_inherited: bool
) -> SourceError:
    fix = option("dtype", {feature: bad.better_dtype})
    if is_inherited:
        otherwise = f", or convert the dataset again with {fix}" if bad.better_dtype else ""
        hint = f"Stored types never change. Mend the value{otherwise}."
    else:
        hint = f"Use {fix}." if bad.better_dtype else ""
    return error_type(f"{batch.locate(name, bad.row)}, column {quoted(name)}: {bad.problem}.", hint)


def _packed(pack: Feature, schema: Schema, columns: dict[str, Column], batch: Batch) -> Column:
    is_inherited = schema.is_inherited
    members, dtype = schema.packs[pack.name], pack.one_hot_dtype or pack.dtype
    vectors = []
    for name in members:
        column, target = columns[name], schema.columns[name].target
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
                bad, SourceError if pack.cast or is_inherited else TypeMismatch, name, pack.name, batch, is_inherited
            ) from None
        vectors.append(np.where(column.valid, column.values, np.nan) if column.missing else column.values)  # type: ignore[arg-type]
    by_column, by_row = np.stack(vectors), allocate((batch.rows, len(members)), dtype)
    step = max(64, _TILE_VALUES // len(members) // by_row.itemsize)
    for start in range(0, batch.rows, step):
        by_row[start : start + step] = by_column[:, start : start + step].T
    return Column(by_row)


def _class_ids(feature: Feature, column: Column, batch: Batch, place_of: str) -> Column:
    values = column.values
    nonzero = values != 0
    ids = nonzero.argmax(axis=-1)
    is_one = np.take_along_axis(values, ids[..., None], axis=-1)[..., 0] == 1
    if np.count_nonzero(nonzero) != np.count_nonzero(is_one):
        wrong = np.count_nonzero(nonzero, axis=-1) != is_one
        row = int(wrong.argmax()) // max(1, math.prod(feature.item_shape))
        raise SourceError(
            f"{batch.locate(place_of, row)}, column {quoted(feature.name)}: the last axis is not one 1 among zeros.",
            f"Leave out {option('one_hot')} to store it as it is.",
        )
    return replace(column, values=np.where(is_one, ids, -1).astype(np.int32))


def _without_unlabelled(column: Column) -> Column:
    """Among classes that Hugging Face has named, -1 stands for no label."""
    is_unlabelled = column.values == -1
    if not is_unlabelled.any():
        return column
    valid = ~is_unlabelled if column.valid is None else column.valid & ~is_unlabelled
    return Column(column.values[valid]).spread(valid)


def stored_columns(schema: Schema, batch: Batch) -> dict[str, Column]:
    columns = {
        name: _as_planned(name, plan, batch, schema.is_inherited and plan.is_overridden)
        for name, plan in schema.columns.items()
    }
    features = {}
    for feature in schema.features:
        packed = feature.name in schema.packs
        column = _packed(feature, schema, columns, batch) if packed else columns[feature.name]
        if feature.classes and (packed or not schema.columns[feature.name].target.classes):  # Or it came as ids.
            column = _class_ids(feature, column, batch, schema.packs[feature.name][0] if packed else feature.name)
        if feature.value_names and not (feature.is_text or feature.shape):
            column = _without_unlabelled(column)
        features[feature.name] = column
    return features
