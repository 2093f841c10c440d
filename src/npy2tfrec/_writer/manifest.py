"""The manifest of a finished run, alone or added to the dataset that it appends to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise, takewhile
from typing import Any

from .._arrow.batch import EMPTY_ROWS
from .._errors import SourceError, counted, option, quoted
from .._format.manifest import Manifest, Split
from .._format.names import REJECTS, fold_name
from .._format.schema import Feature
from .._options.convert import Options
from .._statistics.features import merge_splits, training_constants
from .._storage import Location
from .class_notes import clustered_classes, unknown_values
from .encoder import IMAGE_BYTES, IMAGE_PATHS, ChunkEncoder
from .schema import Schema
from .totals import REJECTED, Stretch, Totals, split_totals
from .writer import Written


def notes_of(schema: Schema, totals: Totals) -> list[str]:
    notes = list(schema.notes)
    if empty := totals.remarks[EMPTY_ROWS]:
        notes.append(f"Left out {counted(empty, 'empty row')}.")
    for name, kind in sorted(key for key in totals.remarks if key[1] in (IMAGE_BYTES, IMAGE_PATHS)):
        notes.append(f"{quoted(name)} seems to hold {kind}. To load them as pixels, add {option('image', name)}.")
    if totals.rejected_rows:
        notes.append(f"Set aside {counted(totals.rejected_rows, 'unreadable row')} in {REJECTS}.")
    return notes


def describe_run(
    run_id: str,
    sources: list[dict[str, Any]],
    notes: list[str],
    encoder: ChunkEncoder,
    totals: Totals,
    options: Options,
) -> dict[str, Any]:
    """`sources` and `notes` are what the sources have to say."""
    schema, splitter = encoder.schema, encoder.splitter
    run: dict[str, Any] = {
        "id": run_id,
        "sources": sources,
        "options": options.changes(),
        "left_out": schema.left_out,
        "split_by": splitter.method,
        "splits": [name for name in splitter.shares or totals.splits if name in totals.splits],
        "interleaved": totals.stretches is None or len(totals.stretches) > len(totals.splits),
        "shuffled": options.shuffle,
        "rows": sum(split.rows for split in totals.splits.values()),
        "rejected_rows": totals.rejected_rows,
        "notes": notes + notes_of(schema, totals),
    }
    if totals.stretches is not None and [split for split, _ in totals.stretches] != run["splits"]:
        run["breaks"] = _breaks(totals.stretches)
    if splitter.method == "group" and not splitter.history.is_grouped:
        assert encoder.key_plan
        run["group_key"] = replace(encoder.key_plan.target, name=splitter.key or "").to_json()
    elif splitter.method == "group" and not splitter.history.group_key and splitter.key in schema.left_out:
        run["notes"].append(
            f"The dataset does not record the type that {quoted(splitter.key)} had. Its groups stay in their splits "
            "only if it has the same type and unit as then."
        )
    return run


def _breaks(stretches: list[Stretch]) -> dict[str, list[int]]:
    """For each split, the numbers of its rows before which other rows lay. The last may be its end."""
    breaks: dict[str, set[int]] = {}
    rows = Counter[str]()
    for (split, own_rows), (following, _) in pairwise(stretches):
        rows[split] += own_rows
        for name in (split, following):
            breaks.setdefault(name, set()).add(rows[name])
    return {split: sorted(own) for split, own in breaks.items() if split != REJECTED}


Statistics = dict[str, dict[str, Any]]


def _constants(features: Sequence[Feature], statistics: Statistics, labels: tuple[str, ...]) -> Statistics:
    found = {f.name: training_constants(f, statistics[f.name], f.name in labels) for f in features}
    return {name: constants for name, constants in found.items() if constants}


def _constants_by_fold(features: Sequence[Feature], folds: list[Statistics], labels: tuple[str, ...]) -> Statistics:
    """Those of all folds, so that ids are the same in each; and the scaling without each fold in turn."""
    training = _constants(features, merge_splits(features, folds, labels, {f.name for f in features}), labels)
    scaled = [feature for feature in features if "mean" in training.get(feature.name, {})]
    for held_out in range(len(folds)):
        for name, facts in merge_splits(scaled, folds[:held_out] + folds[held_out + 1 :], labels, ()).items():
            training[name].setdefault("folds", []).append({key: facts.get(key) for key in ("mean", "std")})
    return training


def assemble(
    folder: Location, base: Manifest | None, schema: Schema, written: Written, run: dict[str, Any], options: Options
) -> Manifest:
    old = base if options.append else None
    totals, shards = Totals(), dict[str, tuple]()
    if old:
        totals.largest_record_bytes = old.largest_record_bytes
        totals.splits = {
            name: split_totals(schema, 0, split.rows, split.statistics) for name, split in old.splits.items()
        }
        shards = {name: split.shards for name, split in old.splits.items()}
    added = {split: written.totals.statistics(split, schema) for split in run["splits"]}
    for own in written.totals.splits.values():
        for feature in own.features.values():
            feature.blocks = None
    totals.merge(written.totals, schema)
    for name in run["splits"]:
        shards[name] = (*shards.get(name, ()), *written.shards[name])
    splits = {name: Split(own, totals.statistics(name, schema)) for name, own in shards.items()}
    features = tuple(
        replace(
            feature, gaps=feature.gaps or any(split.statistics[feature.name]["missing"] for split in splits.values())
        )
        for feature in schema.features
    )
    names = {feature.name for feature in features}
    training = {name: constants for name, constants in base.training.items() if name in names} if base else {}
    folds = list(takewhile(splits.__contains__, map(fold_name, count())))
    if base and base._folds:
        run["folds"] = len(base._folds)
    elif not training and options.like is None and "train" in splits:
        training = _constants(features, splits["train"].statistics, schema.labels)
    elif base is None and len(folds) > 1:
        run["folds"] = len(folds)
        training = _constants_by_fold(features, [splits[name].statistics for name in folds], schema.labels)
    if schema.series and (
        missing := sum(own[schema.series].get(key, 0) for own in added.values() for key in ("missing", "nan"))
    ):
        raise SourceError(
            f"{quoted(schema.series)} does not say which series {counted(missing, 'row')} belong to.",
            "Give each a value.",
        )
    if base and not old and (inherited := [f.name for f in features if base._holds_nan(f.name)]):
        run["inherited_nan"] = inherited
    runs = (*(old.runs if old else ()), run)
    # A reader of format 1 would mix series, scale categories, give images as bytes, and misread another tool's records.
    is_new = (f.stored_as or f.image or (f.categorical and not f.is_text) for f in features)
    version = 2 if schema.series or any(is_new) else 1
    manifest = Manifest(
        features,
        schema.labels,
        schema.ids,
        splits,
        totals.largest_record_bytes,
        training,
        runs,
        folder,
        version,
        schema.series,
    )
    for split, statistics in added.items():
        run["notes"] += unknown_values(manifest, split, statistics)
    for label in schema.labels if "train" in added and not (options.shuffle or options.ordered) else ():
        run["notes"] += clustered_classes(manifest, manifest.feature(label), added["train"][label])
    return manifest
