"""What a user should know of a dataset: how it could be smaller, and what will hurt training."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import flag, listed, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._records.fields import Field
from .._writing.casting import narrowest_integer


def overall(facts: dict[str, Any]) -> dict[str, Any]:
    """A feature's min, max, mean and std over all positions of its last axis."""
    if not isinstance(facts.get("mean"), list) or not all(
        isinstance(facts.get(k), list) for k in ("count", "min", "max")
    ):
        return {key: facts[key] for key in ("min", "max", "mean", "std") if isinstance(facts.get(key), int | float)}
    count, mean, std = (np.array(facts[key], np.float64) for key in ("count", "mean", "std"))
    seen = count > 0
    if not seen.any():
        return {}
    with np.errstate(all="ignore"):
        centre = float(np.average(mean[seen], weights=count[seen]))
        spread = float(np.sqrt(np.average(std[seen] ** 2 + (mean[seen] - centre) ** 2, weights=count[seen])))
    low, high = ([value for value in facts[key] if value is not None] or [0] for key in ("min", "max"))
    return {"min": min(low), "max": max(high), "mean": centre, "std": spread}


def _narrowest(manifest: Manifest, features: list[Feature]) -> str:
    """The smallest dtype that holds every value of these features."""
    facts = [overall(split.statistics.get(f.name, {})) for split in manifest.splits.values() for f in features]
    dtype = np.result_type(*{feature.dtype for feature in features}).name
    if all(feature.is_integer for feature in features) and all(facts) and dtype != "bool":
        dtype = narrowest_integer(min(f["min"] for f in facts), max(f["max"] for f in facts)) or dtype
    return np.promote_types(dtype, "float32").name if any(feature.gaps for feature in features) else dtype


def size_advice(manifest: Manifest) -> str:
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    rows = sum(shard.rows for shard in shards)
    record_bytes = sum(run[2] for shard in shards for run in shard.blocks) / rows
    numeric = [
        f for f in manifest.features if f.row_bytes and not f.time and not f.classes and "complex" not in f.dtype
    ]
    inputs = set(manifest.inputs)
    flags, saved = [], 0.0
    if len(scalars := [f for f in numeric if not f.shape and f.name in inputs]) > 1:
        name = next(
            n
            for n in ("x", "packed", "packed_columns")
            if all(n != f.name for f in manifest.features) or n.endswith("s")
        )
        pack = Feature(name, _narrowest(manifest, scalars), (len(scalars),))
        missing = (
            sum(s.statistics.get(f.name, {}).get("missing", 0) for s in manifest.splits.values()) for f in scalars
        )
        saved += (
            sum(Field(f).entry_bytes * (1 - gaps / rows) for f, gaps in zip(scalars, missing, strict=True))
            - Field(pack).entry_bytes
        )
        flags += [f"--pack {name}", *[f"--dtype {name}={pack.dtype}"] * pack.is_integer]
    for feature in numeric:
        if (
            feature.shape
            and feature.is_integer
            and not feature.gaps
            and (dtype := _narrowest(manifest, [feature])) != feature.dtype
        ):
            saved += Field(feature).entry_bytes - Field(replace(feature, dtype=dtype)).entry_bytes
            flags.append(flag("--dtype", f"{feature.name}={dtype}"))
    if 2 * saved < record_bytes:
        return ""
    ratio = record_bytes / max(1, record_bytes - saved)
    return f"{' '.join(flags)} would make the shards {ratio:.1f} times smaller, with no value changed."


def training_warnings(manifest: Manifest, split: str) -> list[str]:
    statistics, inputs = manifest.splits[split].statistics, set(manifest.inputs)
    found: dict[str, list[str]] = {"nan": [], "infinite": [], "constant": [], "empty": []}
    warnings = []
    for feature in manifest.features:
        facts, name = statistics.get(feature.name, {}), feature.name
        if name in manifest.ids:
            continue
        if name in manifest.labels:
            counts = [value for value, _ in facts.get("counts", ())]
            if facts.get("missing"):
                warnings.append(
                    f"The label {quoted(name)} has {facts['missing']:,} missing values, which load() refuses."
                )
            if (
                feature.is_integer
                and not feature.classes
                and 1 < len(counts) <= 1000
                and counts[0] != 0
                and counts[-1] - counts[0] < 2 * len(counts)
            ):
                warnings.append(
                    f"The label {quoted(name)} starts at {counts[0]}; sparse categorical losses need classes from 0."
                )
        all_missing = feature.is_optional and facts.get("missing") == manifest.splits[split].rows
        found["empty"] += [name] * all_missing
        found["nan"] += [name] * bool(
            not all_missing and (facts.get("nan") or (name in inputs and facts.get("missing") and not feature.is_text))
        )
        found["infinite"] += [name] * bool(facts.get("infinite"))
        if feature.members and isinstance(facts.get("std"), list):
            found["constant"] += [
                member for member, std in zip(feature.members, facts["std"], strict=False) if std == 0
            ]
        elif overall(facts).get("std") == 0 or (feature.is_text and len(facts.get("counts", ())) == 1):
            found["constant"].append(name)
    texts = {
        "nan": 'NaN or missing values, which stop a model learning unless filled (missing="mean" or encode=True)',
        "infinite": "Infinite values, which make the loss NaN",
        "constant": "One value throughout, so nothing to learn from",
        "empty": "No value at all",
    }
    return [f"{texts[kind]}: {listed(names)}." for kind, names in found.items() if names] + warnings
