"""Reading a manifest. It may come from a stranger, so all that later code relies on is checked here, once."""

import json
import math
import os
import re
from collections.abc import Iterable
from typing import Any

from .._errors import DatasetError, either, option, quoted
from .._media.registry import MEDIA_TYPES
from .._storage import Location, locate
from .manifest import FORMAT_VERSION, Manifest, Shard, Split
from .names import MANIFEST, MAX_SPLITS, SPLIT_NAME, WORK_FOLDER
from .schema import DTYPES, ITEM_BYTES, MAX_COLUMNS, MAX_RANK, MAX_RECORD_BYTES, NO_CHANNELS, TIME_KINDS, Feature
from .split_rule import METHODS, SplitRule, rule_in_runs

_MAX_MANIFEST_BYTES = 1 << 30
_MAX_SPLIT_BYTES = 1 << 56
_SMALLEST_RECORD_BYTES = 18
_BEST_DEFLATE_RATIO = 1032
_FILE_NAME = re.compile(r"\w[\w.-]{0,200}")
_NUMBER = (int, float, type(None))
_RUN_KEYS: dict[str, type] = {
    **dict.fromkeys(("id", "split_by"), str),
    **dict.fromkeys(("sources", "splits", "left_out", "notes"), list),
    **dict.fromkeys(("rows", "rejected_rows"), int),
    "options": dict,
    "shuffled": bool,
}
_OPTIONAL_RUN_KEYS: dict[str, type] = {
    **dict.fromkeys(("inherited_nan", "dropped_times", "stretches"), list),
    "newest_first": str,
    **dict.fromkeys(("breaks", "dropped", "earlier_options"), dict),
    **dict.fromkeys(("sorted", "too_many_dropped", "like"), bool),
}
_GIVE_A_DATASET = (
    f"Give a folder that `{either('npy2tfrec convert', 'npy2tfrec.convert')}` wrote. "
    f"For another tool's TFRecords, run `{either('npy2tfrec index', 'npy2tfrec.index')}` on their folder first."
)


class _Invalid(Exception):
    pass


def read_manifest(path: str | os.PathLike[str] | Manifest | Location) -> Manifest:
    """What is known of a dataset without reading its shards.

    Args:
        path: The dataset's folder or its manifest.json, on a disk or in a bucket.

    Returns:
        Its features, splits and statistics.

    Raises:
        DatasetError: The manifest is missing or damaged, or was written by a newer version.
    """
    if isinstance(path, Manifest):
        return path
    given = locate(path)
    entry = given.entry()
    if entry and entry.is_folder:
        entry = (given / MANIFEST).entry()
    if entry is None:
        unfinished = (given.parent if given.name == MANIFEST else given) / WORK_FOLDER
        raise DatasetError(
            f"There is no dataset at {given}: {MANIFEST} was not found.",
            f"A conversion into it has not finished: repeat it with {option('resume', True)}."
            if unfinished.entry()
            else _GIVE_A_DATASET,
        )
    if entry.size_bytes > _MAX_MANIFEST_BYTES or not entry.location.name.endswith(".json"):
        raise DatasetError(f"{entry.location} is not a manifest.", _GIVE_A_DATASET)
    return parse_manifest(entry.location.read_bytes(), entry.location)


def is_dataset(path: str) -> bool:
    """Whether a path is meant as a dataset, finished or not, and not as a source."""
    location = locate(path)
    if location.name == MANIFEST:
        return True
    entry = location.entry()
    return bool(entry and entry.is_folder and any((location / name).entry() for name in (MANIFEST, WORK_FOLDER)))


def parse_manifest(data: bytes, location: Location) -> Manifest:
    def finite(text: str) -> float:
        _expect(math.isfinite(number := float(text)), f"{text} is not a finite number")
        return number

    try:
        document = json.loads(data, parse_constant=finite, parse_float=finite)
        version = _get(document, "format_version", int, "the manifest")
        if version > FORMAT_VERSION:
            raise DatasetError(
                f"{location} has format version {version}; this npy2tfrec reads up to {FORMAT_VERSION}.",
                "Upgrade npy2tfrec.",
            )
        _expect(version >= 1, "format_version is not positive")
        return _manifest(document, version, location.parent)
    except (_Invalid, ValueError, RecursionError) as error:
        raise DatasetError(
            f"{location} is not a valid npy2tfrec manifest: {error}.", "Restore it from a copy, or convert again."
        ) from None


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise _Invalid(problem)


def _get(document: Any, key: str, kind: type, where: str, optional: bool = False) -> Any:
    _expect(type(document) is dict, f"{where} is not an object")
    if optional and key not in document:
        return None
    value = document.get(key)
    _expect(type(value) is kind, f'"{key}" of {where} is missing or has the wrong type')
    _expect(kind is not int or 0 <= value <= _MAX_SPLIT_BYTES, f'"{key}" of {where} is out of range')
    return value


