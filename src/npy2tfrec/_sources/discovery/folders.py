"""The files of a folder or a glob as one source: end to end, with Hive keys as columns and named splits."""

import calendar
import re
from collections.abc import Iterable, Mapping
from glob import escape
from itertools import takewhile
from string import ascii_lowercase

from ..._columns.batch import Remarks
from ..._errors import UsageError, counted, listed, named_sources
from ..._notes import Note
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..adapted import AdaptedSource, SplitsSource
from ..base import Scan, Source
from ..concat import ConcatSource, shares_columns
from ..formats.tfrecord.files import tfds_splits
from ..registry import open_file, split_name
from .completeness import check_no_shard_is_missing
from .huggingface import is_saved, saved_splits
from .paths import names_below, partitions_of
from .split_names import declared_splits, split_in, splits_note
from .table_formats import check_is_no_table_format

_MAX_FEATURES = 8
_CALENDAR = (
    *calendar.month_name,
    *calendar.month_abbr,
    *calendar.day_name,
    *calendar.day_abbr,
    "first",
    "second",
    "third",
)
_SERIES_WORDS = {word.lower() for word in _CALENDAR if word}


def open_folder(
    given: Location,
    root: Location,
    entries: list[Entry],
    name: str,
    is_named: bool,
    options: Options,
    opened: Mapping[Entry, Source],
) -> ConcatSource:
    """`root` is where the files were looked for. `is_named` says that the user chose `name`.

    TFRecord files come `opened`, since they get their types together.
    """
    check_is_no_table_format((entry.location for entry in entries), options)
    saved, notes = saved_splits(root, entries)
    entries = [entry for _, entry in saved] or entries
    check_no_shard_is_missing([entry for entry in entries if not is_saved(entry)], options)
    filled = [entry for entry in entries if entry.size_bytes or is_saved(entry) or not entry.location.entry()]
    if filled and len(filled) < len(entries):
        notes.append(Note(f"Passed over {counted(len(entries) - len(filled), 'empty file')} in {given}."))
    entries = filled or entries
    members = given.each(lambda entry: opened.get(entry) or open_file(entry, name, options), entries)
    facts: dict[str, object] = {"path": str(given), "files": len(members)}
    if entries[0] in opened:
        saved = tfds_splits(entries)
        detected = [member.report({}, Remarks()).detected[0] for member in members]
        facts["records"] = sum(own["records"] for own in detected)
        facts["compression"] = " and ".join(sorted({own["compression"] for own in detected}))
    paths = ["/".join(_stems(entry, root)) for entry in entries]
    if not is_named and all(member.is_array for member in members):
        _refuse_features_as_parts(given, name, entries, paths, members)
    partitions = {key: texts for key, texts in partitions_of(entries, root).items() if key not in members[0].types}
    splits = []
    if not options.merges_splits:
        splits = [split for split, _ in saved] or _take_partition_of_splits(partitions)
    if partitions:
        members = _with_partition_columns(members, partitions)
    if apart := [m.label for m in members if m.columns_vary and not shares_columns(m, members[0])]:
        notes.append(
            Note(f"{apart[0]} has mostly other keys than {members[0].label}. Their rows were not joined, only stacked.")
        )
    source = ConcatSource(members)
    splits = splits or declared_splits(paths, [entry.location for entry in entries], options)
    if splits:
        source = SplitsSource(list(zip(splits, members, strict=True)))
        if len(source.splits) > 1:
            notes.append(splits_note(splits, given))
    source.label, source.notes, source.facts = str(given), notes, facts
    return source


def _take_partition_of_splits(partitions: dict[str, list[str]]) -> list[str]:
    """Return each file's split if a Hive key such as split=test/ names it, and remove that key."""
    for key, texts in partitions.items():
        names = [split_in(text) for text in texts]
        splits = [name[0] for name in names if name and not name[1]]
        if len(splits) == len(texts) and len(set(splits)) > 1:
            del partitions[key]
            return splits
    return []


def _with_partition_columns(members: list[Source], partitions: dict[str, list[str]]) -> list[Source]:
    from ..formats.csv.cells import parse_texts

    columns = {key: parse_texts(key, texts) for key, texts in partitions.items()}
    return [
        AdaptedSource(member, constants={key: values[number : number + 1] for key, values in columns.items()})
        for number, member in enumerate(members)
    ]


def _stems(entry: Entry, root: Location) -> list[str]:
    """The names on the way down to a file, without Hive folders or its extension."""
    *folders, file = names_below(entry, root)
    return [*(folder for folder in folders if "=" not in folder), split_name(file)[0]]


def _letters(path: str) -> str:
    """What is left of a name without its split, its numbers and any hexadecimal id."""
    words = " ".join(found[1] if (found := split_in(name)) else name.lower() for name in path.split("/"))
    return "_".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<![a-z])(?=[a-f]*\d)[\da-f]{4,}(?![a-z])", "", words)))


def _is_series(names: list[str]) -> bool:
    """Such as jan and feb, or part_a and part_b."""
    shared = set.intersection(*(set(name.split("_")) for name in names))
    own = sorted("_".join(word for word in name.split("_") if word not in shared) for name in names)
    return set(own) <= _SERIES_WORDS or own == [own[0][:-1] + letter for letter in ascii_lowercase[: len(own)]]


def _glob_of(files: list[str]) -> str:
    def shared_start(names: Iterable[str]) -> str:
        return "".join(letters[0] for letters in takewhile(lambda own: len(set(own)) == 1, zip(*names, strict=False)))

    def one_level(names: tuple[str, ...]) -> str:
        start = shared_start(names)
        end = shared_start(name[len(start) :][::-1] for name in names)[::-1]
        return escape(start) if len(set(names)) == 1 else f"{escape(start)}*{escape(end)}"

    return (
        files[0]
        if len(files) == 1
        else "/".join(map(one_level, zip(*(file.split("/") for file in files), strict=False)))
    )


def _refuse_features_as_parts(
    given: Location, name: str, entries: list[Entry], paths: list[str], members: list[Source]
) -> None:
    """A few names that are no series, each with as many rows, may be images and their masks."""
    for names in zip(
        *(path.rpartition("/")[::-2] for path in paths), strict=True
    ):  # Of the files, then of their folders.
        files: dict[str, list[int]] = {}
        for number, letters in enumerate(map(_letters, names)):
            files.setdefault(letters, []).append(number)
        if not 1 < len(files) <= _MAX_FEATURES or _is_series(list(files)):
            continue
        parts = ([members[n].parts(Scan(frozenset(members[n].types))) for n in own] for own in files.values())
        if len({sum(part.rows or 0 for one in own for part in one) for own in parts}) == 1:
            globs = {kind or "x": _glob_of([str(entries[n].location) for n in own]) for kind, own in files.items()}
            raise UsageError(
                f"The arrays in {given} could be separate features, or parts of one: {listed(globs.values())}.",
                f"Side by side: {named_sources(globs)}. End to end: {named_sources({name: given})}.",
            )
