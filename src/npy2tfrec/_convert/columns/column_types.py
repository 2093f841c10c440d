"""Choosing the type of one column, from what its rows show and from any type that is fixed for it."""

from dataclasses import replace

from ..._columns.evidence import UNSEEN, InferredType, Parsing
from ..._errors import SourceError, UsageError
from ..._format.schema import Feature
from ..._wording import option, quoted
from ..._writer.column_plan import ColumnPlan


def plan_column(
    name: str, inferred: InferredType, parsing: Parsing | None, override: Feature | None, *, is_inherited: bool
) -> ColumnPlan:
    """Return the type that a column has, and the one that it is cast to.

    Args:
        name: The column's name.
        inferred: What its rows have shown.
        parsing: How its cells are parsed, if it is from a text format.
        override: The type that is fixed for it, if any.
        is_inherited: Whether an existing dataset fixes that type, and not the user.
    """
    if parsing:
        inferred = inferred.merge(InferredType(parsing.feature))
    _check_can_be_kept(name, inferred, override)
    feature = _feature_of(name, inferred)
    if override is None:
        if inferred.is_category and not inferred.has_fractions:
            feature = replace(feature, categorical=True)
        return ColumnPlan(inferred=feature, target=feature)
    if is_inherited:
        _check_means_the_same(feature, override)
        return ColumnPlan(inferred=feature, target=override, is_overridden=True)
    return ColumnPlan(inferred=feature, target=_cast_on_request(feature, override), is_overridden=True)


def _check_can_be_kept(name: str, inferred: InferredType, override: Feature | None) -> None:
    """Refuse a column that no type holds, or that needs a cast which nobody has asked for."""
    needs_cast = inferred.needs_cast and not override
    if not inferred.refusal and not needs_cast:
        return
    if inferred.needs_cast:
        reason, dtype = inferred.needs_cast
        hint = f"Cast it with {option('dtype', {name: dtype})}, or leave it out with {option('drop', name)}."
    else:
        reason = inferred.refusal
        hint = f"Leave it out with {option('drop', name)}."
    raise SourceError(f"Column {quoted(name)} cannot be kept exactly: {reason}.", hint)


def _feature_of(name: str, inferred: InferredType) -> Feature:
    """Return the type that holds a column's values so far. An axis whose length is not known becomes ragged."""
    feature = inferred.feature or Feature(name, "float64")  # A column without any value has shown no type.
    unknown_sizes = [UNSEEN]
    if feature.is_text or not inferred.fixed_shape:
        # An axis on which every list is empty says nothing of the lists to come.
        unknown_sizes.append(0)
    shape = tuple(None if size in unknown_sizes else size for size in feature.shape)
    return replace(feature, name=name, shape=shape)


def _check_means_the_same(feature: Feature, stored: Feature) -> None:
    """Refuse a column whose values have another meaning than those of the `stored` feature of an existing dataset.

    That is so if its vectors are packed from other columns, or if its class ids number other classes.
    """
    if feature.members and stored.members and feature.members != stored.members:
        raise SourceError(
            f"The pack {quoted(feature.name)} has other columns than the dataset's, or another order of them."
        )
    if feature.numbers_differ_from(stored):
        raise SourceError(f"The numbers in {quoted(feature.name)} stand for other classes than in the dataset.")


def _cast_on_request(feature: Feature, requested: Feature) -> Feature:
    """Return a feature with the dtype that the user asked for. It keeps the attributes that suit that dtype."""
    _check_can_be_cast(feature, requested)
    if feature.classes:  # The class ids are stored as before. The dtype is that of the one-hot vectors.
        return replace(feature, one_hot_dtype=requested.dtype)
    if feature.time and requested.dtype == "int64":
        target = replace(feature, cast=True)
    else:
        target = replace(requested, shape=feature.shape, members=feature.members)
    keeps_value_names = target.is_text if feature.is_text else target.is_integer
    return replace(
        target,
        channel_axis=None if target.is_text else feature.channel_axis,
        boxes_of=feature.boxes_of,
        mask=feature.mask,
        value_names=feature.value_names if keeps_value_names else None,
    )


def _check_can_be_cast(feature: Feature, requested: Feature) -> None:
    """Refuse any dtype for media, and any but a float for boxes."""
    if feature.boxes_of and requested.is_float:
        return
    if feature.media or feature.boxes_of:
        contents = feature.media_type.plural if feature.media_type else "boxes"
        raise UsageError(f"{option('dtype')}: {quoted(feature.name)} holds {contents}.", "Leave it out.")