def _all_of(values: Iterable[Any], *kinds: type) -> bool:
    return set(map(type, values)) <= set(kinds)


def _manifest(document: dict[str, Any], version: int, folder: Location) -> Manifest:
    def top(key: str, kind: type) -> Any:
        return _get(document, key, kind, "the manifest")

    features = tuple(map(_feature, top("features", list)))
    by_name = {feature.name: feature for feature in features}
    keys = [key for feature in features for key in (feature.name, *feature.length_keys)]
    _expect(0 < len(features) <= MAX_COLUMNS, "the number of features is out of range")
    _expect(len(set(keys)) == len(keys), "two features have one name")
    for role in ("labels", "ids"):
        _expect(_all_of(top(role, list), str) and set(document[role]) <= set(by_name), f'"{role}" names no feature')
    images = {None, *(feature.name for feature in features if feature.media)}
    _expect(all(feature.boxes_of in images for feature in features), '"boxes_of" names no image')
    largest = top("largest_record_bytes", int)
    _expect(largest <= MAX_RECORD_BYTES + 16, '"largest_record_bytes" is out of range')
    always_stored = sum(feature.row_bytes or 0 for feature in features if not feature.is_optional)
    is_indexed = features[0].stored_as is not None
    # Another tool may write an empty Example, and an int64 in one byte.
    smallest = 16 + always_stored // 8 if is_indexed else _SMALLEST_RECORD_BYTES + always_stored
    splits = {name: _split(name, split, by_name, smallest, largest) for name, split in top("splits", dict).items()}
    _expect(splits, "it has no split")
    paths = [shard.path for split in splits.values() for shard in split.shards]
    _expect(len(set(paths)) == len(paths), "a shard is listed twice")
    foreign = [shard.foreign for split in splits.values() for shard in split.shards]
    _expect({*foreign, *(bool(f.stored_as) for f in features)} == {is_indexed}, "it mixes our records with others")
    stored_keys = [(f.stored_as.key, f.stored_as.steps) for f in features if f.stored_as]
    _expect(len(set(stored_keys)) == len(stored_keys), "two features have one key")
    series = _get(document, "series", str, "the manifest", optional=True)
    _expect(series is None or (series in by_name and not by_name[series].shape), '"series" names no feature')
    _per_feature(top("training", dict), by_name, "training")
    time = _get(document, "time", str, "the manifest", optional=True)
    _expect(time is None or (time in by_name and by_name[time].can_order_rows), '"time" names no feature')
    for run in top("runs", list):
        _check_run(run)
    labels, ids, runs = (tuple(document[key]) for key in ("labels", "ids", "runs"))
    rule = _split_rule(document["split_rule"] if "split_rule" in document else rule_in_runs(runs, series))
    training = document["training"]
    manifest = Manifest(features, labels, ids, splits, largest, training, runs, folder, version, series, time, rule)
    for name, constants in manifest.training.items():
        by_fold = _get(constants, "folds", list, "training", optional=True)
        _expect(by_fold is None or len(by_fold) == len(manifest._profile.folds), f"{quoted(name)} has wrong folds")
        for own in by_fold or ():
            _per_feature({name: own}, by_name, "training")
    return manifest


def _are_row_numbers(values: Any) -> bool:
    return type(values) is list and _all_of(values, int) and all(0 <= row <= _MAX_SPLIT_BYTES for row in values)


def _are_named_numbers(pairs: Any, *kinds: type) -> bool:
    """Whether it is a list of pairs of a split's name and a number above 0."""
    if type(pairs) is not list or not all(type(pair) is list and len(pair) == 2 for pair in pairs):
        return False
    return all(type(name) is str and type(number) in kinds and number > 0 for name, number in pairs)


def _check_run(run: Any) -> None:
    for key, kind in _RUN_KEYS.items():
        _get(run, key, kind, "a run")
    for key, kind in _OPTIONAL_RUN_KEYS.items():
        _get(run, key, kind, "a run", optional=True)
    texts = run["notes"] + run["splits"] + run["left_out"] + run.get("inherited_nan", [])
    _expect(_all_of(run["sources"], dict) and _all_of(texts, str), "a run is malformed")
    folds = [_get(own, "folds", int, "a run", optional=True) or 0 for own in (run, run["options"])]
    _expect(max(folds) <= MAX_SPLITS, "a run has too many folds")
    for key in ("breaks", "dropped"):
        _expect(all(map(_are_row_numbers, run.get(key, {}).values())), f'"{key}" of a run are malformed')
    dropped_times = run.get("dropped_times", ())
    are_times = _all_of(dropped_times, int, float) and all(type(t) is float or abs(t) < 2**63 for t in dropped_times)
    _expect(are_times, '"dropped_times" of a run are malformed')
    _expect(_are_named_numbers(run.get("stretches", []), int), '"stretches" of a run are malformed')
    if "group_key" in run:
        _feature(run["group_key"])


