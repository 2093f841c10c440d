"""From what was found in the sources and what the user asked for, to the features that are stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._errors import SourceError, UsageError, flag, listed, quoted
from .._format.schema import Feature
from .._sources.findings import UNSEEN, Finding, Findings, promote
from .._sources.protocol import SPLIT_COLUMN
from .options import Options
from .selection import Selection

# Without these a column of plain integers would count as written with the other decimal mark.
PLAIN_INTEGERS = ("int:dot", "uint:dot")


@dataclass(frozen=True)
class Reading:
    """How one column of the sources is read, and what it becomes."""

    #: The type that holds all the values seen so far.
    found: Feature
    target: Feature
    #: Whether `target` stands whatever else is found.
    pinned: bool = False
    spelling: str | None = None
    #: Whether rows that fit this reading could still change it.
    provisional: bool = False
    pack: str | None = None


@dataclass(frozen=True)
class Schema:
    readings: dict[str, Reading]
    features: tuple[Feature, ...]
    #: The columns of each pack that has to be put together.
    packs: dict[str, list[str]]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    notes: list[str] = field(compare=False)

    @cached_property
    def spellings(self) -> dict[str, str | None]:
        def narrowed(reading: Reading) -> str | None:
            is_narrow = reading.spelling == "int:dot" and reading.target.dtype in ("int8", "int16", "int32")
            return f"{reading.target.dtype}:dot" if is_narrow else reading.spelling

        return {name: narrowed(reading) for name, reading in self.readings.items()}

    @property
    def needs_survey(self) -> bool:
        """Whether a column was left as text or ragged for want of a telling value. Converting would never notice."""
        return any(r.provisional and (r.found.is_text or r.found.ragged_rank) for r in self.readings.values())


def resolve(selection: Selection, findings: Findings, options: Options) -> Schema:
    pins, notes = selection.pins, list(selection.notes)
    names = dict.fromkeys([*selection.columns, *filter(None, [selection.split_key])])
    readings, strays = _spell({name: findings[name] for name in names}, pins, options, notes)
    for name in names:
        readings[name] = _reading(
            name, findings[name], readings.get(name), pins.get(name), selection.stored is not None
        )
    columns = [name for name in selection.columns if readings[name].spelling != "blank"]
    if blank := [name for name in selection.columns if readings[name].spelling == "blank"]:
        notes.append(f"Left out {listed(blank)}: neither a name nor any value.")
    if selection.stored is not None:
        packs, features = selection.packs, list(selection.stored)
        readings |= {name: replace(readings[name], pack=pack) for pack, members in packs.items() for name in members}
    else:
        packs = {name: _members(name, selection, readings, strays, notes) for name in selection.packs}
        features = _features(columns, packs, selection, readings, findings, options)
    _check_keys(features)
    stored = {feature.name for feature in features}
    labels, ids = (tuple(name for name in role if name in stored) for role in (selection.labels, selection.ids))
    return Schema(readings, tuple(features), packs, labels, ids, notes)


def _spell(
    findings: Findings, pins: dict[str, Feature], options: Options, notes: list[str]
) -> tuple[dict[str, Reading], dict[str, str]]:
    """The readings of the CSV columns, and why those that look like numbers are text."""
    findings = {name: finding for name, finding in findings.items() if finding.is_csv}
    if not findings:
        return {}, {}
    from .._sources.csv.spellings import TYPED, choose_spelling, decimal_mark, spelled_feature

    if options.decimal:
        other = ":comma" if options.decimal == "." else ":dot"
        allowed = {spelling for spelling in TYPED if other not in spelling or spelling in PLAIN_INTEGERS}
        findings = {
            n: replace(f, fits=f.fits & allowed) if f.fits and f.fits != TYPED else f for n, f in findings.items()
        }
    decimal = options.decimal or decimal_mark(findings.values())
    readings, reasons = {}, {}
    for name, finding in findings.items():
        choice = choose_spelling(name, finding, pins.get(name), decimal, options.date_format)
        feature = spelled_feature(name, choice.spelling, options.date_format)
        readings[name] = Reading(feature, feature, spelling=choice.spelling, provisional=choice.provisional)
        if choice.note:
            notes.append(choice.note)
        if choice.note and finding.numbers:
            reasons[name] = choice.note
    for mark, what in ((":comma", "a decimal comma"), ("+", "thousands separators")):
        if spelled := [n for n, r in readings.items() if mark in (r.spelling or "") and not r.found.time]:
            notes.append(f"Read {listed(spelled)} with {what}.")
    if options.date_format and not options.like and not any("given" in (r.spelling or "") for r in readings.values()):
        notes.append(f"No column has dates in the format {quoted(options.date_format)} throughout.")
    return readings, reasons


def _reading(name: str, finding: Finding, spelled: Reading | None, pin: Feature | None, is_stored: bool) -> Reading:
    column, drop = f"Column {quoted(name)}", flag("--drop", name)
    found = finding.feature
    if found and spelled and spelled.spelling not in ("gaps", "blank"):
        united = promote(found, spelled.found) if not found.shape else None
        clash = f"it is {found.type_name} in one file and {spelled.found.type_name} in a CSV"
        found, finding = united or found, finding if united else replace(finding, objection=clash)
    found = found or (spelled.found if spelled else Feature(name, "float64"))
    if finding.refusal:
        raise SourceError(f"{column} cannot be stored: {finding.refusal}.", f"Leave it out with {drop}.")
    if finding.objection and not pin:
        widest = "complex128" if "complex" in found.dtype else "float64"
        dtype = "string" if " in one file " in finding.objection else widest
        raise SourceError(
            f"{column} cannot be kept exactly: {finding.objection}.",
            f"Cast it with {flag('--dtype', f'{name}={dtype}')}, or leave it out with {drop}.",
        )
    unseen = Reading(found, found, provisional=UNSEEN in found.shape and not is_stored)
    # An axis on which every list is empty says nothing of the lists to come.
    unknown = (UNSEEN,) if finding.rigid and not found.is_text else (UNSEEN, 0)
    found = replace(found, name=name, shape=tuple(None if size in unknown else size for size in found.shape))
    target = found
    if pin and is_stored:
        target = pin
    elif pin:
        keeps_time = found.time and pin.dtype == "int64"
        target = replace(found, cast=True) if keeps_time else replace(pin, shape=found.shape)
    return replace(spelled or unseen, found=found, target=target, pinned=pin is not None)


def _members(
    pack: str, selection: Selection, readings: dict[str, Reading], strays: dict[str, str], notes: list[str]
) -> list[str]:
    def is_number(feature: Feature) -> bool:
        return not (feature.is_text or feature.time or feature.shape)

    candidates = [name for name in selection.packs[pack] if readings[name].spelling != "blank"]
    others = [name for name in candidates if not is_number(readings[name].target)]
    for name in others:
        if pack != selection.open_pack or name in strays or len(others) == len(candidates):
            raise SourceError(
                f"--pack {pack}: column {quoted(name)} is not a column of numbers.",
                strays.get(name, "Name the columns to pack, as NAME=COLS."),
            )
    if others:
        notes.append(f"Left out of the pack {quoted(pack)}, not being single numbers: {listed(others)}.")
    return [name for name in candidates if is_number(readings[name].target)]


def _features(
    columns: list[str],
    packs: dict[str, list[str]],
    selection: Selection,
    readings: dict[str, Reading],
    findings: Findings,
    options: Options,
) -> list[Feature]:
    """Also points each reading at the type that it is stored in."""

    def narrowed(feature: Feature) -> Feature:
        narrow = options.float32 and feature.dtype == "float64" and not feature.cast
        return replace(feature, dtype="float32", cast=True) if narrow else feature

    features = {}
    for pack, members in packs.items():
        dtypes = {readings[name].target.dtype for name in members}
        dtypes |= {"float32" for name in members if findings[name].gaps}
        dtype = selection.dtypes.get(pack) or np.result_type(*dtypes).name
        feature = narrowed(Feature(pack, dtype, (len(members),), members=tuple(members), cast=pack in selection.dtypes))
        if feature.is_text or feature.dtype.startswith("complex"):
            raise UsageError(f"The pack {quoted(pack)} cannot be {feature.dtype}: a pack holds real numbers.")
        features[members[0]] = feature
        for name in members:
            reading = readings[name]
            target = reading.target if reading.pinned else Feature(name, feature.dtype, cast=feature.cast)
            readings[name] = replace(reading, target=target, pack=pack)
    for name in columns:
        if not readings[name].pack:
            features[name] = narrowed(readings[name].target)
            readings[name] = replace(readings[name], target=features[name])
    ordered = [features[name] for name in columns if name in features]
    return [_as_class_ids(feature) if feature.name in selection.one_hot else feature for feature in ordered]


def _as_class_ids(feature: Feature) -> Feature:
    if feature.is_text or feature.time or feature.ragged_rank or not feature.item_shape or not feature.item_shape[-1]:
        raise UsageError(
            f"--one-hot: {quoted(feature.name)} is not an array of numbers with a last axis of classes.",
            "--one-hot is for data that is one-hot already. For text, load with encode=True.",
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
