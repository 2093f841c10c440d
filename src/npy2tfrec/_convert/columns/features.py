"""From what was found in the sources and what the user asked for, to the features that are stored."""

from dataclasses import replace

import numpy as np

from ..._columns.evidence import UNSEEN, InferredType, Parsing, Types
from ..._errors import SourceError, UsageError, listed, option, quoted
from ..._format.names import SPLIT_COLUMN
from ..._format.schema import Feature
from ..._notes import Note
from ..._options.convert import Options
from ..._writer.column_plan import ColumnPlan, Schema
from .selection import PACK_FORM, Selection, with_channel_axes

_MOST_NAMED = 20


def resolve(selection: Selection, types: Types, parsings: dict[str, Parsing], options: Options) -> Schema:
    overrides, is_inherited = selection.type_overrides, selection.stored is not None
    names = dict.fromkeys([*selection.columns, *filter(None, selection.split_columns)])
    if refused := [name for name in names if types[name].refusal][:_MOST_NAMED]:
        others = ", and the others that cannot be stored," * (len(refused) > 1)
        raise SourceError(
            f"Column {quoted(refused[0])} cannot be stored: {types[refused[0]].refusal}.",
            f"Leave it out{others} with {option('drop', refused if others else refused[0])}.",
        )
    plans = {name: _plan(name, types[name], parsings.get(name), overrides.get(name), is_inherited) for name in names}
    notes = [*selection.notes, *(note for parsing in parsings.values() for note in parsing.notes)]
    notes += filter(None, (types[name].note for name in selection.columns if name not in overrides))
    if blank := [name for name in selection.columns if name in parsings and parsings[name].is_blank]:
        notes.append(Note(f"Left out {listed(blank)}: neither a name nor any value."))
    if selection.stored is not None:
        packs, features = selection.packs, list(selection.stored)
        plans |= {name: replace(plans[name], pack=pack) for pack, members in packs.items() for name in members}
    else:
        packs = {name: _members(name, selection, plans, parsings, notes) for name in selection.packs}
        columns = [name for name in selection.columns if name not in blank]
        features = with_channel_axes(_features(columns, packs, selection, plans, types, options), options)
    _check_keys(features)
    images = {feature.name for feature in features if feature.media}
    features = [f if f.boxes_of in (None, *images) else replace(f, boxes_of=None) for f in features]
    if selection.series and next((f.shape for f in features if f.name == selection.series), True):
        raise UsageError(f"{option('series')}: {quoted(selection.series)} does not have one value in each row.")
    if selection.time:
        _check_time(selection.time, features)
    stored = {feature.name for feature in features}
    labels, ids = (tuple(name for name in role if name in stored) for role in (selection.labels, selection.ids))
    left_out = selection.left_out + blank
    return Schema(
        plans, tuple(features), packs, labels, ids, is_inherited, left_out, notes, selection.series, selection.time
    )


def _check_time(name: str, features: list[Feature]) -> None:
    feature = next((feature for feature in features if feature.name == name), None)
    if feature is None or feature.shape:
        raise UsageError(f"{option('time')}: {quoted(name)} does not have one value in each row.")
    if not feature.can_order_rows:
        raise UsageError(
            f"{option('time')}: {quoted(name)} is {feature.type_name}, and not a date, a time or a number.",
            f"If it holds dates, say how they are written, as in {option('date_format', '%d/%m/%Y')}.",
        )


def needs_survey(schema: Schema, types: Types, parsings: dict[str, Parsing]) -> bool:
    """Whether a column was left as text or ragged for want of a telling value. Converting would never notice one."""
    features = (types[name].feature for name in schema.columns if not schema.is_inherited)
    has_text = any(one.provisional and one.feature and one.feature.is_text for one in parsings.values())
    return has_text or any(feature and UNSEEN in feature.shape for feature in features)


def _plan(
    name: str, inferred: InferredType, parsing: Parsing | None, override: Feature | None, is_inherited: bool
) -> ColumnPlan:
    inferred = inferred.merge(InferredType(parsing.feature)) if parsing else inferred
    if inferred.refusal or (inferred.needs_cast and not override):
        problem, dtype = inferred.needs_cast or (inferred.refusal, "")
        cast = f"Cast it with {option('dtype', {name: dtype})}, or leave" if dtype else "Leave"
        raise SourceError(
            f"Column {quoted(name)} cannot be kept exactly: {problem}.", f"{cast} it out with {option('drop', name)}."
        )
    found = inferred.feature or Feature(name, "float64")
    if inferred.is_category and not inferred.has_fractions and not override:
        found = replace(found, categorical=True)
    # An axis on which every list is empty says nothing of the lists to come.
    unknown = (UNSEEN,) if inferred.fixed_shape and not found.is_text else (UNSEEN, 0)
    target = found = replace(found, name=name, shape=tuple(None if size in unknown else size for size in found.shape))
    if override and is_inherited:
        if found.members and override.members and found.members != override.members:
            raise SourceError(
                f"The pack {quoted(name)} has other columns than the dataset's, or another order of them."
            )
        if found.numbers_differ_from(override):
            raise SourceError(f"The numbers in {quoted(name)} stand for other classes than in the dataset.")
        target = override
    elif override and (found.media or found.boxes_of) and not (found.boxes_of and override.is_float):
        raise UsageError(
            f"{option('dtype')}: {quoted(name)} holds {'images' if found.media else 'boxes'}.", "Leave it out."
        )
    elif override and found.classes:
        target = replace(found, one_hot_dtype=override.dtype)
    elif override:
        keeps_time = found.time and override.dtype == "int64"
        target = (
            replace(found, cast=True) if keeps_time else replace(override, shape=found.shape, members=found.members)
        )
        keeps_names = target.is_text if found.is_text else target.is_integer
        target = replace(target, channel_axis=None if target.is_text else found.channel_axis)
        target = replace(target, boxes_of=found.boxes_of, value_names=found.value_names if keeps_names else None)
    return ColumnPlan(found, target, override is not None)