def _split_rule(document: Any) -> SplitRule | None:
    if document is None:
        return None
    where = "the split rule"
    _expect(_get(document, "method", str, where) in METHODS, f"{where} has an unknown method")
    _expect(_are_named_numbers(_get(document, "shares", list, where), int, float), f"{where} has malformed shares")
    _expect(type(document.get("seed")) is int, f"{where} has no seed")
    _expect(_all_of(_get(document, "left_alone", list, where), str), f"{where} is malformed")
    _get(document, "placed_every_row", bool, where)
    _get(document, "key", str, where, optional=document["method"] in ("ordered", "random"))
    if "key_type" in document:
        _feature(document["key_type"])
    return SplitRule.from_json(document)


def _feature(document: Any) -> Feature:
    name = _get(document, "name", str, "a feature")
    name.encode()
    where = f"feature {quoted(name)}"
    _expect(_get(document, "dtype", str, where) in DTYPES, f"{where} has an unknown dtype")
    shape = _get(document, "shape", list, where)
    _expect(len(shape) <= MAX_RANK and _all_of(shape, int, type(None)), f"{where} has an impossible shape")
    _expect(all(size is None or size >= 0 for size in shape), f"{where} has a negative size")
    optional = {"gaps": bool, "cast": bool, "categorical": bool, "stored_as": dict, "members": list, "classes": int}
    optional |= dict.fromkeys(MEDIA_TYPES, bool) | {"boxes_of": str, "value_names": list}
    for key in (*optional, "one_hot_dtype", "time", "unit", "zone"):
        _get(document, key, optional.get(key, str), where, optional=True)
    feature = Feature.from_json(document)
    elements = math.prod(size or 1 for size in shape)
    _expect(elements * ITEM_BYTES.get(feature.dtype, 2) <= MAX_RECORD_BYTES, f"{where} has an impossible shape")
    _expect(document.get("encoding") == feature.encoding, f"{where} has an unknown encoding")
    if "stored_as" in document:
        _check_stored_as(feature, where)
    _expect(feature.time in (None, *TIME_KINDS), f"{where} has an unknown kind of time")
    _expect(not feature.time or (feature.dtype == "int64" and feature.unit), f"{where} has no unit of time")
    if feature.media_type:
        _expect((feature.dtype, shape) == ("binary", []), f"{where} cannot be {feature.media_type.noun}")
    _expect(not feature.boxes_of or (feature.is_float and shape == [None, 4]), f"{where} cannot be boxes")
    _expect(_all_of(feature.value_names or (), str), f"{where} has wrong names of values")
    axis = feature.channel_axis
    is_axis = type(axis) is int and 0 <= axis < len(shape) and shape[axis]
    _expect(is_axis or axis in (None, NO_CHANNELS), f"{where} has an impossible channel axis")
    if feature.members is not None:
        axes = [*shape, feature.classes] if feature.classes else shape
        _expect(_all_of(feature.members, str) and axes == [len(feature.members)], f"{where} has wrong members")
    if feature.classes is not None or feature.one_hot_dtype is not None:
        _expect(
            feature.one_hot_dtype in ITEM_BYTES
            and feature.dtype.startswith("int")
            and not feature.ragged_rank
            and 0 < elements * (feature.classes or 0) <= MAX_RECORD_BYTES,
            f"{where} has impossible classes",
        )
    return feature


def _check_stored_as(feature: Feature, where: str) -> None:
    stored, problem = feature.stored_as, f"{where} cannot be stored as it says"
    _expect(stored and list(map(type, stored)) == [str, str, bool, bool], problem)
    assert stored
    stored.key.encode()
    dtypes = {"int64": ["int64"], "float": ["float32"], "bytes": ["string", "binary"]}.get(stored.encoding)
    inner = feature.shape[stored.steps + stored.listed :]
    _expect(len(feature.shape) >= stored.steps + stored.listed and not (feature.members or feature.classes), problem)
    if dtypes:
        _expect(feature.dtype in dtypes and not inner and 0 not in feature.shape, problem)
    else:
        _expect(not feature.is_text and stored.encoding in ("raw", "tensor"), problem)
        _expect(stored.encoding == "tensor" or (inner.count(None) <= 1 and 0 not in inner), problem)


