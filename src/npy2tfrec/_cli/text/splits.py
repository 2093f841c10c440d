"""What is said of a dataset's splits: which is the main one, how rows were divided, and the classes in each."""

from collections.abc import Mapping
from itertools import islice

from ..._format.manifest import Manifest
from ..._format.profile.classes import are_classes
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics, ValueCounts
from ..._store.row_store import RowStore
from .names import short_name
from .values import number_text

# Up to this many classes are listed in the order of their values. More may not all be shown, so the commonest go first.
_CLASSES_IN_ORDER = 8
_SMALL_CLASS_IDS = range(-1, 11)
_DISTINCT_SHARE = 0.8

#: For each split, how often each class occurs in it.
ClassesBySplit = dict[str, dict[str, int]]


def main_split(manifest: Manifest) -> str:
    """Return the split that is described unless the user names another: train, or else the first."""
    return "train" if "train" in manifest.splits else next(iter(manifest.splits))


def whole_splits_name(store: RowStore) -> str:
    """Return a name for the splits that a store has rows of, as "train+val" for the rows "train[:10%]+val".

    It says what the statistics describe, since those are kept only for whole splits.
    """
    return "+".join(store.splits)


def rule_text(manifest: Manifest) -> str:
    """Return how the rows were split, or an empty text if that was at random or the dataset records no rule."""
    rule = manifest._split_rule
    if rule is None or not rule.is_binding:
        return ""
    if rule.method == "group":
        return f"by groups of {short_name(rule.key)}"
    if rule.method == "stratified":
        return f"with the classes of {short_name(rule.key)} in proportion"
    # The only method that is left is "ordered".
    if manifest.time:
        return f"in the order of {short_name(manifest.time)}"
    return "in row order"


def class_counts(label: Feature, split: SplitStatistics) -> list[tuple[str, int]]:
    """Return the name and the count of each class of a label, or nothing if its values are not classes."""
    counts = split.of(label).counts or ()
    if not are_classes(label, counts) or _are_amounts(label, counts):
        return []
    if len(counts) > _CLASSES_IN_ORDER:
        counts = sorted(counts, key=lambda pair: -pair[1])
    # The source may have given a name to each class id, counted from 0.
    names = dict(enumerate(label.value_names or ()))
    return [(names.get(value) or number_text(value), count) for value, count in counts]


def _are_amounts(label: Feature, counts: ValueCounts) -> bool:
    """Whether nearly every row has a number of its own. A few rows may also each have another small class id."""
    if label.is_text or label.is_category or label.value_names or label.classes:
        return False
    rows = sum(count for _, count in counts)
    are_small_ids = all(value in _SMALL_CLASS_IDS for value, _ in counts)
    return len(counts) >= _DISTINCT_SHARE * rows and not are_small_ids


def classes_by_split(label: Feature, splits: Mapping[str, SplitStatistics], limit: int) -> ClassesBySplit:
    """Return the counts of a label's classes in the first `limit` splits."""
    return {name: dict(class_counts(label, split)) for name, split in islice(splits.items(), limit)}


def classes_in_any_split(counts_by_split: ClassesBySplit) -> list[str]:
    """Return each class once, in the order in which the splits list them."""
    return list(dict.fromkeys(name for counts in counts_by_split.values() for name in counts))
