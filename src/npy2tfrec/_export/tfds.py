"""A folder that `tfds.builder_from_directory` opens: two metadata files, and the shards under TFDS's names."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import UsageError, option, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._notes import Note
from .._storage import Location
from .._store.shards.files import ShardFiles

_FEATURES = "tensorflow_datasets.core.features"


def _refusal(feature: Feature) -> str | None:
    if feature.is_optional:
        return "it has missing values"
    if feature.ragged_rank:
        return "it is ragged"
    if (stored := feature.stored_as) and (stored.steps or stored.encoding == "tensor" or stored[1::2] == ("raw", True)):
        return "it is a feature list, or arrays inside a list"
    if "/" in feature.name:
        return 'TFDS takes "/" in a name for nesting'
    if feature.dtype.startswith("complex") or 0 in feature.shape:
        return "it is complex" if 0 not in feature.shape else "it is empty"
    if feature.encoding == "raw" and feature.dtype in ("uint32", "uint64"):
        return f"TensorFlow cannot decode raw {feature.dtype}"
    return None


def _described(feature: Feature) -> dict[str, Any]:
    if reason := _refusal(feature):
        raise UsageError(
            f"TFDS cannot read {quoted(feature.name)}: {reason}.", f"Convert with {option('drop', feature.name)}."
        )
    tensor = {
        "dtype": "string" if feature.is_text else feature.dtype,
        "encoding": "bytes" if feature.encoding == "raw" else "none",
        "shape": {"dimensions": list(map(str, feature.shape))},
    }
    return {"pythonClassName": f"{_FEATURES}.tensor_feature.Tensor", "tensor": tensor}


def _keys(names: Sequence[str]) -> dict[str, Any]:
    """As `load` gives them: one feature as it is, and several as a dict."""
    keys = {name: {"featureKey": name} for name in names}
    return keys[names[0]] if len(keys) == 1 else {"dict": {"dict": keys}}


def _link(source: Location, target: Location) -> bool:
    """Whether a hard link could be made."""
    target.remove()
    try:
        if source.is_local:
            os.link(source.path, target.path)
    except OSError:
        return False
    return source.is_local


def export_tfds(manifest: Manifest, target: Location, progress: Callable[[int], None]) -> None:
    features = {feature.name: _described(feature) for feature in manifest.features}
    for split in manifest.splits:
        if split.lower() == "all" or not re.fullmatch(r"\w+", split, re.ASCII):
            raise UsageError(
                f"An export for TFDS cannot have a split named {quoted(split)}.",
                f'Convert with a name in {option("split")} that has only letters, digits and "_", and is not "all".',
            )
    target.make_folder()
    copied = False
    for split in manifest.splits:
        files = ShardFiles(manifest, [split])
        for number, shard in enumerate(files.shards):
            with files.opened(number):
                source, copy = manifest._folder / shard.path, target / f"{split}-{number:05d}.tfrecord"
            if not _link(source, copy):
                copy.write_from([source])
                copied = True
            progress(shard.bytes)
    if copied:
        Note(f"Copied the shards into {target}, since hard links cannot be made there.").log()
    name = re.sub(r"[^a-z0-9]+", "_", manifest._folder.absolute().name.lower()).strip("_")
    info: dict[str, Any] = {
        "name": name if name[:1].isalpha() else f"dataset_{name}".rstrip("_"),
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": split_name,
                "numBytes": str(split.bytes),
                "shardLengths": [str(shard.rows) for shard in split.shards],
                "filepathTemplate": "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}",
            }
            for split_name, split in manifest.splits.items()
        ],
    }
    inputs = [name for name in features if name not in (*manifest.labels, *manifest.ids)]
    if inputs and manifest.labels:
        info["supervisedKeys"] = {"tuple": {"items": [_keys(inputs), _keys(manifest.labels)]}}
    described = {"pythonClassName": f"{_FEATURES}.features_dict.FeaturesDict", "featuresDict": {"features": features}}
    (target / "features.json").write_bytes(json.dumps(described, indent=1).encode())
    (target / "dataset_info.json").write_bytes(json.dumps(info, indent=1).encode())
