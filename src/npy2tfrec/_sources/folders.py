"""The files of a folder or a glob as one source: end to end, with Hive keys as columns and named splits."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from string import ascii_lowercase

from .._errors import SourceError, StorageError, UsageError, counted, flag, listed
from .._options.convert import Options
from .._storage import Entry, Location
from .adapted import AdaptedSource, concat_splits
from .base import Scan, Source
from .concat import ConcatSource
from .paths import names_below, partitions_of
from .registry import open_file, split_name
from .split_names import split_in

_MAX_FEATURE_FILES = 8
_MAX_FOLDERS_UP = 6
_SEQUENCE_WORD = re.compile(
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|first|second|third)[a-z]*"
)
# The files beside the data that say which of it is live, and Python that reads only that.
_TABLE_FORMATS = {
    "Delta Lake": ("_delta_log/", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "Apache Iceberg": ("metadata/.metadata.json", "table.scan().to_arrow(), from PyIceberg"),
    "Apache Hudi": (".hoodie/", "the table as Hudi reads it"),
}


def open_folder(
    given: Location, root: Location, entries: list[Entry], name: str, is_named: bool, options: Options
) -> ConcatSource:
    """`root` is where the files were looked for. `is_named` says that the user chose `name`."""
    if parquet := next((e for e in entries if split_name(e.location.name)[1] == ".parquet"), None):
        _refuse_table_formats(given, parquet.location)
    notes = []
    filled = [entry for entry in entries if entry.size_bytes or not entry.location.entry()]
    if filled and len(filled) < len(entries):
        notes.append(f"Passed over {counted(len(entries) - len(filled), 'empty file')} in {given}.")
    entries = filled or entries
    members = given.each(lambda entry: open_file(entry, name, options), entries)
    paths = ["/".join(_stems(entry, root)) for entry in entries]
    if not is_named and all(member.is_array for member in members):
        _refuse_features_as_parts(given, name, entries, paths, members)
    if partitions := {k: v for k, v in partitions_of(entries, root).items() if k not in members[0].types}:
        from .csv.cells import parse_texts

        values = {key: parse_texts(key, texts) for key, texts in partitions.items()}
        members = [
            AdaptedSource(m, constants={k: v[i : i + 1] for k, v in values.items()}) for i, m in enumerate(members)
        ]
    splits = [] if options.split or options.split_column else splits_of(paths)
    if splits and None in splits:
        ConcatSource(members)  # Differing columns are the likelier cause, and have their own message.
        strays = listed(entry.location for entry, split in zip(entries, splits, strict=True) if split is None)
        raise UsageError(
            f"Some files in {given} are named for splits, but not {strays}.",
            "Leave those out with a glob, or merge all the files with --split train.",
        )
    source = concat_splits(list(zip(map(str, splits), members, strict=True))) if splits else ConcatSource(members)
    if splits:
        source.is_array = members[0].is_array
        notes.append(f"Took the splits {listed(dict.fromkeys(splits))} from the names in {given}; --split merges them.")
    source.label, source.notes, source.facts = str(given), notes, {"path": str(given), "files": len(members)}
    return source


def _stems(entry: Entry, root: Location) -> list[str]:
    """The names on the way down to a file, without Hive folders or its extension."""
    *folders, file = names_below(entry, root)
    return [*(folder for folder in folders if "=" not in folder), split_name(file)[0]]


def splits_of(paths: Iterable[str]) -> list[str | None]:
    """The split that each path is named for; empty unless there are at least two. The outermost name counts."""
    found = [[split[0] for name in path.split("/") if (split := split_in(name))] for path in paths]
    # A word that all paths share, as in test_run/train.csv, tells nothing.
    while all(found) and len({words[0] for words in found}) == 1:
        found = [words[1:] for words in found]
    splits = [words[0] if words else None for words in found]
    return splits if len(set(splits) - {None}) > 1 else []


def _refuse_features_as_parts(
    given: Location, name: str, entries: list[Entry], paths: list[str], members: list[Source]
) -> None:
    """Arrays with as many rows each, whose names are no series, may be images and their masks."""
    rows, first_files = Counter[str](), dict[str, Location]()
    for entry, path, member in zip(entries, paths, members, strict=True):
        words = (found[1] if (found := split_in(part)) else part for part in path.split("/"))
        kind = "_".join(re.findall(r"[^\W\d_]+", re.sub(r"[0-9a-f-]{16,}", "", " ".join(words).lower())))
        first_files.setdefault(kind, entry.location)
        if len(first_files) > _MAX_FEATURE_FILES:
            return
        rows[kind] += sum(part.rows or 0 for part in member.parts(Scan(frozenset(member.types))))
    shared = set.intersection(*(set(kind.split("_")) for kind in rows))
    own = sorted("_".join(word for word in kind.split("_") if word not in shared) for kind in rows)
    is_series = (
        all(map(_SEQUENCE_WORD.fullmatch, own)) or "".join(word[-1:] for word in own) == ascii_lowercase[: len(own)]
    )
    is_series &= len({word[:-1] for word in own}) == 1 or all(map(_SEQUENCE_WORD.fullmatch, own))
    if len(rows) > 1 and len(set(rows.values())) == 1 and not is_series:
        features = " ".join(flag("", f"{kind or 'x'}={file}").strip() for kind, file in first_files.items())
        more = " (with a glob for each name's other files)" * (len(entries) > len(rows))
        raise UsageError(
            f"The arrays in {given} could be separate features, or parts of one: {listed(first_files.values())}.",
            f"Side by side: {features}{more}. End to end: {flag('', f'{name}={given}').strip()}.",
        )


def _refuse_table_formats(given: Location, file: Location) -> None:
    folder = file.absolute().parent
    for _ in range(_MAX_FOLDERS_UP):
        for table_format, (marker, reader) in _TABLE_FORMATS.items():
            below, _, ending = marker.partition("/")
            with suppress(StorageError, UsageError):  # Folders above the data may not be ours to list.
                if any(entry.location.name.endswith(ending) for entry in (folder / below).entries()):
                    raise SourceError(
                        f"{given} is in the {table_format} table {folder}, whose files also hold deleted and old rows.",
                        f"Name the live files one by one, or in Python pass npy2tfrec.convert this: {reader}.",
                    )
        # The files lie in the table's folder, or below it in `data` and in partitions.
        if (folder.name != "data" and "=" not in folder.name and len(folder.name) > 2) or folder.parent == folder:
            return
        folder = folder.parent
