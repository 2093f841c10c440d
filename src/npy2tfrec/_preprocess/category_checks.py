"""Refusing to encode a column whose ids would tell a model little: numbers that became text, and unknown values."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from .._format.profile.categories import new_categories, owns_vocabulary, respellings, values_to_encode
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import MAX_DISTINCT, Statistics
from .._options.allow import Check
from .._options.load import ReadOptions
from .._wording import listed, option, quoted

# This matches a number as people write one, perhaps with a currency, a percent sign or brackets for a minus.
_NUMBER = re.compile(r"\s*[-+(]?[$€£¥₹]?\s?[-+]?(?:\d[\d.,' ]*|\.\d+)(?:[eE][-+]?\d+)?\s?[%$€£)]?\s*")
_WHOLE_NUMBER = re.compile(r"\s*[-+]?\d+\s*")
# A leading zero, as in the postcode 02134, marks a code and not an amount.
_CODE = re.compile(r"0\d+")
# Text is mostly numbers if this share of its distinct values, or of its rows, are numbers.
_MOSTLY = 0.8
# A few whole numbers beside words, as in 1, 2 and "3+", make good categories.
_FEW_NUMBERS = 10
# Fewer rows than this may all be new by chance.
_FEW_ROWS = 3
# At most this share of a split's rows may differ from a known value only by the spaces around it.
_RESPELLED_SHARE = 0.1
_TO_ALLOW_UNKNOWN = f"To give them all the id of an unknown value, pass {Check.UNKNOWN_VALUES.override}."


def check_category(profile: DataProfile, splits: Sequence[str], feature: Feature, options: ReadOptions) -> None:
    """Refuse to encode an input of these splits if its ids would mislead a model."""
    vocabulary = values_to_encode(profile, feature, one_hot=options.encodes_inputs)
    if Check.NUMBERS_AS_TEXT not in options.allow:
        check_is_no_amount(profile, feature, vocabulary)
    if Check.UNKNOWN_VALUES not in options.allow:
        for split in splits:
            _check_appended_values_have_ids(profile, split, feature, vocabulary)
            _check_most_values_are_known(profile, split, feature, vocabulary)


def check_is_no_amount(profile: DataProfile, feature: Feature, vocabulary: list[Any]) -> None:
    """Refuse text that is mostly numbers. Text that the user asked for, and codes such as 02134, are categories."""
    if not feature.is_text or feature.shape or feature.categorical or feature.cast:
        return
    numbers = set(filter(_NUMBER.fullmatch, vocabulary))
    words = [value for value in vocabulary if value not in numbers]
    are_codes = any(map(_CODE.fullmatch, numbers))
    are_whole = all(map(_WHOLE_NUMBER.fullmatch, numbers))
    if are_codes or (are_whole and (len(numbers) <= _FEW_NUMBERS or not words)):
        return
    if len(numbers) < _MOSTLY * len(vocabulary) and not _fill_most_rows(profile, feature, numbers):
        return
    as_floats = option("dtype", {feature.name: "float64"})
    if words:
        cause = f"is text only because of {listed(words, 3)} among its numbers"
        fix = option("null", words[:8])
        if not profile.is_from_csv:
            fix += f" and {as_floats}"
    else:
        cause = f"is text, though it holds numbers such as {quoted(vocabulary[0])}"
        fix = as_floats
    raise UsageError(
        f"{quoted(feature.name)} {cause}, so encode= would make a category of each number.",
        f"Convert its source again with {fix}. If they are categories, convert with "
        f"{option('categorical', feature.name)}, or pass {Check.NUMBERS_AS_TEXT.override}.",
    )


def _fill_most_rows(profile: DataProfile, feature: Feature, values: set[Any]) -> bool:
    """Whether most rows of the whole dataset have one of these values."""
    counts = Counter[Any]()
    for statistics in profile.statistics_in_each_split(feature):
        counts.update(statistics.value_counts)
    return bool(counts) and sum(counts[value] for value in values) >= _MOSTLY * counts.total()


def _check_appended_values_have_ids(profile: DataProfile, split: str, feature: Feature, vocabulary: list[Any]) -> None:
    """Refuse a training split to which an append may have brought values that the vocabulary lacks."""
    is_trained_on = split == "train" or split in profile.folds
    if not (is_trained_on and profile.was_appended_to and owns_vocabulary(profile, feature)):
        return
    counts = profile.splits[split].of(feature).counts
    if counts is None or new_categories(counts, vocabulary):
        raise UsageError(
            f"Values of {quoted(feature.name)} that were appended to {split} may have no id, "
            "so a model could not tell them apart.",
            f"Convert the dataset itself again, with {option('categorical', feature.name)}. {_TO_ALLOW_UNKNOWN}",
        )


def _check_most_values_are_known(profile: DataProfile, split: str, feature: Feature, vocabulary: list[Any]) -> None:
    if feature.name == profile.group_key:  # Held-out groups are new by design.
        return
    unknown = _too_many_unknown(profile.splits[split].of(feature), vocabulary)
    if unknown is None:
        return
    examples = f", such as {listed(unknown, 3)}," if unknown else ""
    raise UsageError(
        f"Many values of {quoted(feature.name)} in {split}{examples} are not among those of train: "
        f"{listed(vocabulary, 3)}.",
        f"Spell them alike in the sources, or leave the column out with features=[...]. {_TO_ALLOW_UNKNOWN}",
    )


def _too_many_unknown(statistics: Statistics, vocabulary: list[Any]) -> list[Any] | None:
    """Return the unknown values, the commonest first, if they are too many to be chance. Otherwise return None.

    The list is empty if the split has too many distinct values to count, while the vocabulary has few.
    """
    if statistics.counts is None:
        has_too_many = statistics.measured and 2 * len(vocabulary) < MAX_DISTINCT
        return [] if has_too_many else None
    counts = statistics.value_counts
    known = set(vocabulary)
    unknown = [value for value in counts if value not in known]
    all_rows = sum(counts.values())
    unknown_rows = sum(counts[value] for value in unknown)
    respelled_rows = sum(counts[value] for value in respellings(unknown, vocabulary))
    are_most = unknown_rows >= _FEW_ROWS and 2 * unknown_rows > all_rows
    if are_most or respelled_rows > _RESPELLED_SHARE * all_rows:
        return sorted(unknown, key=counts.__getitem__, reverse=True)
    return None