def _members(
    pack: str, selection: Selection, plans: dict[str, ColumnPlan], parsings: dict[str, Parsing], notes: list[Note]
) -> list[str]:
    def is_number(feature: Feature) -> bool:
        is_category = feature.categorical and pack == selection.open_pack
        return not (feature.is_text or feature.time or feature.shape or feature.classes or is_category)

    candidates = [name for name in selection.packs[pack] if not (name in parsings and parsings[name].is_blank)]
    others = [name for name in candidates if not is_number(plans[name].target)]
    for name in others:
        why_text = parsings[name].notes[0].text if name in parsings and parsings[name].nearly_numbers else ""
        if pack != selection.open_pack or why_text or len(others) == len(candidates):
            raise SourceError(
                f"{option('pack', pack)}: column {quoted(name)} is not a column of numbers.",
                why_text or f"Name the columns to pack, as {PACK_FORM}.",
            )
    if others:
        notes.append(Note(f"Left out of the pack {quoted(pack)}, not being single numbers: {listed(others)}."))
    return [name for name in candidates if is_number(plans[name].target)]


def _features(
    columns: list[str],
    packs: dict[str, list[str]],
    selection: Selection,
    plans: dict[str, ColumnPlan],
    types: Types,
    options: Options,
) -> list[Feature]:
    """Also points each plan at the type that it is stored in."""

    def narrowed(feature: Feature) -> Feature:
        """Times keep their precision, since float32 would make neighbours equal."""
        narrow = options.float32 and feature.dtype == "float64" and not feature.cast and feature.name != selection.time
        return replace(feature, dtype="float32", cast=True) if narrow else feature

    features = {}
    for pack, members in packs.items():
        dtypes = {plans[name].target.dtype for name in members}
        dtypes |= {"float32" for name in members if types[name].has_gaps}
        dtype = selection.dtypes.get(pack) or np.result_type(*dtypes).name
        feature = narrowed(Feature(pack, dtype, (len(members),), members=tuple(members), cast=pack in selection.dtypes))
        if feature.is_text or feature.dtype.startswith("complex"):
            raise UsageError(f"The pack {quoted(pack)} cannot be {feature.dtype}: a pack holds real numbers.")
        features[members[0]] = feature
        for name in members:
            plan = plans[name]
            target = plan.target if plan.is_overridden else Feature(name, feature.dtype, cast=feature.cast)
            plans[name] = replace(plan, target=target, pack=pack)
    for name in columns:
        if not plans[name].pack:
            features[name] = narrowed(plans[name].target)
            plans[name] = replace(plans[name], target=features[name])
    ordered = [features[name] for name in columns if name in features]
    ordered = [_as_category(f, selection) if f.name in selection.categorical else f for f in ordered]
    return [_as_class_ids(f) if f.name in selection.one_hot and not f.classes else f for f in ordered]


def _as_category(feature: Feature, selection: Selection) -> Feature:
    is_one_hot = feature.classes or feature.name in selection.one_hot
    if feature.time or is_one_hot or not (feature.dtype == "string" or feature.is_integer or feature.is_float):
        raise UsageError(
            f"{option('categorical')}: {quoted(feature.name)} is {'one-hot' if is_one_hot else feature.type_name}.",
            "A category is text or whole numbers.",
        )
    return replace(feature, categorical=True)


def _as_class_ids(feature: Feature) -> Feature:
    if feature.is_text or feature.time or feature.ragged_rank or not feature.item_shape or not feature.item_shape[-1]:
        raise UsageError(
            f"{option('one_hot')}: {quoted(feature.name)} is not an array of numbers with a last axis of classes.",
            f"{option('one_hot')} is for data that is one-hot already. For text, load with encode=True.",
        )
    return replace(
        feature, dtype="int32", shape=feature.shape[:-1], classes=feature.shape[-1], one_hot_dtype=feature.dtype
    )


def _check_keys(features: list[Feature]) -> None:
    seen = {SPLIT_COLUMN}
    if not features:
        raise SourceError("No column has a name or a value.")
    for key in (key for feature in features for key in (feature.name, *feature.length_keys)):
        if key in seen:
            raise UsageError(f"Two features would be stored as {quoted(key)}.", "Rename or drop one of them.")
        if not key or key.encode(errors="replace").decode() != key:
            raise UsageError(
                f"A feature cannot be named {key!a}: a name is UTF-8 text, and not empty.", "Rename or drop it."
            )
        seen.add(key)
