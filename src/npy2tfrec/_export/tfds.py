"""A folder that `tfds.builder_from_directory` opens: two metadata files, and the shards under TFDS's names."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from .._format.manifest import Manifest, Split
from .._format.schema import Feature
from .._notes import Note
from .._storage import Location
from .._store.shards.files import ShardFiles
from .._wording import option, quoted
from .splits import ReportBytes

_TFDS_FEATURES_MODULE = "tensorflow_datasets.core.features"


def export_tfds(manifest: Manifest, target: Location, report_bytes: ReportBytes) -> None:
    """Write the folder. The metadata comes last, so that TFDS does not open one whose shards are not all there."""
    for feature in manifest.features:
        _check_feature(feature)
    for name in manifest.splits:
        _check_split_name(name)
    target.make_folder()
    _place_shards(manifest, target, report_bytes)
    _write_json(target / "features.json", _features_json(manifest.features))
    _write_json(target / "dataset_info.json", _dataset_info_json(manifest))


def _check_feature(feature: Feature) -> None:
    reason = _why_unreadable(feature)
    if reason:
        raise UsageError(
            f"TFDS cannot read {quoted(feature.name)}: {reason}.", f"Convert with {option('drop', feature.name)}."
        )


def _why_unreadable(feature: Feature) -> str | None:
    """Return why TFDS cannot read a feature, or None if it can."""
    if feature.is_optional:
        return "it has missing values"
    if feature.ragged_rank:
        return "it is ragged"
    # Only another tool's records have this. It tells of a SequenceExample's steps, and of serialized tensors.
    stored_as = feature.stored_as
    if stored_as:
        is_list_of_raw_arrays = stored_as.encoding == "raw" and stored_as.listed
        if stored_as.steps or stored_as.encoding == "tensor" or is_list_of_raw_arrays:
            return "it is a feature list, or arrays inside a list"
    if "/" in feature.name:
        return 'TFDS takes "/" in a name for nesting'
    if 0 in feature.shape:
        return "it is empty"
    if feature.is_complex:
        return "it is complex"
    if feature.encoding == "raw" and feature.dtype in ("uint32", "uint64"):
        return f"TensorFlow cannot decode raw {feature.dtype}"
    return None


def _check_split_name(split: str) -> None:
    if split.lower() == "all" or not re.fullmatch(r"\w+", split, re.ASCII):
        raise UsageError(
            f"An export for TFDS cannot have a split named {quoted(split)}.",
            f'Convert with a name in {option("split")} that has only letters, digits and "_", and is not "all".',
        )


def _place_shards(manifest: Manifest, target: Location, report_bytes: ReportBytes) -> None:
    """Give each shard a second name in `target`, with a hard link or else by copying it."""
    has_copied = False
    for split in manifest.splits:
        files = ShardFiles(manifest, [split])
        for number, shard in enumerate(files.shards):
            with files.opened(number):
                pass  # Opening a shard checks that it is there and has the right size.
            source = manifest._folder / shard.path
            destination = target / f"{split}-{number:05d}.tfrecord"
            destination.remove()
            if not _try_hard_link(source, destination):
                destination.write_from([source])
                has_copied = True
            report_bytes(shard.bytes)
    if has_copied:
        Note(f"Copied the shards into {target}, since hard links cannot be made there.").log()


def _try_hard_link(source: Location, destination: Location) -> bool:
    """Make a hard link, and return whether that was possible."""
    if not source.is_local:
        return False
    try:
        os.link(source.path, destination.path)
    except OSError:
        return False
    return True


def _write_json(file: Location, document: dict[str, Any]) -> None:
    file.write_bytes(json.dumps(document, indent=1).encode())


def _features_json(features: Sequence[Feature]) -> dict[str, Any]:
    return {
        "pythonClassName": f"{_TFDS_FEATURES_MODULE}.features_dict.FeaturesDict",
        "featuresDict": {"features": {feature.name: _feature_json(feature) for feature in features}},
    }


def _feature_json(feature: Feature) -> dict[str, Any]:
    return {
        "pythonClassName": f"{_TFDS_FEATURES_MODULE}.tensor_feature.Tensor",
        "tensor": {
            "dtype": "string" if feature.is_text else feature.dtype,
            "encoding": "bytes" if feature.encoding == "raw" else "none",
            "shape": {"dimensions": [str(size) for size in feature.shape]},
        },
    }


def _dataset_info_json(manifest: Manifest) -> dict[str, Any]:
    info: dict[str, Any] = {
        "name": _dataset_name(manifest._folder),
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [_split_json(name, split) for name, split in manifest.splits.items()],
    }
    if manifest.inputs and manifest.labels:
        x_and_y = [_keys_json(manifest.inputs), _keys_json(manifest.labels)]
        info["supervisedKeys"] = {"tuple": {"items": x_and_y}}
    return info


def _dataset_name(folder: Location) -> str:
    """Return the folder's name as TFDS wants it: in snake case, and starting with a letter."""
    name = re.sub(r"[^a-z0-9]+", "_", folder.absolute().name.lower()).strip("_")
    if not name:
        return "dataset"
    return name if name[0].isalpha() else f"dataset_{name}"


def _split_json(name: str, split: Split) -> dict[str, Any]:
    return {
        "name": name,
        "numBytes": str(split.bytes),
        "shardLengths": [str(shard.rows) for shard in split.shards],
        "filepathTemplate": "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}",
    }


def _keys_json(names: Sequence[str]) -> dict[str, Any]:
    """Return features nested as `load` gives them: one as it is, and several as a dict."""
    keys = {name: {"featureKey": name} for name in names}
    if len(keys) == 1:
        return keys[names[0]]
    return {"dict": {"dict": keys}}  # The field "dict" of TFDS's Nest message has a field "dict" of its own.
