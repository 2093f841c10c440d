"""Noticing columns that seem to hold media, so that the user can be told how to have them decoded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._columns.column import Column
from ..._format.schema import Feature
from ..._media.media_type import MediaType
from ..._media.registry import all_media_types

_LONGEST_EXTENSION = 5  # This counts the dot, as in ".jpeg".


class MediaHints(NamedTuple):
    """The words for what a column seems to hold: files of some type, or their paths."""

    files: str
    paths: str


def media_hints(media: MediaType) -> MediaHints:
    """Return the hints for a type of media. They are also the keys under which `likely_media`'s finds are counted."""
    return MediaHints(files=f"{media.name} files", paths=f"the paths of {media.plural}")


def likely_media(features: Sequence[Feature], columns: dict[str, Column]) -> Iterator[tuple[str, str]]:
    """Yield the name and a hint for each feature that is not decoded, though its first value looks like media."""
    if not columns:
        return
    has_media = any(feature.media for feature in features)
    for feature in features:
        if not feature.is_text or feature.shape or feature.media:
            continue
        value = columns[feature.name].values[0].as_py()
        ending = value[-_LONGEST_EXTENSION:].decode("latin-1").lower()
        for media in all_media_types():
            if feature.dtype == "binary" and media.recognises(value):
                yield feature.name, media_hints(media).files
            elif not has_media and ending.endswith(media.extensions):  # Beside media, a file's name is its id.
                yield feature.name, media_hints(media).paths
