"""The vocabulary of a category: the list of its values that have an id, and how an append adds more.

A feature `is_category` if it is text, or if the user declared it `categorical`. Its vocabulary is among the constants
that the profile took from the train split.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ..._errors import UsageError
from ..._wording import option, quoted
from ..schema import Feature
from ..statistics import MAX_DISTINCT, ValueCounts
from .classes import class_names
from .data_profile import DataProfile

_TOO_MANY_VALUES = "it has too many or too long values"


def vocabulary_of(profile: DataProfile, feature: Feature) -> list[Any]:
    """Return the values of any feature that has ids, in the order of those ids."""
    if feature.value_names and not feature.is_category:
        # These are integers that the source named, as Hugging Face's ClassLabel does. They are their own ids.
        return list(feature.value_names)
    if feature.name in profile.labels or feature.classes:  # Only a one-hot feature has `classes`.
        return class_names(profile, feature)
    if not feature.is_category:
        contents = feature.media_type.plural if feature.media_type else "numbers"
        raise UsageError(
            f"{quoted(feature.name)} holds {contents}, not categories.",
            f"Convert with {option('categorical', feature.name)}.",
        )
    return list(_stored_vocabulary(profile, feature))


def values_to_encode(profile: DataProfile, feature: Feature, *, one_hot: bool) -> list[Any]:
    """Return the vocabulary by which a loader encodes an input: as one-hot vectors, or else as ids."""
    # Text that seldom repeats is refused, unless the user declared it categorical and wants ids for an embedding.
    allows_unique_values = feature.categorical and not one_hot
    if profile.constants(feature).near_unique and not allows_unique_values:
        raise _cannot_encode(feature, "nearly every value differs")
    vocabulary = _stored_vocabulary(profile, feature)
    if one_hot and len(vocabulary) > MAX_DISTINCT:
        raise _cannot_encode(feature, _TOO_MANY_VALUES)
    return vocabulary


def _stored_vocabulary(profile: DataProfile, feature: Feature) -> list[Any]:
    constants = profile.constants(feature)
    if constants.vocabulary is None:
        # A feature that was measured lacks a vocabulary only if counting its values was given up.
        raise _cannot_encode(feature, _TOO_MANY_VALUES if constants.are_known else "it has no vocabulary")
    return constants.vocabulary


def _cannot_encode(feature: Feature, cause: str) -> UsageError:
    kind = "text feature" if feature.is_text else "feature"
    first_step = "" if feature.categorical else f"convert with {option('categorical', feature.name)} and "
    as_numbers = ""
    if feature.is_text:
        as_numbers = f" If it holds amounts such as $5, convert with {option('dtype', {feature.name: 'float64'})}."
    return UsageError(
        f"Cannot encode the {kind} {quoted(feature.name)}: {cause}.",
        f"Leave it out with features=[...], or mark it with {option('id')} when converting. "
        f'For an embedding, {first_step}load with encode="ids".{as_numbers}',
    )


def owns_vocabulary(profile: DataProfile, feature: Feature) -> bool:
    """Whether a feature's ids come from the dataset's own train split, and were not copied with `like=`."""
    if profile.is_like_another:
        return False
    # Releases before 2.0 did not record `like=`. A vocabulary with a value that no train row has must be a copy.
    counts = profile.training_counts(feature)
    known_values = {*counts, *(feature.value_names or ())}
    return not counts or known_values.issuperset(profile.constants(feature).vocabulary or ())


def respellings(values: Iterable[Any], vocabulary: Sequence[Any]) -> set[Any]:
    """Return the values that a vocabulary lacks, but has with other spaces around them."""
    known = set(vocabulary)
    trimmed = {value.strip() for value in vocabulary if isinstance(value, str)}
    return {value for value in values if value not in known and isinstance(value, str) and value.strip() in trimmed}


def new_categories(counts: ValueCounts, vocabulary: Sequence[Any]) -> list[Any]:
    """Return the counted values that an append adds to the end of a vocabulary, in the order of `counts`.

    A known value with other spaces around it is most likely a mistake, and stays unknown.
    """
    values = [value for value, _ in counts]
    taken = respellings(values, vocabulary).union(vocabulary)
    return [value for value in values if value not in taken]
