"""The manifest of a finished run, alone or added to the dataset that it appends to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from operator import attrgetter
from typing import Any

from .._columns.batch import EMPTY_ROWS
from .._errors import SourceError, counted, option, quoted
from .._format.manifest import Manifest, Split
from .._format.names import REJECTS, fold_name
from .._format.profile.categories import new_categories, owns_vocabulary
from .._format.profile.scaling import is_pooled
from .._format.schema import Feature
from .._format.split_rule import SplitRule
from .._media.registry import all_media_types
from .._notes import Note
from .._options.convert import Options
from .._statistics.features import merge_splits, training_constants
from .._storage import Location
from .column_plan import Schema
from .encoder import ChunkEncoder, media_hints
from .neighbours import describe_neighbours
from .totals import SplitTotals, Totals
from .writer import Written


def notes_of(schema: Schema, totals: Totals) -> list[Note]:
    notes = list(schema.notes)
    if empty := totals.remarks[EMPTY_ROWS]:
        notes.append(Note(f"Left out {counted(empty, 'empty row')}."))
    for media in all_media_types():
        for name, kind in sorted(key for key in totals.remarks if key[1] in media_hints(media)):
            advice = f"To load them as {media.decoded_noun}, add {option(media.name, name)}."
            notes.append(Note(f"{quoted(name)} seems to hold {kind}. {advice}"))
    if totals.rejected_rows:
        notes.append(Note(f"Set aside {counted(totals.rejected_rows, 'unreadable row')} in {REJECTS}."))
    return notes


def describe_run(
    run_id: str,
    sources: list[dict[str, Any]],
    notes: list[Note],
    encoder: ChunkEncoder,
    totals: Totals,
    options: Options,
) -> dict[str, Any]:
    """`sources` is what was detected of each."""
    schema, splitter = encoder.schema, encoder.splitter
    splits = [name for name in dict.fromkeys([*splitter.own_splits, *totals.splits]) if name in totals.splits]
    rows = {name: totals.splits[name].rows for name in splits}
    run: dict[str, Any] = {
        "id": run_id,
        "sources": sources,
        "options": options.changes(),
        "left_out": schema.left_out,
        "split_by": splitter.method,
        "splits": splits,
        **describe_neighbours(totals.stretches, totals.dropped, rows, totals.rejected_rows > 0),
        "shuffled": options.shuffle,
        "rows": sum(rows.values()),
        "rejected_rows": totals.rejected_rows,
        "notes": [note.with_flags for note in notes],
    }
    rule = splitter.rule
    if rule and rule.method == "group" and not splitter.history.is_grouped:
        assert encoder.key_type
        run["group_key"] = encoder.key_type.to_json()
    return run


def describe_sorting(run: dict[str, Any], dropped_times: list[Any]) -> None:
    """Sorting moves every row, so a run's breaks can no longer be told by position, but only by time."""
    for key in ("breaks", "too_many_dropped"):
        run.pop(key, None)
    run.update(sorted=True, interleaved=False)
    if "dropped" in run or run["rejected_rows"]:
        run["dropped"] = {}
    if dropped_times:
        run["dropped_times"] = dropped_times


@dataclass(frozen=True)
class Lineage:
    """What a new manifest takes over from earlier ones."""

    #: The dataset that is appended to, or that this one is to be like.
    base: Manifest | None = None
    #: The dataset that is converted again, if each of its splits keeps all its rows.
    copied: Manifest | None = None
    split_rule: SplitRule | None = None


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


def _means_the_same(feature: Feature, labels: tuple[str, ...], dataset: Manifest) -> bool:
    """Whether a dataset's class ids and scaling hold for a feature that was made from it."""
    earlier = dataset._profile.by_name.get(feature.name)
    if earlier is None or (feature.name in labels) != (feature.name in dataset.labels):
        return False
    aspects = attrgetter("is_text", "is_category", "is_integer", "shape", "members", "classes", "unit", "scaled_axis")
    return aspects(feature) == aspects(earlier) and not is_pooled(earlier, dataset._profile.constants(earlier))


def _training(
    features: Sequence[Feature], labels: tuple[str, ...], splits: dict[str, Split], lineage: Lineage, options: Options
) -> tuple[Statistics, int]:
    """Return the class ids and scaling, which never shift under a trained model, and the number of folds."""
    base, copied = lineage.base, lineage.copied
    names = {feature.name for feature in features}
    training = {name: constants for name, constants in base.training.items() if name in names} if base else {}
    folds = list(takewhile(splits.__contains__, map(fold_name, count())))
    fold_count = 0
    if base and base._profile.folds:
        fold_count = len(base._profile.folds)
    elif not training and options.like is None and "train" in splits and not (copied and copied._profile.has_folds):
        training = _constants(features, splits["train"].statistics, labels)
    elif base is None and len(folds) > 1:
        fold_count = len(folds)
        training = _constants_by_fold(features, [splits[name].statistics for name in folds], labels)
    if copied and options.stats and fold_count in (0, len(copied._profile.folds)):
        unchanged = [feature.name for feature in features if _means_the_same(feature, labels, copied)]
        if training or len(unchanged) == len(features):
            for name in filter(copied.training.__contains__, unchanged):
                training[name] = training.get(name, {}) | copied.training[name]
            fold_count = len(copied._profile.folds)
    return training, fold_count


