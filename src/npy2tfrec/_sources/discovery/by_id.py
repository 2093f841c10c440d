"""Patterns such as imgs/{id}.jpg and masks/{id}.png: each id is one row, made of its file from each pattern."""

import re
from collections.abc import Sequence
from glob import escape
from typing import NamedTuple

from ..._errors import SourceError
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._wording import counted, listed
from .paths import glob, names_below, natural_key, split_at_wildcard
from .splits import splits_of_paired_files

ID = "{id}"
_ID_OR_WILDCARD = re.compile(rf"({re.escape(ID)}|\*+|\?)")


class PairedFiles(NamedTuple):
    """The rows that some patterns give."""

    ids: list[str]
    #: For each pattern, its file in each row.
    files_by_pattern: list[list[Entry]]
    #: The split of each row, or nothing if the files are not named for splits.
    splits: list[str]


def is_id_pattern(path: Location) -> bool:
    """Whether a path has {id} in it, and is not the literal name of something that exists."""
    return ID in path.path and not path.entry()


def pair_files(patterns: Sequence[Location], options: Options) -> PairedFiles:
    """Find the files of some patterns, in the natural order of their ids. Every id must have a file of each pattern."""
    by_pattern = _each_file_once([_files_by_id(pattern) for pattern in patterns])
    ids = sorted(set().union(*by_pattern), key=natural_key)
    for pattern, files in zip(patterns, by_pattern, strict=True):
        lacking = [row_id for row_id in ids if row_id not in files]
        if lacking:
            partner = next(others[lacking[0]] for others in by_pattern if lacking[0] in others)
            raise SourceError(
                f"{partner.location} has no partner: {pattern.path.replace(ID, lacking[0])} does not exist.",
                f"{pattern} lacks {counted(len(lacking), 'id')}: {listed(lacking)}. Add or remove those files.",
            )
    files_by_pattern = [[files[row_id] for row_id in ids] for files in by_pattern]
    return PairedFiles(ids, files_by_pattern, splits_of_paired_files(files_by_pattern, options))


def _each_file_once(by_pattern: list[dict[str, Entry]]) -> list[dict[str, Entry]]:
    """Give a file that several patterns match to the pattern in which its id is shortest.

    So a_mask.npy is the id "a" of {id}_mask.npy, and not the id "a_mask" of {id}.npy.
    """
    shortest: dict[Location, int] = {}
    for files in by_pattern:
        for row_id, entry in files.items():
            shortest[entry.location] = min(len(row_id), shortest.get(entry.location, len(row_id)))
    return [
        {row_id: entry for row_id, entry in files.items() if len(row_id) == shortest[entry.location]}
        for files in by_pattern
    ]


def _files_by_id(pattern: Location) -> dict[str, Entry]:
    """Return a pattern's files by id. If ids repeat, as they may in */{id}.npy, the wildcards' text joins the id."""
    root, names = split_at_wildcard(pattern, re.escape(ID))
    if root.entry() is None:  # If the root exists as written, any * or ? in it is a part of a folder's name.
        root, names = split_at_wildcard(pattern, rf"{re.escape(ID)}|[*?]")
    matcher = _path_matcher(names)
    matches = []
    for entry in glob(root, list(map(_as_glob, names))):
        match = matcher.fullmatch("/".join(names_below(entry, root)) + "/")
        if match:
            matches.append((match, entry))
    if not matches:
        raise SourceError(f"{pattern} matches no files.", "Check the path, and put it in quotes.")
    by_id = {match["id"]: entry for match, entry in matches}
    if len(by_id) == len(matches):
        return by_id
    return {"/".join(group.strip("/") for group in match.groups()): entry for match, entry in matches}


def _as_glob(name: str) -> str:
    """Return one name of a pattern as a glob, in which brackets are only text."""
    pieces = _ID_OR_WILDCARD.split(name)  # Text and wildcards take turns.
    pieces[::2] = map(escape, pieces[::2])
    return "".join(pieces).replace(ID, "*")


def _path_matcher(names: list[str]) -> re.Pattern[str]:
    """Return an expression for the paths of a pattern, with a slash after each name and a group for each wildcard."""
    groups = {ID: ID, "?": "([^/])"}  # {id} gets its group at the end, and * gets the default below.
    expression = ""
    for name in names:
        if name == "**":
            expression += "((?:[^/]+/)*)"
            continue
        pieces = _ID_OR_WILDCARD.split(name)
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = [groups.get(wildcard, "([^/]*)") for wildcard in pieces[1::2]]
        expression += "".join(pieces) + "/"
    # A later {id} must match what the first one did.
    return re.compile(expression.replace(ID, "(?P<id>[^/]+)", 1).replace(ID, "(?P=id)"), re.DOTALL)
