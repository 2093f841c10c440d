"""From the paths that a table or an annotation gives to files, which must lie inside the image folder."""

import posixpath
import re
from collections.abc import Sequence

from ...._errors import SourceError, option, quoted
from ...._options.convert import Options
from ...._storage import Entry, Location

#: So many files are looked for to find their folder, since some may be missing.
EXAMPLES = 20
SKIP_HINT = f"use {option('on_error', 'skip')} to set such rows aside in rejects.jsonl."


def _normal(path: str) -> str:
    scheme, slashes, rest = path.rpartition("://")
    return scheme + slashes + posixpath.normpath(rest)


def inside(folder: Location, path: str, where: str) -> Location:
    """`folder` is absolute. `where` says who gave the path, for the message."""
    path = path.replace("\\", "/")  # As in a table that was made on Windows.
    top, is_absolute = _normal(folder.path).rstrip("/") + "/", re.match(r"/|[A-Za-z]:/|\w+://", path)
    whole = _normal(path if is_absolute else top + path)
    if not (whole + "/").startswith(top) or "\0" in path:
        raise SourceError(
            f"{where}: the path {quoted(path, 200)} leads out of {folder}.",
            f"If that is meant, name the folder that holds the images with {option('image_dir')}.",
        )
    return type(folder)(whole)


def entries_at(folder: Location, places: Sequence[tuple[Location, str]], options: Options) -> list[Entry]:
    """Each location comes with who gave it. If bad rows are skipped, a missing file has the size 0."""
    entries = folder.each(lambda place: place[0].entry(), places)
    missing = [place for place, entry in zip(places, entries, strict=True) if not entry or entry.is_folder]
    if missing and (options.on_error != "skip" or len(missing) == len(places)):
        location, where = missing[0]
        raise SourceError(
            f"{where}: there is no file {location}. Of {len(places):,} images, {len(missing):,} cannot be found.",
            f"Say where the images are with {option('image_dir')}, or with a pattern as in "
            f"{option('image', 'name=imgs/{}.jpg')}."
            if len(missing) == len(places)
            else f"Add the files, or {SKIP_HINT}",
        )
    return [e if e and not e.is_folder else Entry(place[0], 0, 0) for place, e in zip(places, entries, strict=True)]
