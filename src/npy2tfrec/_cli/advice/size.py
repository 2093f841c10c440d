"""The flags that would make a dataset's shards much smaller, with no value changed.

`--pack` stores many scalar columns as one vector, a pack, so that a record has one key for them all. `--dtype` stores
integers in a narrower type.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._codec.fields import Field
from ..._columns.casting import narrowest_integer
from ..._format.manifest import Manifest
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._wording import as_flags, option
from ..totals import missing_cells, pool_channels

# Converting again is worth suggesting only if it saves this share of a record.
_LEAST_SAVING = 0.5


class _Saving(NamedTuple):
    """Some flags of `convert`, and the bytes that they would save in each record."""

    flags: str
    record_bytes: float


def size_advice(manifest: Manifest) -> str:
    """Return a sentence with the flags that would shrink the shards, or an empty text if they would save little."""
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    rows = sum(shard.rows for shard in shards)
    # This is the mean size of a record. The blocks give the sizes before any compression.
    record_bytes = sum(size_bytes for shard in shards for _, _, size_bytes in shard.blocks) / rows
    savings = list(_savings(manifest._profile, rows))
    saved_bytes = sum(saving.record_bytes for saving in savings)
    if saved_bytes < _LEAST_SAVING * record_bytes:
        return ""
    flags = " ".join(saving.flags for saving in savings)
    ratio = record_bytes / max(1, record_bytes - saved_bytes)
    return f"{flags} would make the shards {ratio:.1f} times smaller, with no value changed."


def _savings(profile: DataProfile, rows: int) -> Iterator[_Saving]:
    """Yield what packing the scalar inputs would save, and what narrowing each array of integers would."""
    numeric = [feature for feature in profile.features if _holds_plain_numbers(feature)]
    inputs = set(profile.inputs)
    scalars = [feature for feature in numeric if not feature.shape and feature.name in inputs]
    if len(scalars) > 1:
        yield _saving_by_packing(profile, scalars, rows)
    for feature in numeric:
        if feature.shape and feature.is_integer and not feature.gaps:
            dtype = _narrowest_dtype(profile, [feature])
            if dtype != feature.dtype:
                saved_bytes = Field(feature).entry_bytes - Field(replace(feature, dtype=dtype)).entry_bytes
                yield _Saving(as_flags(option("dtype", {feature.name: dtype})), saved_bytes)


def _holds_plain_numbers(feature: Feature) -> bool:
    """Return whether each row is a fixed number of real numbers, which stand for neither times nor categories."""
    if not feature.row_bytes:
        return False
    return not (feature.time or feature.classes or feature.categorical or feature.is_complex)


def _saving_by_packing(profile: DataProfile, scalars: list[Feature], rows: int) -> _Saving:
    """Return the saving from one pack in place of the scalars. `entry_bytes` is what a feature takes in a record."""
    pack = Feature(_unused_name(profile), _narrowest_dtype(profile, scalars), (len(scalars),))
    # A missing scalar takes no room in its record.
    unpacked_bytes = sum(Field(scalar).entry_bytes * (1 - missing_cells(profile, scalar) / rows) for scalar in scalars)
    flags = f"--pack {pack.name}"
    if all(scalar.is_integer for scalar in scalars):
        flags += f" --dtype {pack.name}={pack.dtype}"
    return _Saving(flags, unpacked_bytes - Field(pack).entry_bytes)


def _unused_name(profile: DataProfile) -> str:
    """Return a name for a pack that no feature has."""
    name = "x"
    number = 0
    while name in profile.by_name:
        number += 1
        name = f"pack{number}"
    return name


def _narrowest_dtype(profile: DataProfile, features: list[Feature]) -> str:
    """Return the smallest dtype that holds every value of these features."""
    dtype = np.result_type(*{feature.dtype for feature in features}).name
    if dtype != "bool" and all(feature.is_integer for feature in features):
        dtype = _narrowest_integer_dtype(profile, features) or dtype
    if any(feature.gaps for feature in features):  # A pack holds NaN where a value is missing.
        return np.promote_types(dtype, "float32").name
    return dtype


def _narrowest_integer_dtype(profile: DataProfile, features: list[Feature]) -> str | None:
    """Return the smallest integer dtype for these features, or None if none fits or their range is unknown."""
    moments = [pool_channels(split.of(feature)) for split in profile.splits.values() for feature in features]
    minima = [pooled.min for pooled in moments]
    maxima = [pooled.max for pooled in moments]
    if None in minima or None in maxima:
        return None
    return narrowest_integer(min(minima), max(maxima))
