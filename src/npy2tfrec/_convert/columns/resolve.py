"""From the selected columns and what their rows have shown, to the `Schema` that the writer follows."""

from dataclasses import replace

from ..._columns.evidence import Parsing, Types
from ..._errors import SourceError, UsageError
from ..._format.names import SPLIT_COLUMN
from ..._format.schema import Feature
from ..._notes import Note
from ..._options.convert import Options
from ..._wording import listed, option, quoted
from ..._writer.column_plan import ColumnPlan, Schema
from .column_types import plan_column
from .features import FeatureMaker
from .packs import sort_out_members
from .selection import Selection

_MOST_COLUMNS_IN_A_HINT = 20


def resolve_schema(selection: Selection, types: Types, parsings: dict[str, Parsing], options: Options) -> Schema:
    """Return the schema of a run. `parsings` say how to parse each column that is from a text format, such as CSV."""
    check_can_be_stored(selection, types)
    overrides = selection.type_overrides()
    plans = {
        name: plan_column(
            name, types[name], parsings.get(name), overrides.get(name), is_inherited=selection.is_inherited
        )
        for name in selection.columns_to_read
    }
    notes = selection.notes + _notes_on_types(selection, types, parsings, overrides)
    blank = [name for name in selection.columns if name in parsings and parsings[name].is_blank]
    if blank:
        notes.append(Note(f"Left out {listed(blank)}: neither a name nor any value."))

    if selection.inherited_features is None:
        packs, notes_on_packs = _final_packs(selection, plans, parsings, set(blank))
        notes += notes_on_packs
        columns = [name for name in selection.columns if name not in blank]
        features = FeatureMaker(selection, plans, types, options).make(columns, packs)
    else:
        packs = selection.packs
        features = list(selection.inherited_features)
        for pack, members in packs.items():
            plans |= {name: replace(plans[name], pack=pack) for name in members}

    _check_record_keys(features)
    features = _unlink_boxes_of_absent_media(features)
    by_name = {feature.name: feature for feature in features}
    if selection.series:
        _check_has_one_value("series", selection.series, by_name)
    if selection.time:
        _check_has_one_value("time", selection.time, by_name)
        _check_can_order_rows(by_name[selection.time])
    return Schema(
        columns=plans,
        features=tuple(features),
        packs=packs,
        labels=tuple(name for name in selection.labels if name in by_name),
        ids=tuple(name for name in selection.ids if name in by_name),
        is_inherited=selection.is_inherited,
        left_out=selection.left_out + blank,
        notes=notes,
        series=selection.series,
        time=selection.time,
    )


def check_can_be_stored(selection: Selection, types: Types) -> None:
    """Refuse the selected columns that no type can hold."""
    refused = [name for name in selection.columns_to_read if types[name].refusal]
    if not refused:
        return
    first = refused[0]
    remedy = types[first].remedy
    if remedy and first in selection.labels:
        hint = remedy
    elif remedy:
        hint = f"{remedy} Or use {option('drop', first if len(refused) == 1 else refused[:_MOST_COLUMNS_IN_A_HINT])}."
    elif len(refused) == 1:
        hint = f"Leave it out with {option('drop', first)}."
    else:
        drop = option("drop", refused[:_MOST_COLUMNS_IN_A_HINT])
        hint = f"Leave it out, and the others that cannot be stored, with {drop}."
    raise SourceError(f"Column {quoted(first)} cannot be stored: {types[first].refusal}.", hint)


def _notes_on_types(
    selection: Selection, types: Types, parsings: dict[str, Parsing], overrides: dict[str, Feature]
) -> list[Note]:
    notes = [note for parsing in parsings.values() for note in parsing.notes]
    for name in selection.columns:
        note = types[name].note
        if note and name not in overrides:
            notes.append(note)
    return notes


def _final_packs(
    selection: Selection, plans: dict[str, ColumnPlan], parsings: dict[str, Parsing], blank: set[str]
) -> tuple[dict[str, list[str]], list[Note]]:
    """Return the columns whose types let them join each pack (a vector of columns), and notes on the others."""
    packs = {}
    notes = []
    for pack, selected in selection.packs.items():
        candidates = [name for name in selected if name not in blank]
        members, left_out = sort_out_members(pack, candidates, plans, parsings, is_open=pack == selection.open_pack)
        packs[pack] = members
        if left_out:
            notes.append(Note(f"Left out of the pack {quoted(pack)}, not being single numbers: {listed(left_out)}."))
    return packs, notes


def _check_record_keys(features: list[Feature]) -> None:
    """Refuse features unless every key that they need in a record is valid, and is theirs alone."""
    if not features:
        raise SourceError("No column has a name or a value.")
    keys = [key for feature in features for key in (feature.name, *feature.length_keys)]
    taken = {SPLIT_COLUMN}
    for key in keys:
        if key in taken:
            raise UsageError(f"Two features would be stored as {quoted(key)}.", "Rename or drop one of them.")
        is_utf8 = key.encode(errors="replace").decode() == key  # A lone surrogate does not survive this.
        if not key or not is_utf8:
            raise UsageError(
                f"A feature cannot be named {key!a}: a name is UTF-8 text, and not empty.", "Rename or drop it."
            )
        taken.add(key)


def _unlink_boxes_of_absent_media(features: list[Feature]) -> list[Feature]:
    """Return the features, with boxes as plain numbers if the media that they lie on is not stored."""
    media_names = {feature.name for feature in features if feature.media or len(feature.shape) >= 2}
    unlinked = []
    for feature in features:
        if feature.boxes_of is not None and feature.boxes_of not in media_names:
            feature = replace(feature, boxes_of=None)
        unlinked.append(feature)
    return unlinked


def _check_has_one_value(keyword: str, name: str, by_name: dict[str, Feature]) -> None:
    """Refuse the column that the option `keyword` names, unless it is a feature with one value in each row."""
    if name not in by_name or by_name[name].shape:
        raise UsageError(f"{option(keyword)}: {quoted(name)} does not have one value in each row.")


def _check_can_order_rows(time: Feature) -> None:
    if not time.can_order_rows:
        raise UsageError(
            f"{option('time')}: {quoted(time.name)} is {time.type_name}, and not a date, a time or a number.",
            f"If it holds dates, give a format that fits them all, as in {option('date_format', '%d/%m/%Y')}.",
        )
