"""Which files can be indexed, and which split each belongs to."""

from ..._errors import SourceError, UsageError
from ..._format.validation import is_inside_folder
from ..._options.convert import Options
from ..._sources.combine.adapted import SplitsSource
from ..._sources.discovery.paths import names_below
from ..._sources.discovery.split_names import innermost_split
from ..._sources.discovery.tfrecords import compression_of
from ..._sources.formats.media.checks import CheckedMedia
from ..._sources.formats.tfrecord.source import TFRecordFile, tfrecord_files
from ..._sources.source import SizedSource
from ..._storage import Entry, Location
from .hints import CONVERT


def path_in(folder: Location, entry: Entry) -> str:
    """Return a file's path relative to the folder, as a manifest has it."""
    return "/".join(names_below(entry, folder))


def splits_in_names(folder: Location, entries: list[Entry]) -> set[str | None]:
    """Return the splits that files are named for. None stands for the files that are named for no split."""
    return {innermost_split(path_in(folder, entry)) for entry in entries}


def check_can_be_indexed(folder: Location, tfrecords: list[Entry]) -> None:
    """Refuse a folder without TFRecord files, and any file that cannot be read in place."""
    if not tfrecords:
        raise SourceError(f"{folder} holds no TFRecord files.", f"Other formats are for {CONVERT}.")
    compressions = folder.map_in_parallel(compression_of, [entry.location for entry in tfrecords])
    for entry, compression in zip(tfrecords, compressions, strict=True):
        if compression != "none":
            raise UsageError(
                f"{entry.location} is {compression}-compressed, so no part of it can be read alone.",
                f"Use {CONVERT} instead, which can compress the copy too.",
            )
        if not is_inside_folder(path_in(folder, entry)):
            raise UsageError(f"A manifest cannot name {entry.location}.", f"Rename it, or use {CONVERT}.")


def files_by_split(
    source: SizedSource, folder: Location, entries: list[Entry], options: Options
) -> dict[str, list[TFRecordFile]]:
    """Return the files of each split. `source` is what opening the `entries` gave."""
    if isinstance(source, CheckedMedia):  # It only wraps the source that has the files.
        source = source.members[0]
    if isinstance(source, SplitsSource):
        return {
            split: [file for member in members for file in tfrecord_files(member)]
            for split, members in source.by_split.items()
        }
    named_splits = splits_in_names(folder, entries)
    only_split = None
    if len(named_splits) == 1 and not options.merges_splits:
        [only_split] = named_splits
    return {only_split or "train": tfrecord_files(source)}
