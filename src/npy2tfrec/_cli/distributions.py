"""The shape of each feature's values: from exact counts where the manifest has them, else from a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.buffers import string_parts
from .._columns.column import Column
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._integers import arange

_SAMPLED_VALUES = 200_000


@dataclass(frozen=True)
class Distribution:
    heights: np.ndarray
    #: The bins' edges, or for text its commonest values.
    edges: np.ndarray | None = None
    names: list[str] | None = None
    of_lengths: bool = False
    whole: bool = False


def needs_sample(manifest: Manifest, split: str, feature: Feature) -> bool:
    return "counts" not in manifest.splits[split].statistics.get(feature.name, {})


def distribution(feature: Feature, facts: dict[str, Any], sample: Column | None, bins: int) -> Distribution | None:
    weights = None
    if facts.get("counts"):
        if feature.is_text:
            common = sorted(facts["counts"], key=lambda pair: -pair[1])[:bins]
            return Distribution(np.array([count for _, count in common]), names=[value for value, _ in common])
        values, weights = np.array(facts["counts"], np.float64).T
    elif sample is None:
        return None
    else:
        present = sample if sample.valid is None else sample.take(np.flatnonzero(sample.valid))
        values = np.diff(string_parts(present.values)[1]) if present.is_text else present.values.reshape(-1)
        values = values[:: (len(values) // _SAMPLED_VALUES) | 1]
        with np.errstate(all="ignore"):
            values = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        values = values[np.abs(values) < 1e300]
    if not len(values):
        return None
    low, high = values.min(), values.max()
    if high - low <= 1e-9 * max(abs(low), 1e-290):
        height = len(values) if weights is None else weights.sum()
        return Distribution(np.array([height]), np.array([low - 0.5, low + 0.5]), of_lengths=feature.is_text)
    whole = bool((values == np.floor(values)).all() and high - low < 1e6)
    if whole:  # Equal runs of whole numbers, or bars would alternate.
        step = np.ceil((high - low + 1) / bins)
        edges = low - 0.5 + step * arange(int(np.ceil((high - low + 1) / step)) + 1).astype(float)
    else:
        edges = np.linspace(low, high, bins + 1)
    return Distribution(np.histogram(values, edges, weights=weights)[0], edges, of_lengths=feature.is_text, whole=whole)


def sparkline(found: Distribution | None, levels: str) -> str:
    """Any bin that is not empty shows."""
    if found is None:
        return ""
    steps = np.ceil(found.heights / found.heights.max() * (len(levels) - 1))
    return "".join(levels[int(step)] for step in steps)
