"""Checking one split, with its clusters and its statistics.

A cluster records where the rows of one class lie close together, as [class, row count, block count, spans of rows].
"""

from typing import Any

from ..._wording import quoted
from ..manifest import Split
from ..names import SPLIT_NAME
from ..schema import Feature
from .json_values import (
    MAX_COUNT,
    expect,
    have_types,
    is_count,
    is_list_of_counts,
    is_list_of_length,
    optional,
    required,
)
from .shard_checks import RecordSizes, parse_shard, record_bytes_of

#: JSON's integers have no bound, and one of this size overflows float64.
_FLOAT64_LIMIT = 2**1024


def parse_split(name: str, document: Any, features: dict[str, Feature], record_sizes: RecordSizes) -> Split:
    where = f"split {quoted(name)}"
    expect(SPLIT_NAME.fullmatch(name), f"{where} has an impossible name")
    shards = tuple(parse_shard(shard, record_sizes) for shard in required(document, "shards", list, where))
    clusters = optional(document, "clusters", dict, where)
    if clusters:
        _check_clusters(clusters, features, where)
    split = Split(shards, required(document, "statistics", dict, where), clusters)

    rows = required(document, "rows", int, where)
    expect(0 < rows == split.rows, f"the rows of {where} are not those of its shards")
    expect(sum(map(record_bytes_of, shards)) <= MAX_COUNT, f"{where} is too large")
    check_statistics(split.statistics, features, f"the statistics of {where}")
    _check_media_statistics(split, features, where)
    return split


def check_statistics(documents: dict[str, Any], features: dict[str, Feature], where: str) -> None:
    """Check the statistics of some features, by name. The manifest's "training" is checked in the same way."""
    for name, document in documents.items():
        expect(name in features and type(document) is dict, f"{where} has no feature {quoted(name)}")
        feature = features[name]
        malformed = f"{quoted(name)} in {where} is malformed"
        expect(_has_valid_moments(document, feature), malformed)
        for key in ("missing", "nan", "infinite", "bytes"):
            optional(document, key, int, where)
        vocabulary = optional(document, "vocabulary", list, where)
        if vocabulary:
            expect(have_types(vocabulary, *_value_types(feature)), malformed)
        mask_classes = optional(document, "mask_classes", list, where)
        if mask_classes:
            expect(have_types(mask_classes, int) or have_types(mask_classes, str), malformed)
        value_counts = optional(document, "counts", list, where)
        if value_counts:
            expect(_are_value_counts(value_counts, feature), malformed)


def _value_types(feature: Feature) -> tuple[type, ...]:
    """Return the types that a feature's values may have in JSON."""
    return (str,) if feature.is_text else (int, float, bool)


def _has_valid_moments(document: dict[str, Any], feature: Feature) -> bool:
    """Whether count, min, max, mean and std, where present, all hold one number, or all hold one for each channel."""
    lengths = set()
    for key in ("count", "min", "max", "mean", "std"):
        if key not in document:
            continue
        numbers = document[key] if type(document[key]) is list else [document[key]]
        if not have_types(numbers, int, float, type(None)):
            return False
        if any(abs(number) >= _FLOAT64_LIMIT for number in numbers if number is not None):
            return False
        lengths.add(len(numbers))
    fit_channels = len(lengths) <= 1 and lengths <= {1, feature.channels}
    return fit_channels and ("mean" in document) == ("std" in document)


def _are_value_counts(pairs: list[Any], feature: Feature) -> bool:
    # There may be a million pairs, so each test is one call over all of them.
    if not have_types(pairs, list) or set(map(len, pairs)) != {2}:
        return False
    values, counts = zip(*pairs, strict=True)
    if not have_types(values, *_value_types(feature)) or not have_types(counts, int):
        return False
    return min(counts) > 0 and max(counts) <= MAX_COUNT


def _check_media_statistics(split: Split, features: dict[str, Feature], where: str) -> None:
    """Have each media type read its own statistics, which raises a ValueError if they are malformed."""
    for feature in features.values():
        media_type = feature.media_type
        if media_type:
            document = split.statistics.get(feature.name, {})
            try:
                media_type.read_statistics(document.get(media_type.plural))
            except ValueError as error:
                raise ValueError(f"{quoted(feature.name)} in {where}: {error}") from None


def _check_clusters(clusters: dict[str, Any], features: dict[str, Feature], where: str) -> None:
    for label, entries in clusters.items():
        expect(label in features and type(entries) is list, f"{where} has clusters of no feature")
        expect(all(_is_cluster(entry, features[label]) for entry in entries), f"{where} has a malformed cluster")


def _is_cluster(entry: Any, label: Feature) -> bool:
    if not is_list_of_length(entry, 4):
        return False
    value, rows, blocks, spans = entry
    has_spans = type(spans) is list and all(is_list_of_counts(span) and len(span) == 2 for span in spans)
    return type(value) in _value_types(label) and is_count(rows) and is_count(blocks) and blocks > 0 and has_spans
