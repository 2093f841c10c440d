"""From the paths that a table or an annotation gives to files, which must lie inside the image folder."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...._errors import SourceError
from ...._media.registry import media_type_named
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import option, quoted

#: This many images are looked for to find their folder, since some may be missing.
PATHS_TO_TRY = 20
SKIP_HINT = f"use {option('on_error', 'skip')} to set such rows aside in rejects.jsonl."

# An absolute path starts with a slash, a drive or a scheme.
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\w+://")
_LONGEST_QUOTED_PATH = 200


class ImagePath(NamedTuple):
    """The path of an image as a table or an annotation gives it."""

    path: str
    #: What a message calls the row or the file that gives it.
    where: str


def locate_inside(folder: Location, path: str, where: str) -> Location:
    """Return where a path leads from an absolute folder. If it leaves the folder, the error starts with `where`."""
    path = path.replace("\\", "/")  # The table may have been made on Windows.
    folder_prefix = _normalize(folder.path).rstrip("/") + "/"
    full_path = _normalize(path if _ABSOLUTE.match(path) else folder_prefix + path)
    if not (full_path + "/").startswith(folder_prefix) or "\0" in path:
        raise SourceError(
            f"{where}: the path {quoted(path, _LONGEST_QUOTED_PATH)} leads out of {folder}.",
            f"If that is meant, name the folder that holds the files with {option('image_dir')}.",
        )
    return folder.with_path(full_path)


def names_in(path: str) -> list[str]:
    """Return the names in a path from any system, without its drive and without those that lead nowhere or up."""
    names = re.split(r"[/\\]", path)
    return [name for name in names if name not in ("", ".", "..") and not name.endswith(":") and "\0" not in name]


def _normalize(path: str) -> str:
    """Resolve "." and ".." in a path or a URL. `normpath` alone would drop a slash after the scheme."""
    scheme, slashes, rest = path.rpartition("://")
    return scheme + slashes + posixpath.normpath(rest)


def find_image_files(
    folder: Location, paths: Sequence[ImagePath], options: Options, media: str = "image"
) -> list[Entry]:
    """Return the file for each path. A missing one is an error, unless bad rows are skipped and some files exist."""
    locations = [locate_inside(folder, path, where) for path, where in paths]
    files = folder.map_in_parallel(_file_at, locations)
    missing_count = sum(1 for file in files if file is None)
    all_are_missing = missing_count == len(files)
    if missing_count and (all_are_missing or options.on_error != "skip"):
        first = files.index(None)
        media_type = media_type_named(media)
        if all_are_missing:
            hint = (
                f"Say where the {media_type.plural} are with {option('image_dir')}, or with a pattern as in "
                f"{option(media, 'name=folder/{}' + media_type.extensions[0])}."
            )
        else:
            hint = f"Add the files, or {SKIP_HINT}"
        raise SourceError(
            f"{paths[first].where}: there is no file {locations[first]}. "
            f"Of {len(paths):,} {media_type.plural}, {missing_count:,} cannot be found.",
            hint,
        )
    return [file or missing_file(location) for location, file in zip(locations, files, strict=True)]


def _file_at(location: Location) -> Entry | None:
    entry = location.entry()
    if entry is None or entry.is_folder:
        return None
    return entry


def missing_file(location: Location) -> Entry:
    """Return what stands for an image that does not exist. It reads as an empty file, and so its row is rejected."""
    return Entry(location, size_bytes=0, modified_ns=0)