def _forget_places(totals: Totals, are_scattered: bool) -> None:
    """Rows are measured in their sources' order. Shuffling breaks their clusters up, and sorting moves them."""
    for split in totals.splits.values():
        if are_scattered:
            split.clusters.clear()
        for clusters in split.clusters.values():
            for cluster in clusters.values():
                cluster.spans = [[0, split.rows]]


def _with_new_categories(manifest: Manifest) -> Manifest:
    """Give ids to the categories that later rows have brought to train, after the earlier ids."""
    training = dict(manifest.training)
    for feature in manifest.features:
        constants = training.get(feature.name, {})
        is_free_text = constants.get("near_unique") and not feature.categorical and feature.name not in manifest.labels
        if (
            feature.is_category
            and "vocabulary" in constants
            and not is_free_text
            and owns_vocabulary(manifest._profile, feature)
        ):
            vocabulary = constants["vocabulary"]
            added = new_categories(sorted(manifest._profile.training_counts(feature).items()), vocabulary)
            training[feature.name] = constants | {"vocabulary": [*vocabulary, *added]}
    return replace(manifest, training=training)


def _format_version(manifest: Manifest) -> int:
    """Return the oldest version whose readers read the dataset rightly."""
    numeric_categories = [feature for feature in manifest.features if feature.categorical and not feature.is_text]
    vocabularies = [manifest.training.get(feature.name, {}).get("vocabulary", []) for feature in numeric_categories]
    # A reader of format 2 would scale along the last axis, and search a vocabulary of numbers as if it were sorted.
    if any(feature.scaled_axis not in (None, len(feature.shape) - 1) for feature in manifest.features):
        return 3
    if any(vocabulary != sorted(vocabulary) for vocabulary in vocabularies):
        return 3
    # A reader of format 1 would mix series, scale categories, give images as bytes, and misread another tool's records.
    if manifest.series or numeric_categories or any(f.stored_as or f.media for f in manifest.features):
        return 2
    return 1


def assemble(
    folder: Location, lineage: Lineage, schema: Schema, written: Written, run: dict[str, Any], options: Options
) -> Manifest:
    base, copied = lineage.base, lineage.copied
    old = base if options.append else None
    totals, shards = Totals(), dict[str, tuple]()
    if old:
        totals.largest_record_bytes = old.largest_record_bytes
        totals.splits = {
            name: SplitTotals.from_json(schema, 0, split.rows, split.statistics, split._clusters)
            for name, split in old.splits.items()
        }
        shards = {name: split.shards for name, split in old.splits.items()}
    added = {split: written.totals.statistics(split, schema) for split in run["splits"]}
    if options.shuffle or run.get("sorted"):
        _forget_places(written.totals, are_scattered=options.shuffle)
    totals.merge(written.totals, schema)
    for name in run["splits"]:
        shards[name] = (*shards.get(name, ()), *written.shards[name])
    splits = {
        name: Split(own, totals.statistics(name, schema), totals.splits[name].clusters_to_json())
        for name, own in shards.items()
    }
    with_gaps = {f.name for f in schema.features if any(own.statistics[f.name]["missing"] for own in splits.values())}
    if copied:
        with_gaps.update(feature.name for feature in copied.features if feature.gaps)
    features = tuple(replace(feature, gaps=feature.gaps or feature.name in with_gaps) for feature in schema.features)
    training, fold_count = _training(features, schema.labels, splits, lineage, options)
    if fold_count:
        run["folds"] = fold_count
    if schema.series and (
        missing := sum(own[schema.series].get(key, 0) for own in added.values() for key in ("missing", "nan"))
    ):
        raise SourceError(
            f"{quoted(schema.series)} does not say which series {counted(missing, 'row')} belong to.",
            "Give each a value.",
        )
    model = None if old else base or copied
    if model and (
        inherited := [f.name for f in features if f.is_float and model._profile.holds_nan(replace(f, media=None))]
    ):
        run["inherited_nan"] = inherited
    if (base and not old) or (copied and any(earlier.get("like") for earlier in copied.runs)):
        run["like"] = True
    manifest = Manifest(
        features,
        schema.labels,
        schema.ids,
        splits,
        totals.largest_record_bytes,
        training,
        (*(old.runs if old else ()), run),
        folder,
        series=schema.series,
        time=schema.time,
        _split_rule=lineage.split_rule,
    )
    if old or copied:
        manifest = _with_new_categories(manifest)
    return replace(manifest, format_version=_format_version(manifest))
