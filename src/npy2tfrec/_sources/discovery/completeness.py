"""Refusing a set of files that is only a part of the data, since some shards are missing or empty."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._errors import SourceError
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._wording import counted
from .file_formats import format_by_name

# This matches train-00003-of-00012.parquet. Hugging Face adds a hash after the total, which differs from file to file.
_NUMBERED = re.compile(r"(?P<prefix>.*?)(?P<number>\d+)[-_]of[-_](?P<total>\d+)(?:-[0-9a-f]{8,})?(?P<suffix>\D*)", re.S)
# A writer of these formats leaves at least a header, even for no rows.
_NEVER_EMPTY_FORMATS = ("npy", "npz", "parquet", "arrow", "hdf5")
_GLOBS_TO_SHOW = 3


class _NumberedFiles(NamedTuple):
    """What the paths of one set of numbered files have in common, as it is written."""

    prefix: str
    total: str
    suffix: str

    @property
    def glob(self) -> str:
        return f"{self.prefix}*-of-{self.total}*{self.suffix}"


def missing_shards(files: Iterable[Location]) -> dict[str, int]:
    """Return a glob for each set of numbered files that lacks some, and how many it lacks."""
    numbers_by_set: dict[_NumberedFiles, set[int]] = {}
    for file in files:
        match = _NUMBERED.fullmatch(file.path)
        if match and int(match["number"]) <= int(match["total"]):
            file_set = _NumberedFiles(match["prefix"], match["total"], match["suffix"])
            numbers_by_set.setdefault(file_set, set()).add(int(match["number"]))

    missing_counts = {}
    for file_set, numbers in numbers_by_set.items():
        missing_count = int(file_set.total) - len(numbers)
        if missing_count > 0:
            missing_counts[file_set.glob] = missing_count
    return missing_counts


def check_no_shard_is_missing(entries: Sequence[Entry], options: Options) -> None:
    """Refuse numbered files of which some are missing, and an empty file of a format whose files are never empty."""
    if Check.MISSING_SHARDS in options.allow:
        return
    hint = f"Get the whole data again. To take only the rest, use {Check.MISSING_SHARDS.override}."
    missing_counts = missing_shards(entry.location for entry in entries)
    if missing_counts:
        globs = ", ".join(list(missing_counts)[:_GLOBS_TO_SHOW])
        files = counted(sum(missing_counts.values()), "file")
        raise SourceError(f"Going by their names, {globs} lack {files}.", hint)
    for entry in entries:
        file = entry.location
        if not entry.size_bytes and _format_name(file, options) in _NEVER_EMPTY_FORMATS and file.entry():
            raise SourceError(f"{file} is empty, as a download that failed would be.", hint)


def _format_name(file: Location, options: Options) -> str | None:
    """Return the format that the user gave, or else the one that the file's name shows."""
    if options.format:
        return options.format
    file_format = format_by_name(file.name)
    return file_format.name if file_format else None
