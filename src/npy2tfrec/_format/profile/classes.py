"""The classes of a label: whether it has any, the id that stands for each, and their weights.

A label states its classes in one of four ways. It is one-hot (`classes` is their number), or it is text or categorical
(`is_category`, with ids from a vocabulary), or its integers have names (`value_names`), or it is plain numbers that
serve as their own ids.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ..._errors import UsageError
from ..._wording import listed, option, quoted
from ..schema import ITEM_BYTES, Feature
from ..statistics import ValueCounts
from .data_profile import DataProfile

#: This is part of several hints. It names features= too, since label=False alone makes the label an input.
LOAD_WITHOUT_LABEL = "load only the inputs, with features=[...] and label=False"

# Numbers are classes if they are this few, or if each has this many rows on average.
_FEW_CLASSES = 20
_ROWS_PER_CLASS = 10
# PyTorch's losses ignore this target by default.
_IGNORED_ID = -100
# Numbers still pass for class ids if they fill at least half of their range.
_MOST_IDS_PER_CLASS = 2
_SHOWN_NUMBERS = 5


def are_classes(label: Feature, counts: ValueCounts) -> bool:
    """Whether a label with these counts names classes. Numbers that seldom repeat are amounts."""
    rows = sum(count for _, count in counts)
    return label.is_text or len(counts) <= max(_FEW_CLASSES, rows // _ROWS_PER_CLASS)


def holds_classes(profile: DataProfile, label: Feature) -> bool:
    """Whether a label names classes, and not amounts."""
    if label.is_category or label.value_names:
        return True
    with_values = [split.of(label) for split in profile.splits.values() if split.of(label).missing < split.rows]
    counts_by_split = [statistics.counts or () for statistics in with_values]
    if label.time or not all(counts_by_split):
        return False
    return any(are_classes(label, counts) for counts in counts_by_split)


def is_dense_range(numbers: Sequence[Any]) -> bool:
    """Whether some distinct numbers are whole, and lie as close together as classes do."""
    if not numbers or any(number % 1 != 0 for number in numbers):
        return False
    return max(numbers) - min(numbers) < _MOST_IDS_PER_CLASS * len(numbers)


def ignored_id(label: Feature) -> int:
    """Return a number to pad a label's class ids with, for a loss to ignore."""
    if label.dtype.startswith("uint") and not label.categorical:
        return 2 ** (8 * ITEM_BYTES[label.dtype]) - 1  # An unsigned dtype cannot hold -100, so this is its maximum.
    return _IGNORED_ID


def class_names(profile: DataProfile, label: Feature) -> list[Any]:
    """Return what each class id stands for."""
    mask_classes = profile.constants(label).mask_classes
    if mask_classes:
        return list(mask_classes)
    values = _trained_classes(profile, label)
    if label.classes or label.is_category:
        return values
    return class_numbers(label, values, profile.counted_values(label))


def _trained_classes(profile: DataProfile, label: Feature) -> list[Any]:
    """Return the vocabulary from the train split. A one-hot label has its columns' names, or else their positions."""
    if label.classes:
        return list(label.members or range(label.classes))
    vocabulary = profile.constants(label).vocabulary
    if vocabulary is None:
        raise UsageError(
            f"The classes of {quoted(label.name)} are not known.",
            f"They are kept for text and whole numbers of a train split converted without {option('stats', False)}.",
        )
    return list(vocabulary)


def class_numbers(label: Feature, in_train: Sequence[Any], in_any_split: Iterable[Any]) -> list[Any]:
    """Return the classes of a label that loads as its stored numbers, so that each number is its own index."""
    if label.value_names:
        return list(range(len(label.value_names)))
    numbers = {*in_train, *(value for value in in_any_split if value >= 0)}
    if label.shape:  # In a sequence or a mask, a negative number marks a position that the loss ignores.
        numbers = {number for number in numbers if number >= 0}
    ascending = sorted(numbers)
    if ascending == list(range(len(ascending))):
        return ascending
    if ascending[0] == 0 and ascending[-1] < _MOST_IDS_PER_CLASS * len(ascending):  # A few classes have no rows.
        return list(range(int(ascending[-1]) + 1))
    shown = ", ".join(map(str, ascending[:_SHOWN_NUMBERS]))
    if len(ascending) > _SHOWN_NUMBERS:
        shown += ", ..."
    raise UsageError(
        f"The label {quoted(label.name)} holds the numbers {shown}, and class ids count from 0.",
        f'Convert it with {option("categorical", label.name)}, and load with encode="labels" to get such ids.',
    )


def class_weights(profile: DataProfile, label: Feature) -> dict[int, float]:
    """Return a weight for each class id, so that the classes of the train split count equally."""
    rows_by_id = _training_rows_by_id(profile, label)
    if not rows_by_id:
        raise UsageError(f"The train split has no class counts for {quoted(label.name)}.")
    all_rows = sum(rows_by_id.values())
    return {class_id: all_rows / (len(rows_by_id) * rows) for class_id, rows in rows_by_id.items()}


def _training_rows_by_id(profile: DataProfile, label: Feature) -> dict[int, int]:
    classes = _trained_classes(profile, label)
    counts = profile.training_counts(label)
    if label.is_category:
        without_id = counts.keys() - set(classes)
        if without_id:
            raise UsageError(*unknown_class(label, min(without_id)))
        return {class_id: counts[value] for class_id, value in enumerate(classes) if value in counts}
    # A number is its own id. In a one-hot feature, and among named classes, -1 means that a row has no class.
    skips_negative = bool(label.classes or label.value_names)
    return {int(value): count for value, count in counts.items() if value >= 0 or not skips_negative}


def unknown_class(label: Feature, value: object) -> tuple[str, str]:
    """Return the problem and the hint of the error for a class that has no id."""
    how = "" if label.shape else f" with {option('stratify')}"
    return (
        f"The label {quoted(label.name)} has the class {listed([value])}, which has no id, since train lacks it.",
        f"Check its spelling, convert the dataset again or all the rows at once{how} so that every class is in train, "
        f"or {LOAD_WITHOUT_LABEL}.",
    )
