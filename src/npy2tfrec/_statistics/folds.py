"""For each fold, the scaling of all the other folds.

The folds are merged one by one and in their order, as any splits are, since another order would round differently. That
takes a merge for every pair of folds, so each NumPy call does those of all held-out folds and of many channels.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._format.schema import Feature
from .._integers import arange
from .moments import MOMENT_KEYS, Moments, measured_dtype, merge_moments, split_channels

_CHANNELS_AT_ONCE = 128


def scalings_without_each_fold(
    features: Sequence[Feature], folds: Sequence[dict[str, dict[str, Any]]]
) -> dict[str, list[dict[str, Any]]]:
    """Return by name, for each fold, a feature's "mean" and "std" in the other folds. `folds` has their statistics."""
    features_by_dtype: dict[np.dtype, list[Feature]] = {}
    for feature in features:
        features_by_dtype.setdefault(measured_dtype(feature), []).append(feature)
    scalings: dict[str, list[dict[str, Any]]] = {}
    for dtype, alike in features_by_dtype.items():
        scalings |= _scalings_of_one_dtype(alike, folds, dtype)
    return scalings


def _scalings_of_one_dtype(
    features: list[Feature], folds: Sequence[dict[str, dict[str, Any]]], dtype: np.dtype
) -> dict[str, list[dict[str, Any]]]:
    widths = [feature.channels or 1 for feature in features]
    # A fold in which a feature has no values at all has no moments for it.
    has_moments = np.array([["count" in fold[feature.name] for feature in features] for fold in folds])
    has_moments = np.repeat(has_moments, widths, axis=1)
    moments = [_side_by_side([fold[feature.name] for feature in features], widths, dtype) for fold in folds]

    pieces = []
    for start in range(0, sum(widths), _CHANNELS_AT_ONCE):
        channels = slice(start, start + _CHANNELS_AT_ONCE)
        of_channels = [Moments(*(array[channels] for array in _arrays(of_fold))) for of_fold in moments]
        pieces.append(_merge_all_but_each(of_channels, has_moments[:, channels]))

    scalings: dict[str, list[dict[str, Any]]] = {feature.name: [] for feature in features}
    for held_out, of_other_folds in enumerate(zip(*pieces, strict=True)):
        others_have_moments = np.delete(has_moments, held_out, axis=0).sum(axis=0) > 0
        document = _joined(of_other_folds).to_json(sum(widths))
        start = 0
        for feature, width in zip(features, widths, strict=True):
            place = slice(start, start + width) if feature.channels else start
            scaling = {key: document[key][place] if others_have_moments[start] else None for key in ("mean", "std")}
            scalings[feature.name].append(scaling)
            start += width
    return scalings


def _side_by_side(documents: list[dict[str, Any]], widths: list[int], dtype: np.dtype) -> Moments:
    """Return the stored moments of some features as those of one feature, which has all their channels."""
    joined: dict[str, list[Any]] = {key: [] for key in MOMENT_KEYS}
    for document, width in zip(documents, widths, strict=True):
        for key, numbers in joined.items():
            stored = document.get(key)
            numbers += stored if isinstance(stored, list) else [stored] * width
    return Moments.from_json(joined, dtype)


def _merge_all_but_each(folds: list[Moments], has_moments: np.ndarray) -> list[Moments]:
    """Return for each fold the merged moments of the others. `has_moments` says which channels each fold has."""
    fold_count, width = has_moments.shape
    # The totals of all held-out folds lie end to end.
    held_out = np.repeat(arange(fold_count), width)
    totals = _repeated(Moments.empty(folds[0].min.dtype), len(held_out))
    has_total = np.zeros(len(held_out), bool)
    for number, fold in enumerate(folds):
        later = _repeated(fold, fold_count)
        is_added = np.tile(has_moments[number], fold_count) & (held_out != number)
        merged = _where(has_total, merge_moments([totals, later], len(held_out)), later)
        totals = _where(is_added, merged, totals)
        has_total |= is_added
    return list(split_channels(totals, [width] * fold_count))


def _arrays(moments: Moments) -> list[np.ndarray]:
    return [moments.count, moments.min, moments.max, moments.mean, moments.std]


def _repeated(moments: Moments, times: int) -> Moments:
    return Moments(*(np.tile(array, times) for array in _arrays(moments)))


def _joined(many: Iterable[Moments]) -> Moments:
    return Moments(*map(np.concatenate, zip(*map(_arrays, many), strict=True)))


def _where(condition: np.ndarray, if_true: Moments, if_false: Moments) -> Moments:
    pairs = zip(_arrays(if_true), _arrays(if_false), strict=True)
    return Moments(*(np.where(condition, first, second) for first, second in pairs))
