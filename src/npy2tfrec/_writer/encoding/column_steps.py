"""The steps from a source's columns to stored features: shape, type, packs and class ids.

A *pack* is one feature that holds several columns of numbers, its *members*, side by side.

A value that does not fit a type that was only inferred raises `TypeMismatch`, on which the run learns the types from
all rows and tries again. One that does not fit a type that was chosen raises a plain `SourceError`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..._columns.batch import Batch
from ..._columns.casting import BadValue, cast
from ..._columns.column import Column, absent, concatenate
from ..._columns.evidence import InferredType, TypeMismatch, promote
from ..._errors import SourceError, UsageError
from ..._format.schema import Feature
from ..._memory import allocate
from ..._wording import option, quoted
from ..column_plan import ColumnPlan, Schema
from .reshaping import reshaped

# A pack is transposed in tiles that fit the processor's cache.
_TILE_BYTES = 1 << 17
_LEAST_TILE_ROWS = 64
_NO_CLASS_ID = -1


def stored_columns(schema: Schema, batch: Batch) -> dict[str, Column]:
    """Return the values of each stored feature in a batch."""
    columns = {
        name: _as_planned(name, plan, batch, is_inherited=schema.is_inherited and plan.is_overridden)
        for name, plan in schema.columns.items()
    }
    return {feature.name: _stored_column(feature, schema, columns, batch) for feature in schema.features}


def key_column(name: str, plan: ColumnPlan, batches: Sequence[Batch]) -> Column:
    """Return a column that helps to decide the split of each row, with one value for each."""
    if plan.target.shape not in ((), (1,)):
        raise UsageError(f"Cannot split by {quoted(name)}: it has more than one value in a row.")
    column = concatenate([_as_planned(name, plan, batch, is_inherited=False) for batch in batches])
    values = column.values if column.is_text else column.values.reshape(-1)
    return Column(values, valid=column.valid)


def _as_planned(name: str, plan: ColumnPlan, batch: Batch, *, is_inherited: bool) -> Column:
    """Return a batch's column in its target type. `is_inherited` says that the type is an existing dataset's."""
    batch_type, column = batch.column(name)
    source = batch_type.feature
    target = plan.target
    has_no_values = column.valid is not None and not column.valid.any()
    if source is None or has_no_values:
        return absent(target, batch.rows)
    if batch_type.untyped:  # Lists that are all empty take the type that was planned.
        planned = target if plan.is_overridden else plan.inferred
        source = replace(planned, shape=source.shape)
        column = replace(column, values=absent(source, 0).values)

    feature_name = plan.pack or name
    try:
        if not plan.is_overridden:
            _check_inferred_type_holds(plan.inferred, batch_type, source)
        column = reshaped(column, source, target)
    except BadValue as bad:
        error_type = SourceError if is_inherited else TypeMismatch
        raise error_type(*_explain(bad, batch, name, feature_name, is_inherited=is_inherited)) from None
    try:
        return cast(column, source, target, target.cast)
    except BadValue as bad:
        raise SourceError(*_explain(bad, batch, name, feature_name, is_inherited=is_inherited)) from None


def _check_inferred_type_holds(inferred: Feature, batch_type: InferredType, source: Feature) -> None:
    """Raise BadValue unless the inferred type holds a batch's values. The batch is at fault, so row 0 is named."""
    if batch_type.needs_cast:
        raise BadValue(0, *batch_type.needs_cast)
    if not _holds(inferred, source):
        raise BadValue(0, f"it is {source.type_name}, not {inferred.type_name}")


@lru_cache(maxsize=4096)
def _holds(planned: Feature, source: Feature) -> bool:
    """Whether the type `planned` can hold all values of the type `source`."""
    return promote(planned, source) == planned


def _explain(bad: BadValue, batch: Batch, column: str, feature: str, *, is_inherited: bool) -> tuple[str, str]:
    """Return the problem and the hint of an error for a bad value in a column that is stored as part of `feature`."""
    problem = f"{batch.locate(column, bad.row)}, column {quoted(column)}: {bad.problem}."
    fix = option("dtype", {feature: bad.better_dtype})
    if is_inherited:
        alternative = f", or convert the dataset again with {fix}" if bad.better_dtype else ""
        return problem, f"Stored types never change. Correct the value{alternative}."
    hint = f"Use {fix}." if bad.better_dtype else ""
    return problem, hint


