"""What `convert` prints when it is done."""

import itertools
import json
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from .._errors import Npy2TfrecError, UsageError, as_flags, counted, option, sized
from .._format.manifest import Manifest
from .._format.profile.classes import are_classes, holds_classes, ignored_id
from .._format.schema import Feature
from .._media.media_type import MediaStatistics
from .._options.load import ReadOptions
from .._preprocess.preprocessor import Preprocessor
from .._preprocess.value_checks import ValueChecks
from .._store.shards.store import ShardStore
from .advice import missing_cells, size_advice
from .terminal import say, say_wrapped, unbreakable
from .text.names import short_name, type_text
from .text.values import number_text

_SHOWN = 8


def _some(items: Iterable[str]) -> str:
    """A list in which lines break between the items, not inside them."""
    items = [unbreakable(item) for item in items]
    return ", ".join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else "")


def _media_statistics(manifest: Manifest) -> dict[Feature, MediaStatistics]:
    """Return the statistics of each feature that holds media, over all the splits."""
    merged = {}
    for feature in manifest.features:
        if feature.media:
            by_split = filter(None, (split.media for split in manifest._profile.statistics_in_each_split(feature)))
            merged[feature] = reduce(lambda first, second: first.merge(second), by_split)
    return merged


def class_counts(manifest: Manifest, label: str, split: str) -> list[tuple[str, int]]:
    """A label's classes: in order if they are few, else the commonest first. Empty if too many to be classes."""
    counts = manifest.splits[split].statistics.get(label, {}).get("counts", ())
    if not are_classes(manifest.feature(label), counts):
        return []
    if len(counts) > _SHOWN:
        counts = sorted(counts, key=lambda pair: -pair[1])
    names = dict(enumerate(manifest.feature(label).value_names or ()))
    return [(names.get(value) or number_text(value), count) for value, count in counts]


def rule_text(manifest: Manifest) -> str:
    """Say how the rows were split, if later writes have to follow that."""
    rule = manifest._split_rule
    if rule is None or not rule.is_binding:
        return ""
    if rule.method == "ordered":
        return f"in the order of {short_name(manifest.time)}" if manifest.time else "in row order"
    key = short_name(rule.key)
    return f"by groups of {key}" if rule.method == "group" else f"with the classes of {key} in proportion"


def main_split(manifest: Manifest) -> str:
    return "train" if "train" in manifest.splits else next(iter(manifest.splits))


def _load_choices(manifest: Manifest, split: str) -> Iterator[dict[str, Any]]:
    """Options for load(), those readiest for a model first."""
    names, statistics = set(manifest.inputs), manifest.splits[split].statistics
    inputs = [feature for feature in manifest.features if feature.name in names]
    is_table = all(len(feature.shape) <= 1 and not feature.classes for feature in inputs)
    has_text = any(feature.is_category for feature in manifest.features if feature.name not in manifest.ids)
    has_text_label = any(manifest.feature(name).is_category for name in manifest.labels)
    has_gaps = any(not f.is_text and (f.gaps or statistics.get(f.name, {}).get("nan")) for f in inputs)
    pad = {"pad": True} if any(feature.ragged_rank for feature in manifest.features) else {}
    # A padded class id must be one that a loss can ignore.
    ragged_labels = [label for label in map(manifest.feature, manifest.labels) if label.ragged_rank]
    fills = {label.name: ignored_id(label) for label in ragged_labels if holds_classes(manifest._profile, label)}
    ids = {} if inputs or manifest.labels else {"features": list(manifest.ids)}
    # With label=False alone, the label would be one of the inputs.
    only_inputs: dict[str, Any] = {"features": manifest.inputs[0] if len(inputs) == 1 else list(manifest.inputs)}
    for label in ({}, (only_inputs if inputs else {}) | {"label": False}):
        if inputs and is_table and (len(inputs) > 1 or has_text):
            yield label | {"encode": True}
        if any(feature.categorical for feature in inputs):
            yield label | pad | {"encode": "ids"} | ({"pad_value": fills} if fills and not label else {})
        labels: dict[str, Any] = {"encode": "labels"} if has_text_label and not label else {}
        labels |= {"pad_value": fills} if fills and not label else {}
        if has_gaps:
            yield label | pad | labels | {"missing": "mean"}
        yield label | pad | labels | ids
        yield label | pad | labels | ids | {"missing": "mask"}
        if labels:  # Free text has no class ids.
            yield pad | ({"missing": "mean"} if has_gaps else {})


