"""What `convert` and `index` print when they are done."""

from collections.abc import Iterable
from itertools import product

from .._format.manifest import Manifest
from .._format.profile.data_profile import DataProfile
from .._wording import counted, sized
from .advice.loading import load_line
from .advice.size import size_advice
from .terminal import say, say_wrapped, unbreakable
from .text.names import short_name, type_text
from .text.splits import class_counts, rule_text
from .totals import media_statistics, missing_cells

_SHOWN_ITEMS = 8


def say_summary(manifest: Manifest) -> None:
    """Print a few lines on what a dataset holds, and the call that loads it."""
    profile = manifest._profile
    _say_splits(manifest)
    _say_features(profile)
    _say_media(profile)
    _say_missing_values(profile)
    _say_classes(profile)
    # The advice is about flags of `convert`, which did not write the files of an indexed dataset.
    if not manifest._is_indexed:
        say_wrapped("smaller", size_advice(manifest))
    say(f"Load it with: {load_line(manifest)}")


def _short_list(items: Iterable[str]) -> str:
    """Return the first few items and the number of the others. Lines break between the items, not inside them."""
    items = list(items)
    text = ", ".join(map(unbreakable, items[:_SHOWN_ITEMS]))
    if len(items) > _SHOWN_ITEMS:
        text += f" and {len(items) - _SHOWN_ITEMS:,} more"
    return text


def _say_splits(manifest: Manifest) -> None:
    splits = manifest.splits
    rows = sum(split.rows for split in splits.values())
    shards = sum(len(split.shards) for split in splits.values())
    size_bytes = sum(split.bytes for split in splits.values())
    say(f"{manifest._folder}: {counted(rows, 'row')} in {counted(shards, 'shard')}, {sized(size_bytes)}")
    say_wrapped("splits", _short_list(f"{name} {split.rows:,}" for name, split in splits.items()))
    say_wrapped("", rule_text(manifest))


def _say_features(profile: DataProfile) -> None:
    names_by_role = {"features": profile.inputs, "label": profile.labels, "id": profile.ids}
    for heading, names in names_by_role.items():
        typed_names = [f"{short_name(name)} ({type_text(profile.feature(name))})" for name in names]
        say_wrapped(heading, _short_list(typed_names))
    if not profile.labels:
        say_wrapped("label", "none; to get (x, y) batches, name one with --label")
    if profile.series:
        say_wrapped("series", f"one for each value of {profile.series}; choose the window")


def _say_media(profile: DataProfile) -> None:
    for feature, statistics in media_statistics(profile).items():
        assert feature.media_type
        description = "; ".join(statistics.describe().values())
        say_wrapped(feature.media_type.plural, f"{short_name(feature.name)}: {description}")


def _say_missing_values(profile: DataProfile) -> None:
    cells_by_name = {feature.name: missing_cells(profile, feature) for feature in profile.features}
    counts = [f"{short_name(name)} {cells:,}" for name, cells in cells_by_name.items() if cells]
    if counts:
        say_wrapped("missing", f"{counted(sum(cells_by_name.values()), 'cell')}: {_short_list(counts)}")


def _say_classes(profile: DataProfile) -> None:
    for label, split in product(profile.labels[:_SHOWN_ITEMS], list(profile.splits)[:_SHOWN_ITEMS]):
        counts = class_counts(profile.feature(label), profile.splits[split])
        if not counts:
            continue
        classes = _short_list(f"{short_name(name)} ({count:,})" for name, count in counts)
        # The label and the split are named only where there is more than one.
        names = []
        if len(profile.labels) > 1:
            names.append(label)
        if len(profile.splits) > 1:
            names.append(split)
        subject = " of ".join(names)
        say_wrapped("classes", f"{subject}: {classes}" if subject else classes)
