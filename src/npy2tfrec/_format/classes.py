"""Classes and categories: which labels name classes, the numbers that stand for them, and how a vocabulary grows."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import UsageError, listed, option, quoted
from .schema import Feature

#: Pairs of a value and how often it occurs.
Counts = Sequence[Sequence[Any]]
#: With label=False alone, the label would be one of the inputs.
LOAD_WITHOUT_LABEL = "load only the inputs, with features=[...] and label=False"


def are_classes(label: Feature, counts: Counts) -> bool:
    """Whether a label with these counts names classes. Numbers that seldom repeat are amounts."""
    return label.is_text or len(counts) <= max(20, sum(count for _, count in counts) // 10)


def is_dense_range(numbers: Sequence[Any]) -> bool:
    """Whether some distinct numbers are whole, and lie as close together as classes do."""
    return bool(numbers) and all(n % 1 == 0 for n in numbers) and max(numbers) - min(numbers) < 2 * len(numbers)


def class_numbers(label: Feature, trained: Sequence[Any], others: Iterable[Any]) -> list[Any]:
    """Return the classes of a label that loads as its stored numbers, so that each number is its own index.

    `trained` are its values in train, and `others` those of any split.
    """
    if label.value_names:
        return list(range(len(label.value_names)))
    numbers = {*trained, *(value for value in others if value >= 0)}
    if label.shape:  # In a sequence or a mask, a negative number marks a position that the loss ignores.
        numbers = {number for number in numbers if number >= 0}
    ascending = sorted(numbers)
    if ascending == list(range(len(ascending))):
        return ascending
    if ascending[0] == 0 and ascending[-1] < 2 * len(ascending):
        return list(range(int(ascending[-1]) + 1))
    shown = ", ".join(map(str, ascending[:5])) + ", ..." * (len(ascending) > 5)
    raise UsageError(
        f"The label {quoted(label.name)} holds the numbers {shown}, and class ids count from 0.",
        f'Convert it with {option("categorical", label.name)}, and load with encode="labels" to get such ids.',
    )


def respellings(values: Iterable[Any], vocabulary: Sequence[Any]) -> set[Any]:
    """Return the values that a vocabulary lacks, but has with other spaces around them."""
    known = set(vocabulary)
    trimmed = {value.strip() for value in vocabulary if isinstance(value, str)}
    return {value for value in values if value not in known and isinstance(value, str) and value.strip() in trimmed}


def new_categories(counts: Counts, vocabulary: Sequence[Any]) -> list[Any]:
    """Return the counted values that should get ids after a vocabulary's own, in order."""
    values = [value for value, _ in counts]
    taken = respellings(values, vocabulary).union(vocabulary)
    return [value for value in values if value not in taken]


def unknown_class(label: Feature, value: object) -> tuple[str, str]:
    """Return the problem and the hint for a class that has no id."""
    how = "" if label.shape else f" with {option('stratify')}"
    return (
        f"The label {quoted(label.name)} has the class {listed([value])}, which has no id, since train lacks it.",
        f"Check its spelling, convert the dataset again or all the rows at once{how} so that every class is in train, "
        f"or {LOAD_WITHOUT_LABEL}.",
    )
