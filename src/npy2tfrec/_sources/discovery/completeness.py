"""Refusing a set of files that is only a part of the data, since some shards are missing or empty."""

import re
from collections.abc import Iterable, Sequence

from ..._errors import SourceError, counted
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from .file_formats import format_by_name

# As in train-00003-of-00012.parquet. Hugging Face adds a hash that differs from file to file.
_NUMBERED = re.compile(r"(.*?)(\d+)[-_]of[-_](\d+)(?:-[0-9a-f]{8,})?(\D*)", re.DOTALL)
# A writer of these leaves at least a header, even for no rows.
_NEVER_EMPTY = ("npy", "npz", "parquet", "arrow", "hdf5")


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
        if entry.size_bytes:
            continue
        by_name = format_by_name(file.name)
        if (options.format or (by_name and by_name.name)) in _NEVER_EMPTY and file.entry():
            raise SourceError(f"{file} is empty, as a download that failed would be.", hint)
