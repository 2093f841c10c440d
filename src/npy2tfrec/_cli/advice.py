"""What a user should know of a dataset: how it could be smaller, and what will hurt training."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np

from .._codec.fields import Field
from .._columns.casting import narrowest_integer
from .._errors import as_flags, counted, listed, option, quoted
from .._format.manifest import Manifest
from .._format.profile.classes import is_dense_range
from .._format.schema import Feature
from .._statistics.moments import Moments, merge_moments


def overall(facts: dict[str, Any]) -> dict[str, Any]:
    """A feature's min, max, mean and std over all its channels."""
    if not all(isinstance(facts.get(key), list) for key in ("count", "min", "max", "mean", "std")):
        return {key: facts[key] for key in ("min", "max", "mean", "std") if isinstance(facts.get(key), int | float)}
    pooled = merge_moments([Moments.from_json(facts, np.dtype(np.float64))], 1)
    if not pooled.count[0]:
        return {}
    low, high = ([value for value in facts[key] if value is not None] or [0] for key in ("min", "max"))
    return {"min": min(low), "max": max(high), "mean": float(pooled.mean[0]), "std": float(pooled.std[0])}


def _narrowest(manifest: Manifest, features: list[Feature]) -> str:
    """The smallest dtype that holds every value of these features."""
    facts = [overall(split.statistics.get(f.name, {})) for split in manifest.splits.values() for f in features]
    dtype = np.result_type(*{feature.dtype for feature in features}).name
    if all(feature.is_integer for feature in features) and all(facts) and dtype != "bool":
        dtype = narrowest_integer(min(f["min"] for f in facts), max(f["max"] for f in facts)) or dtype
    return np.promote_types(dtype, "float32").name if any(feature.gaps for feature in features) else dtype


def missing_cells(manifest: Manifest, name: str) -> int:
    return sum(split.statistics.get(name, {}).get("missing", 0) for split in manifest.splits.values())


def _pack_advice(manifest: Manifest, scalars: list[Feature], rows: int) -> tuple[list[str], float]:
    """The flags that pack these columns, and the bytes that this saves in a record."""
    taken = {feature.name for feature in manifest.features}
    name = next(name for name in chain(["x"], (f"pack{number}" for number in count(1))) if name not in taken)
    pack = Feature(name, _narrowest(manifest, scalars), (len(scalars),))
    apart_bytes = sum(Field(f).entry_bytes * (1 - missing_cells(manifest, f.name) / rows) for f in scalars)
    flags = [f"--pack {name}"]
    if all(feature.is_integer for feature in scalars):
        flags.append(f"--dtype {name}={pack.dtype}")
    return flags, apart_bytes - Field(pack).entry_bytes


def size_advice(manifest: Manifest) -> str:
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    rows = sum(shard.rows for shard in shards)
    record_bytes = sum(run[2] for shard in shards for run in shard.blocks) / rows
    numeric = [
        f
        for f in manifest.features
        if f.row_bytes and not (f.time or f.classes or f.categorical or "complex" in f.dtype)
    ]
    inputs = set(manifest.inputs)
    scalars = [feature for feature in numeric if not feature.shape and feature.name in inputs]
    flags, saved = _pack_advice(manifest, scalars, rows) if len(scalars) > 1 else ([], 0.0)
    for feature in (f for f in numeric if f.shape and f.is_integer and not f.gaps):
        if (dtype := _narrowest(manifest, [feature])) != feature.dtype:
            saved += Field(feature).entry_bytes - Field(replace(feature, dtype=dtype)).entry_bytes
            flags.append(as_flags(option("dtype", {feature.name: dtype})))
    if 2 * saved < record_bytes:
        return ""
    ratio = record_bytes / max(1, record_bytes - saved)
    return f"{' '.join(flags)} would make the shards {ratio:.1f} times smaller, with no value changed."


def _label_warnings(feature: Feature, facts: dict[str, Any]) -> Iterator[str]:
    name, values = quoted(feature.name), [value for value, _ in facts.get("counts", ())]
    if facts.get("missing"):
        yield f"The label {name} has {counted(facts['missing'], 'missing value')}, which load() refuses."
    elif facts.get("nan"):
        nan = counted(facts["nan"], "NaN value")
        yield f'The label {name} has {nan}, which load() refuses unless it has missing="nan".'
    loads_as_stored = feature.is_integer and not (feature.classes or feature.categorical or feature.value_names)
    if loads_as_stored and 1 < len(values) <= 1000 and is_dense_range(values) and values[0] != 0:
        fix = as_flags(option("categorical", feature.name))
        yield f"The label {name} starts at {values[0]}, and class ids count from 0. For those, convert with {fix}."


def _constant_columns(feature: Feature, facts: dict[str, Any]) -> list[str]:
    if feature.members and isinstance(facts.get("std"), list):
        return [member for member, std in zip(feature.members, facts["std"], strict=False) if std == 0]
    is_constant = len(facts.get("counts", ())) == 1 if feature.is_text else overall(facts).get("std") == 0
    return [feature.name] if is_constant else []


def training_warnings(manifest: Manifest, split: str) -> list[str]:
    nan, infinite, constant, empty, of_labels = (list[str]() for _ in range(5))
    for feature in (feature for feature in manifest.features if feature.name not in manifest.ids):
        facts, is_label = manifest.splits[split].statistics.get(feature.name, {}), feature.name in manifest.labels
        if is_label:
            of_labels += _label_warnings(feature, facts)
        if feature.is_optional and facts.get("missing") == manifest.splits[split].rows:
            empty.append(feature.name)
        elif (facts.get("nan") or facts.get("missing")) and not is_label and not feature.is_text:
            nan.append(feature.name)
        if facts.get("infinite"):
            infinite.append(feature.name)
        else:
            constant += _constant_columns(feature, facts)
    found = {
        'NaN or missing values, which load() refuses unless they are filled (missing="mean" or encode=True)': nan,
        "Infinite values, which load() refuses, since they make the loss NaN": infinite,
        "One value throughout, so nothing to learn from": constant,
        "No value at all": empty,
    }
    return [f"{text}: {listed(names)}." for text, names in found.items() if names] + of_labels
