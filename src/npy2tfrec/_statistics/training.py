"""Deriving a feature's training constants from the statistics of the train split."""

from typing import Any

from .._format.schema import Feature
from .._format.statistics import Statistics, ValueCounts

#: Text is near unique if it has at least this share of distinct values, as names and ids do.
_NEAR_UNIQUE_SHARE = 0.9
#: Fewer values than this are too few to tell.
_NEAR_UNIQUE_FEWEST_VALUES = 20


def training_constants(feature: Feature, statistics: dict[str, Any], is_label: bool) -> dict[str, Any]:
    """Return what must never shift under a trained model: the scaling and the vocabulary.

    The statistics and the result are JSON, as a manifest has them. `TrainingConstants` reads the result.
    """
    stored = Statistics.from_json(feature, statistics)
    constants: dict[str, Any] = {}
    if stored.count is not None:
        constants["mean"] = stored.mean
        constants["std"] = stored.std
    if stored.counts is not None and (feature.is_category or is_label):
        constants["vocabulary"] = _vocabulary(feature, stored.counts)
        if feature.is_text and _is_near_unique(stored.counts):
            constants["near_unique"] = True
    elif feature.is_text and stored.measured:
        # The text was measured but not counted, so it has too many or too long values for a vocabulary.
        constants["many_values"] = True
    if stored.media and stored.measured:
        mask_classes = stored.media.mask_classes()
        if mask_classes:
            constants["mask_classes"] = mask_classes
    return constants


def _vocabulary(feature: Feature, counts: ValueCounts) -> list[Any]:
    """Return the counted values in order, with any classes of text that the source declares but no row has."""
    values = [value for value, _ in counts]
    if feature.is_text and feature.value_names:
        return sorted({*values, *feature.value_names})
    return values


def _is_near_unique(counts: ValueCounts) -> bool:
    total = sum(count for _, count in counts)
    return total >= _NEAR_UNIQUE_FEWEST_VALUES and len(counts) >= _NEAR_UNIQUE_SHARE * total
