"""From a path, folder, glob or {id} pattern to files, in natural order."""

import re
from collections.abc import Iterator, Sequence
from glob import escape, has_magic
from urllib.parse import unquote

from ..._errors import SourceError, UsageError, did_you_mean, listed
from ..._format.names import MANIFEST
from ..._notes import Note
from ..._storage import Entry, Location
from ..formats.tfrecord.files import tfrecords_among
from ..registry import format_by_name, may_be_anything, rank_of, split_name
from .huggingface import without_caches

ID = "{id}"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Orders part2 before part10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))], text


def _is_hidden(name: str) -> bool:
    """Markers and metadata, such as _SUCCESS. A Hive folder may start with an underscore too."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def names_below(entry: Entry, folder: Location) -> list[str]:
    return entry.location.path.removeprefix("" if folder.path == "." else folder.path).strip("/").split("/")


def below_common_folder(locations: Sequence[Location]) -> list[str]:
    """Return each path without the folders that all of them lie in."""
    paths = [location.absolute().path.split("/") for location in locations]
    first, last = min(paths), max(paths)
    shared = 0
    while shared + 1 < min(len(first), len(last)) and first[shared] == last[shared]:
        shared += 1
    return ["/".join(names[shared:]) for names in paths]


def _glob(folder: Location, patterns: list[str]) -> Iterator[Entry]:
    pattern, rest = patterns[0], patterns[1:]
    if pattern == "**":
        yield from _glob(folder, rest or ["*"])
        for entry in folder.entries():
            if entry.is_folder and not _is_hidden(entry.location.name):
                yield from _glob(entry.location, patterns)
        return
    if not has_magic(pattern) and rest:
        yield from _glob(folder / pattern, rest)
        return
    for entry in folder.entries():
        name = entry.location.name
        wanted = not name.startswith(".") or pattern.startswith(".")
        if wanted and entry.location.matches(pattern) and entry.is_folder == bool(rest):
            yield from _glob(entry.location, rest) if rest else [entry]


def _root_of(pattern: Location, is_wild: str) -> tuple[Location, list[str]]:
    """The deepest folder before any wildcard, and the names below it."""
    root, names = pattern, list[str]()
    while re.search(is_wild, root.path) and root.parent != root:
        root, names = root.parent, [root.name, *names]
    return root, names


def list_files(location: Location, output: Location | None) -> tuple[Location, list[Entry]]:
    """The folder that the files were looked for in, and all that a path names."""
    entry = location.entry()
    if entry and not entry.is_folder:
        return location.parent, [entry]
    if entry:
        root, entries = location, location.entries(recursive=True)
    elif has_magic(location.path):
        root, patterns = _root_of(location, r"[*?\[]")
        entries = [e for e in _glob(root, patterns) if e.location.name != "_SUCCESS"]
    else:
        siblings = [sibling.location.name for sibling in location.parent.entries()]
        close = did_you_mean(location.name, siblings) if len(siblings) < 10_000 else ""
        raise SourceError(f"{location} does not exist.", close or "Check the path.")
    if output and output.absolute() != root.absolute():
        own = output.absolute()
        entries = [e for e in entries if e.location.parent.absolute() != own]
    return root, entries


def find_files(
    location: Location, output: Location | None, format: str | None = None
) -> tuple[Location, list[Entry], list[Note]]:
    root, entries = list_files(location, output)
    return root, *data_files(location, root, entries, format)


def visible_files(folder: Location, entries: list[Entry]) -> list[Entry]:
    """Return a folder's files without markers, metadata and caches."""
    return without_caches([entry for entry in entries if not any(map(_is_hidden, names_below(entry, folder)))])


def data_files(
    location: Location, root: Location, entries: list[Entry], format: str | None
) -> tuple[list[Entry], list[Note]]:
    """Those of the listed files that hold data, and notes on any that were passed over."""
    is_folder, notes = location == root, []
    if [e.location for e in entries] == [location]:
        return entries, []
    entries = visible_files(root, entries) if is_folder else without_caches(entries)
    may_be_tfrecords = format == "tfrecord" or (not format and all(may_be_anything(e.location.name) for e in entries))
    if (
        not (known := tfrecords_among(entries) if may_be_tfrecords else [])
        and is_folder
        and (known := [e for e in entries if format_by_name(e.location.name)])
    ):
        known = [e for e in known if split_name(e.location.name)[0].lower() not in ("readme", "license")] or known
        ranks = [rank_of(format_by_name(e.location.name) or "") for e in known]
        lowest = min(ranks)
        known = [e for e, rank in zip(known, ranks, strict=True) if rank == lowest]
    if known:
        if passed := sorted({e.location.name for e in entries} - {e.location.name for e in known} - {MANIFEST}):
            notes.append(Note(f"Passed over in {root}: {listed(passed)}."))
        entries = known
    if not entries:
        raise SourceError(f"{location} {'holds' if is_folder else 'matches'} no files.", "Check the path.")
    return sorted(entries, key=lambda e: natural_key(e.location.path)), notes


def find_by_id(pattern: Location) -> dict[str, Entry]:
    """Each file by its id. Where wildcards let several files have one id, what they matched is part of it."""
    root, names = _root_of(pattern, re.escape(ID))
    is_literal = root.entry() is not None
    root, names = (root, names) if is_literal else _root_of(pattern, rf"{re.escape(ID)}|[*?]")
    expression, globs = "", []
    for name in names:
        pieces = re.split(rf"({re.escape(ID)}|\*+|\?)", name)
        globs.append(
            "".join("*" if piece == ID else piece if n % 2 else escape(piece) for n, piece in enumerate(pieces))
        )
        wild = {ID: ID, "?": "([^/])"}
        own = "".join(wild.get(piece, "([^/]*)") if n % 2 else re.escape(piece) for n, piece in enumerate(pieces))
        expression += "((?:[^/]+/)*)" if name == "**" else f"{own}/"
    matcher = re.compile(expression.replace(ID, "(?P<id>[^/]+)", 1).replace(ID, "(?P=id)"), re.DOTALL)
    matches = [(m, e) for e in _glob(root, globs) if (m := matcher.fullmatch("/".join([*names_below(e, root), ""])))]
    found = {match["id"]: entry for match, entry in matches}
    if len(found) < len(matches):
        found = {"/".join(group.strip("/") for group in match.groups()): entry for match, entry in matches}
    if not found:
        raise SourceError(f"{pattern} matches no files.", "Check the path, and put it in quotes.")
    return found


def partitions_of(entries: list[Entry], root: Location) -> dict[str, list[str]]:
    """Each Hive key (year=2024/) with its value for every file. A null is an empty string."""
    found = [dict(name.split("=", 1) for name in names_below(e, root)[:-1] if "=" in name[1:]) for e in entries]
    for entry, keys in zip(entries, found, strict=True):
        if keys.keys() != found[0].keys():
            raise UsageError(
                f"{entries[0].location} and {entry.location} lie in folders with different partition keys.",
                "Name the files to convert with a glob.",
            )
    return {unquote(key): ["" if keys[key] == _HIVE_NULL else unquote(keys[key]) for keys in found] for key in found[0]}
