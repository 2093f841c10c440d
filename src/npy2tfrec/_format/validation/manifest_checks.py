"""Parsing a manifest's file, and checking that its parts agree with each other."""

import json
import math
from collections.abc import Sequence
from typing import Any

from ..._errors import DatasetError
from ..._storage import Location
from ..._wording import quoted
from ..manifest import FORMAT_VERSION, Manifest, Split
from ..schema import MAX_COLUMNS, Feature
from ..split_rule import rule_in_runs
from .feature_checks import parse_feature
from .json_values import InvalidManifest, expect, have_types, optional, required
from .run_checks import check_run, parse_split_rule
from .shard_checks import RecordSizes
from .split_checks import check_statistics, parse_split

_WHERE = "the manifest"


def parse_manifest(data: bytes, location: Location) -> Manifest:
    """Return the manifest that was read from `location`, or raise a DatasetError that says what is wrong with it."""
    try:
        document = json.loads(data, parse_constant=_finite_float, parse_float=_finite_float)
        version = _format_version(document, location)
        return _parse_document(document, version, location.parent)
    except (InvalidManifest, ValueError, RecursionError) as error:
        raise DatasetError(
            f"{location} is not a valid npy2tfrec manifest: {error}.", "Restore it from a copy, or convert again."
        ) from None


def _finite_float(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise InvalidManifest(f"{text} is not a finite number")
    return number


def _format_version(document: Any, location: Location) -> int:
    version = required(document, "format_version", int, _WHERE)
    if version > FORMAT_VERSION:
        raise DatasetError(
            f"{location} has format version {version}; this npy2tfrec reads up to {FORMAT_VERSION}.",
            "Upgrade npy2tfrec.",
        )
    expect(version >= 1, "format_version is not positive")
    return version


def _parse_document(document: dict[str, Any], version: int, folder: Location) -> Manifest:
    features = _parse_features(document)
    by_name = {feature.name: feature for feature in features}
    labels = _feature_names(document, "labels", by_name)
    ids = _feature_names(document, "ids", by_name)
    _check_boxes_have_images(features)

    record_sizes = RecordSizes.of(features, required(document, "largest_record_bytes", int, _WHERE))
    splits = _parse_splits(document, by_name, record_sizes)
    _check_storage(features, splits)

    series = optional(document, "series", str, _WHERE)
    if series is not None:
        expect(series in by_name and not by_name[series].shape, '"series" names no feature')
    training = required(document, "training", dict, _WHERE)
    check_statistics(training, by_name, "training")
    time = optional(document, "time", str, _WHERE)
    if time is not None:
        expect(time in by_name and by_name[time].can_order_rows, '"time" names no feature')

    runs = tuple(required(document, "runs", list, _WHERE))
    for run in runs:
        check_run(run)
    # Old manifests lack this key. A null is different: it says that no rule divided the rows.
    rule_document = document["split_rule"] if "split_rule" in document else rule_in_runs(runs, series)

    manifest = Manifest(
        features=features,
        labels=labels,
        ids=ids,
        splits=splits,
        largest_record_bytes=record_sizes.largest,
        training=training,
        runs=runs,
        _folder=folder,
        format_version=version,
        series=series,
        time=time,
        _split_rule=parse_split_rule(rule_document),
    )
    _check_constants_of_folds(manifest, by_name)
    return manifest


def _parse_features(document: dict[str, Any]) -> tuple[Feature, ...]:
    features = tuple(map(parse_feature, required(document, "features", list, _WHERE)))
    expect(0 < len(features) <= MAX_COLUMNS, "the number of features is out of range")
    keys = [key for feature in features for key in (feature.name, *feature.length_keys)]
    expect(_are_distinct(keys), "two features have one name")
    return features


def _feature_names(document: dict[str, Any], role: str, by_name: dict[str, Feature]) -> tuple[str, ...]:
    names = required(document, role, list, _WHERE)
    expect(have_types(names, str) and all(name in by_name for name in names), f'"{role}" names no feature')
    return tuple(names)


def _check_boxes_have_images(features: Sequence[Feature]) -> None:
    images = {feature.name for feature in features if feature.media or len(feature.shape) >= 2}
    images_with_boxes = {feature.boxes_of for feature in features if feature.boxes_of is not None}
    expect(images_with_boxes <= images, '"boxes_of" names no image')


def _parse_splits(document: dict[str, Any], by_name: dict[str, Feature], record_sizes: RecordSizes) -> dict[str, Split]:
    split_documents = required(document, "splits", dict, _WHERE)
    expect(split_documents, "it has no split")
    return {name: parse_split(name, split, by_name, record_sizes) for name, split in split_documents.items()}


def _check_storage(features: Sequence[Feature], splits: dict[str, Split]) -> None:
    """Check that no file or key is used twice, and that the records are either all ours or all another tool's."""
    shards = [shard for split in splits.values() for shard in split.shards]
    expect(_are_distinct([shard.path for shard in shards]), "a shard is listed twice")
    are_foreign = [shard.foreign for shard in shards] + [feature.stored_as is not None for feature in features]
    expect(all(are_foreign) or not any(are_foreign), "it mixes our records with others")
    stored_keys = [(feature.stored_as.key, feature.stored_as.steps) for feature in features if feature.stored_as]
    expect(_are_distinct(stored_keys), "two features have one key")


def _check_constants_of_folds(manifest: Manifest, by_name: dict[str, Feature]) -> None:
    """Check that a feature which is scaled by fold has a mean and a deviation for each fold."""
    for name, constants in manifest.training.items():
        constants_by_fold = optional(constants, "folds", list, "training")
        if constants_by_fold is None:
            continue
        expect(len(constants_by_fold) == len(manifest._profile.folds), f"{quoted(name)} has wrong folds")
        for fold_constants in constants_by_fold:
            check_statistics({name: fold_constants}, by_name, "training")


def _are_distinct(values: list[Any]) -> bool:
    return len(set(values)) == len(values)