def load_line(manifest: Manifest) -> str:
    """The loader itself judges the options, so the line works as it is pasted."""
    has_folds = bool(manifest._profile.folds) and manifest._profile.folds[0] in manifest.splits
    split, fold = "train" if has_folds else main_split(manifest), {"fold": 0} if has_folds else {}
    store = ShardStore(manifest, split, fold.get("fold"))

    def is_accepted(options: dict[str, Any]) -> bool:
        try:
            preprocessor = Preprocessor(store.profile, store.statistics, ReadOptions(**options))
            ValueChecks(preprocessor, store.name, store.splits).run()
        except Npy2TfrecError:
            return False
        return True

    def literal(value: Any) -> str:
        if value == list(manifest.inputs) and len(value) > _SHOWN:
            return f"npy2tfrec.read_manifest({literal(str(manifest._folder))}).inputs"
        return repr(value) if isinstance(value, int | tuple) else json.dumps(value, ensure_ascii=False)

    arguments = [literal(str(manifest._folder))]
    if has_folds or (split != "train" and len(manifest.splits) > 1):
        arguments.append(literal(split))
    options: dict[str, Any] = fold | {"batch_size": 32} | ({"shuffle": True} if split == "train" else {})
    media = _media_statistics(manifest)
    for_media = {name: value for statistics in media.values() for name, value in statistics.suggested_options().items()}
    options |= for_media
    if manifest.series and is_accepted(options | {"window": 2}):
        options["window"] = 2
    options |= next(
        (choice for choice in _load_choices(manifest, main_split(manifest)) if is_accepted(options | choice)), {}
    )
    if media and not is_accepted(options):
        options = {name: value for name, value in options.items() if name not in for_media} | {"decode": False}
    arguments += [f"{name}={literal(value)}" for name, value in options.items()]
    advice = _class_id_advice(manifest) if options.get("label", True) else ""
    return f"npy2tfrec.load({', '.join(arguments)}){advice}"


def _class_id_advice(manifest: Manifest) -> str:
    """Return a comment for the load line, if a label names classes by numbers that a loss cannot take as ids."""
    for label in map(manifest.feature, manifest.labels):
        if "vocabulary" in manifest.training.get(label.name, {}) and holds_classes(manifest._profile, label):
            try:
                manifest.class_names(label.name)
            except UsageError:
                return f"  # For class ids from 0, convert with {as_flags(option('categorical', label.name))}"
    return ""


def say_summary(manifest: Manifest) -> None:
    splits = manifest.splits
    rows = sum(split.rows for split in splits.values())
    shards = sum(len(split.shards) for split in splits.values())
    size = sized(sum(split.bytes for split in splits.values()))
    say(f"{manifest._folder}: {counted(rows, 'row')} in {counted(shards, 'shard')}, {size}")
    say_wrapped("splits", _some(f"{name} {split.rows:,}" for name, split in splits.items()))
    say_wrapped("", rule_text(manifest))
    types = {feature.name: type_text(feature) for feature in manifest.features}
    for heading, names in (("features", manifest.inputs), ("label", manifest.labels), ("id", manifest.ids)):
        say_wrapped(heading, _some(f"{short_name(name)} ({types[name]})" for name in names))
    say_wrapped("series", f"one for each value of {manifest.series}; choose the window" if manifest.series else "")
    for feature, statistics in _media_statistics(manifest).items():
        assert feature.media_type
        texts = "; ".join(statistics.describe().values())
        say_wrapped(feature.media_type.plural, f"{short_name(feature.name)}: {texts}")
    if missing := {name: cells for name in types if (cells := missing_cells(manifest, name))}:
        where = _some(f"{short_name(name)} {cells:,}" for name, cells in missing.items())
        say_wrapped("missing", f"{counted(sum(missing.values()), 'cell')}: {where}")
    for label, split in itertools.product(manifest.labels[:_SHOWN], list(splits)[:_SHOWN]):
        if counts := class_counts(manifest, label, split):
            where = " of ".join(name for name, among in ((label, manifest.labels), (split, splits)) if len(among) > 1)
            classes = _some(f"{short_name(value)} ({count:,})" for value, count in counts)
            say_wrapped("classes", f"{where}: {classes}" if where else classes)
    if not manifest._is_indexed and (advice := size_advice(manifest)):
        say_wrapped("smaller", advice)
    say(f"Load it with: {load_line(manifest)}")