def _stored_column(feature: Feature, schema: Schema, columns: dict[str, Column], batch: Batch) -> Column:
    """Return the values of one feature, from `columns` that have their target types."""
    if feature.name in schema.packs:
        column = _packed(feature, schema, columns, batch)
        if feature.classes:
            column = _class_ids(feature, column, batch, source_column=schema.packs[feature.name][0])
    else:
        column = columns[feature.name]
        # A source that is itself a dataset has the class ids already.
        if feature.classes and not schema.columns[feature.name].target.classes:
            column = _class_ids(feature, column, batch, source_column=feature.name)
    if feature.value_names and not feature.is_text and not feature.shape:
        column = _with_unlabelled_missing(column)
    return column


def _packed(pack: Feature, schema: Schema, columns: dict[str, Column], batch: Batch) -> Column:
    """Return the columns of a pack side by side, as one vector for each row."""
    dtype = pack.one_hot_dtype or pack.dtype
    members = []
    for name in schema.packs[pack.name]:
        try:
            members.append(_member_values(name, columns[name], schema.columns[name].target, pack, dtype))
        except BadValue as bad:
            error_type = SourceError if pack.cast or schema.is_inherited else TypeMismatch
            raise error_type(*_explain(bad, batch, name, pack.name, is_inherited=schema.is_inherited)) from None
    return Column(_transposed(np.stack(members), dtype))


def _member_values(name: str, column: Column, column_type: Feature, pack: Feature, dtype: str) -> np.ndarray:
    """Return one column of a pack in the pack's `dtype`, with NaN for its missing values."""
    if column_type.dtype != dtype:
        column = cast(column, column_type, Feature(name, dtype, cast=True), pack.cast)
    if not column.missing:
        return column.values
    assert column.valid is not None
    if not dtype.startswith("float"):
        first_missing = int(column.valid.argmin())
        raise BadValue(first_missing, f"a value is missing, and a pack of {dtype} has no NaN", "float32")
    return np.where(column.valid, column.values, np.nan)


def _transposed(by_column: np.ndarray, dtype: str) -> np.ndarray:
    """Return a copy of a matrix with its axes swapped, in which each row is contiguous."""
    width, rows = by_column.shape
    by_row = allocate((rows, width), dtype)
    tile_rows = max(_LEAST_TILE_ROWS, _TILE_BYTES // width // by_row.itemsize)
    for start in range(0, rows, tile_rows):
        by_row[start : start + tile_rows] = by_column[:, start : start + tile_rows].T
    return by_row


def _class_ids(feature: Feature, column: Column, batch: Batch, source_column: str) -> Column:
    """Return the position of the 1 on the last axis of a one-hot column, or -1 where that axis has only zeros."""
    values = column.values
    is_nonzero = values != 0
    ids = is_nonzero.argmax(axis=-1)
    first_nonzero = np.take_along_axis(values, ids[..., None], axis=-1)[..., 0]
    has_class = first_nonzero == 1
    # Comparing the two totals is faster than counting in each vector, and they are equal only if all vectors are right.
    if np.count_nonzero(is_nonzero) != np.count_nonzero(has_class):
        is_wrong = np.count_nonzero(is_nonzero, axis=-1) != has_class
        vectors_per_row = max(1, math.prod(feature.item_shape))
        where = batch.locate(source_column, int(is_wrong.argmax()) // vectors_per_row)
        raise SourceError(
            f"{where}, column {quoted(feature.name)}: the last axis is not one 1 among zeros.",
            f"Leave out {option('one_hot')} to store it as it is.",
        )
    return replace(column, values=np.where(has_class, ids, _NO_CLASS_ID).astype(np.int32))


def _with_unlabelled_missing(column: Column) -> Column:
    """Return class ids with each -1 as a missing value. Hugging Face's ClassLabel marks an unlabelled row with -1."""
    is_unlabelled = column.values == _NO_CLASS_ID
    if not is_unlabelled.any():
        return column
    valid = ~is_unlabelled
    if column.valid is not None:
        valid &= column.valid
    return Column(column.values[valid]).spread(valid)
