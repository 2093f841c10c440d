"""Choosing a dataset's format version, so that an old release refuses only what it would misread."""

from ..._format.manifest import Manifest
from ..._format.schema import Feature


def oldest_format_version(manifest: Manifest) -> int:
    """Return the oldest version whose readers read the dataset rightly."""
    if any(_needs_version_3(manifest, feature) for feature in manifest.features):
        return 3
    # A reader of version 1 would mix the series.
    if manifest.series or any(_needs_version_2(feature) for feature in manifest.features):
        return 2
    return 1


def _is_numeric_category(feature: Feature) -> bool:
    return feature.categorical and not feature.is_text


def _needs_version_3(manifest: Manifest, feature: Feature) -> bool:
    # A reader of version 2 knows no media but pictures, and no boxes but lists of them on such a picture.
    if feature.media_type and not feature.media_type.is_picture:
        return True
    if feature.boxes_of and not (feature.ragged_rank and manifest.feature(feature.boxes_of).media):
        return True
    # It scales along the last axis, and searches a vocabulary of numbers as if it were sorted.
    last_axis = len(feature.shape) - 1
    if feature.scaled_axis not in (None, last_axis):
        return True
    if not _is_numeric_category(feature):
        return False
    vocabulary = manifest._profile.constants(feature).vocabulary or []
    return vocabulary != sorted(vocabulary)


def _needs_version_2(feature: Feature) -> bool:
    # A reader of version 1 would scale categories, misread another tool's records, and give media files as bytes.
    return bool(_is_numeric_category(feature) or feature.stored_as or feature.media)
