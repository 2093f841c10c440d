"""Refusing a set of files that is only a part of the data: numbered shards with some missing, and files passed over."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..._errors import Npy2TfrecError, SourceError, counted, listed
from ..._format.names import SPLIT_COLUMN
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..base import Source
from ..registry import format_by_name, open_file, split_name

# As in train-00003-of-00012.parquet. Hugging Face adds a hash that differs from file to file.
_NUMBERED = re.compile(r"(.*?)(\d+)[-_]of[-_](\d+)(?:-[0-9a-f]{8,})?(\D*)", re.DOTALL)
# A writer of these leaves at least a header, even for no rows.
_NEVER_EMPTY = ("npy", "npz", "parquet", "arrow", "hdf5")
_MOST_FILES_TRIED = 20


def missing_shards(files: Iterable[Location]) -> dict[str, int]:
    """Return a glob for each set of numbered files that lacks some, and how many it lacks."""
    numbers: dict[tuple[str, str, str], set[int]] = {}
    for file in files:
        match = _NUMBERED.fullmatch(file.path)
        if match and int(match[2]) <= int(match[3]):
            numbers.setdefault((match[1], match[3], match[4]), set()).add(int(match[2]))
    lacking = {f"{start}*-of-{total}*{end}": int(total) - len(own) for (start, total, end), own in numbers.items()}
    return {glob: count for glob, count in lacking.items() if count > 0}


def check_no_shard_is_missing(entries: Sequence[Entry], options: Options) -> None:
    if Check.MISSING_SHARDS in options.allow:
        return
    hint = f"Get the whole data again. To take only the rest, use {Check.MISSING_SHARDS.override}."
    lacking = missing_shards(entry.location for entry in entries)
    if lacking:
        files = counted(sum(lacking.values()), "file")
        raise SourceError(f"Going by their names, {', '.join(list(lacking)[:3])} lack {files}.", hint)
    for entry in entries:
        file = entry.location
        is_never_empty = (options.format or format_by_name(file.name)) in _NEVER_EMPTY
        if is_never_empty and not entry.size_bytes and file.entry():
            raise SourceError(f"{file} is empty, as a download that failed would be.", hint)


def check_no_rows_are_passed_over(
    source: Source, read: Sequence[Entry], others: Sequence[Entry], options: Options
) -> None:
    """Refuse a folder in which a file of another format has the same columns as those that are read.

    A file with the folder and stem of one that is read is taken for the same rows in another format.
    """
    if Check.PASSED_OVER in options.allow or options.format:
        return
    stems = set(map(_without_extension, read))
    tables = [entry for entry in others if format_by_name(entry.location.name)]
    tables = [entry for entry in tables if _without_extension(entry) not in stems]
    by_pattern = {re.sub(r"\d+", "0", entry.location.path): entry for entry in reversed(tables)}
    for entry in list(by_pattern.values())[:_MOST_FILES_TRIED]:
        if _has_like_columns(entry, source, options):
            file, first = entry.location, read[0].location
            globs = [own.parent / f"*{split_name(own.name)[1]}" for own in (first, file)]
            raise SourceError(
                f"{file} has the columns of {first} in another format, and only one format of a folder is read.",
                f"To read both, name them, as in {listed(globs)}. To leave it out, use {Check.PASSED_OVER.override}.",
            )


def _without_extension(entry: Entry) -> Location:
    return entry.location.parent / split_name(entry.location.name)[0]


def _has_like_columns(entry: Entry, source: Source, options: Options) -> bool:
    with suppress(Npy2TfrecError):  # Notes and other files that are no tables.
        other = open_file(entry, "x", options)
        if other.is_array or source.is_array:
            return other.is_array and source.is_array and _row_shapes(other) == _row_shapes(source)
        return 2 * len(_fields(other) & _fields(source)) > len(_fields(other) | _fields(source))
    return False


def _fields(source: Source) -> set[str]:
    return set(source.types) - {SPLIT_COLUMN}


def _row_shapes(source: Source) -> list[object]:
    features = (source.types[name].feature for name in _fields(source))
    return [feature.shape for feature in features if feature]