def _split(name: str, document: Any, features: dict[str, Feature], smallest: int, largest: int) -> Split:
    where = f"split {quoted(name)}"
    _expect(SPLIT_NAME.fullmatch(name), f"{where} has an impossible name")
    shards = tuple(_shard(shard, smallest, largest) for shard in _get(document, "shards", list, where))
    clusters = _get(document, "clusters", dict, where, optional=True)
    for label, entries in (clusters or {}).items():
        _expect(label in features and type(entries) is list, f"{where} has clusters of no feature")
        _expect(all(_is_cluster(entry, features[label]) for entry in entries), f"{where} has a malformed cluster")
    split = Split(shards, _get(document, "statistics", dict, where), clusters)
    _expect(0 < _get(document, "rows", int, where) == split.rows, f"the rows of {where} are not those of its shards")
    _expect(sum(run[2] for shard in shards for run in shard.blocks) <= _MAX_SPLIT_BYTES, f"{where} is too large")
    _per_feature(split.statistics, features, f"the statistics of {where}")
    for feature in features.values():
        if feature.media_type:
            feature.media_type.read_statistics(split.statistics.get(feature.name, {}).get(feature.media_type.plural))
    return split


def is_inside_folder(path: str) -> bool:
    """Whether a relative path stays below its folder on every system."""
    return not re.search(r"[\\\0]|^\w:", path) and not {"", ".", ".."} & set(path.split("/"))


def _shard(document: Any, smallest: int, largest: int) -> Shard:
    path = _get(document, "path", str, "a shard")
    where = f"shard {quoted(path)}"
    is_foreign = _get(document, "foreign", bool, where, optional=True)
    is_inside = is_inside_folder(path) if is_foreign else _FILE_NAME.fullmatch(path)
    _expect(is_inside, f"the path of {where} is not a plain name inside the dataset's folder")
    for key in ("rows", "bytes", "crc32c"):
        _get(document, key, int, where)
    _expect(document["crc32c"] < 2**32, f"{where} has an impossible checksum")
    _expect(_get(document, "compression", str, where) in ("none", "gzip"), f"{where} has an unknown compression")
    rows = record_bytes = 0
    for run in _get(document, "blocks", list, where):
        if not (
            type(run) is list
            and len(run) == 3
            and type(run[0]) is type(run[1]) is type(run[2]) is int
            and 0 < run[1] <= run[0]
            and run[1] * smallest < 2**32
            and run[0] * smallest <= run[2] <= run[0] * largest
        ):
            raise _Invalid(f"the blocks of {where} do not fit the features")
        rows += run[0]
        record_bytes += run[2]
    shard = Shard.from_json(document)
    _expect(0 < rows == shard.rows, f"the rows of {where} are not those of its blocks")
    plain = shard.compression == "none"
    _expect(
        record_bytes == shard.bytes if plain else record_bytes <= shard.bytes * _BEST_DEFLATE_RATIO,
        f"the bytes of {where} are not those of its blocks",
    )
    return shard


def _per_feature(document: dict[str, Any], features: dict[str, Feature], where: str) -> None:
    """Statistics and training constants: numbers, or one number for each channel."""
    for name, facts in document.items():
        _expect(name in features and type(facts) is dict, f"{where} has no feature {quoted(name)}")
        feature, problem = features[name], f"{quoted(name)} in {where} is malformed"
        values = (str,) if feature.is_text else (int, float, bool)
        lengths = set()
        for key in ("count", "min", "max", "mean", "std"):
            if key in facts:
                numbers = facts[key] if type(facts[key]) is list else [facts[key]]
                _expect(_all_of(numbers, *_NUMBER) and all(abs(n or 0) < 2**1024 for n in numbers), problem)
                lengths.add(len(numbers))
        _expect(len(lengths) <= 1 and lengths <= {1, feature.channels}, problem)
        _expect(("mean" in facts) == ("std" in facts), problem)
        for key in ("missing", "nan", "infinite", "bytes"):
            _get(facts, key, int, where, optional=True)
        _expect(_all_of(_get(facts, "vocabulary", list, where, optional=True) or (), *values), problem)
        if pairs := _get(facts, "counts", list, where, optional=True):
            _expect(_all_of(pairs, list) and set(map(len, pairs)) == {2}, problem)
            distinct, counts = zip(*pairs, strict=True)
            _expect(_all_of(distinct, *values) and _all_of(counts, int), problem)
            _expect(min(counts) > 0 and max(counts) <= _MAX_SPLIT_BYTES, problem)


def _is_cluster(entry: Any, label: Feature) -> bool:
    if type(entry) is not list or len(entry) != 4:
        return False
    value, rows, blocks, spans = entry
    has_spans = type(spans) is list and all(_are_row_numbers(span) and len(span) == 2 for span in spans)
    is_value = type(value) in ((str,) if label.is_text else (int, float, bool))
    return is_value and _are_row_numbers([rows, blocks]) and blocks > 0 and has_spans
