"""Patterns with {id} in them: each file is one row, and the files of one id are paired."""

from collections.abc import Sequence

import pyarrow as pa

from ..._columns.batch import Remarks
from ..._errors import SourceError, UsageError, counted, listed, quoted
from ..._format.names import SPLIT_COLUMN
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..base import Columns, Report, Source
from ..formats.arrays.row_files import RowFiles
from ..formats.images.paths import is_image
from ..formats.images.table import ImageTable, text_column
from ..memory.objects import TableSource
from ..zip import ZipSource
from .paths import ID, below_common_folder, find_by_id, natural_key
from .split_names import declared_splits, splits_note, splits_of


class _Ids(TableSource):
    """Each row's id, and perhaps its split. They come from the files' names, and so are no input of their own."""

    def __init__(self, ids: list[str], splits: list[str]) -> None:
        columns = {"id": text_column(ids)}
        if splits:
            columns[SPLIT_COLUMN] = text_column(splits)
        super().__init__(pa.Table.from_arrays(list(columns.values()), list(columns)), "id", ids=("id",))
        self.size_bytes = 0
        self.splits = list(dict.fromkeys(splits))

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        return Report([])


def open_patterns(patterns: Sequence[tuple[str, Location]], options: Options, seen: list[Entry]) -> Source:
    """Open patterns, each given with its feature's name, side by side. Their files are added to `seen`."""
    ids, files_of_patterns = _paired_files([pattern for _, pattern in patterns])
    members: list[Source] = []
    for (name, pattern), files in zip(patterns, files_of_patterns, strict=True):
        seen += files
        if is_image(files[0]):
            members.append(ImageTable(str(pattern), name, files))
        else:
            members.append(RowFiles(str(pattern), files, name))
    splits = _splits_of_rows(files_of_patterns, options)
    source = ZipSource([*members, _Ids(ids, splits)])
    if splits:
        source.notes = [splits_note(splits, patterns[0][1])]
    return source


def _paired_files(patterns: Sequence[Location]) -> tuple[list[str], list[list[Entry]]]:
    """Return the ids in order, and each pattern's file for each id."""
    found = [find_by_id(pattern) for pattern in patterns]
    # Where {id}.npy and {id}_mask.npy share a folder, a file belongs to the pattern that explains more of it.
    shortest: dict[Location, int] = {}
    for key, entry in ((key, entry) for files in found for key, entry in files.items()):
        shortest[entry.location] = min(len(key), shortest.get(entry.location, len(key)))
    found = [{key: e for key, e in files.items() if len(key) == shortest[e.location]} for files in found]
    ids = sorted(set().union(*found), key=natural_key)
    for pattern, files in zip(patterns, found, strict=True):
        orphans = [key for key in ids if key not in files]
        if orphans:
            partner = next(other[orphans[0]] for other in found if orphans[0] in other)
            raise SourceError(
                f"{partner.location} has no partner: {pattern.path.replace(ID, orphans[0])} does not exist.",
                f"{pattern} lacks {counted(len(orphans), 'id')}: {listed(orphans)}. Add or remove those files.",
            )
    return ids, [[files[key] for key in ids] for files in found]


def _splits_of_files(files: Sequence[Entry], options: Options) -> list[str]:
    """An id may hold a word such as "test" by chance, so the files' own names count only if all have one."""
    locations = [file.location for file in files]
    paths = below_common_folder(locations)
    if None in splits_of(paths):
        paths = [path.rpartition("/")[0] for path in paths]
    return declared_splits(paths, locations, options)


def _splits_of_rows(files_of_patterns: list[list[Entry]], options: Options) -> list[str]:
    """Return each row's split, or nothing if no pattern's files are named for splits."""
    agreed: list[str] = []
    for files in files_of_patterns:
        splits = _splits_of_files(files, options)
        for file, split, partners_split in zip(files, splits, agreed, strict=False):
            if split != partners_split:
                raise UsageError(
                    f"{file.location} is in the split {quoted(split)}, and its partner in {quoted(partners_split)}.",
                    f"Move one of them, or ignore the splits with {Check.DECLARED_SPLITS.override}.",
                )
        agreed = agreed or splits
    return agreed
