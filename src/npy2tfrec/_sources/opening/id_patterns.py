"""Opening patterns with {id}, whose files are a row each."""

import pyarrow as pa

from ..._columns.batch import NoteCounts
from ..._format.names import SPLIT_COLUMN
from ..._media.registry import media_type_of_file
from ..._options.convert import Options
from ..._storage import Entry
from ..combine.zip import ZipSource
from ..discovery.by_id import pair_files
from ..discovery.splits import splits_note
from ..formats.arrays.row_files import RowFiles
from ..formats.media.table import MediaTable, text_column
from ..memory.tables import TableSource
from ..scan import WantedColumns
from ..source import Report, SizedSource
from .named import NamedSource
from .null_tokens import with_null_tokens


class _RowIds(TableSource):
    """Each row's id, and perhaps its split. They come from the files' names, and so are no input of their own."""

    def __init__(self, ids: list[str], splits: list[str]) -> None:
        columns = {"id": text_column(ids)}
        if splits:
            columns[SPLIT_COLUMN] = text_column(splits)
        super().__init__(pa.Table.from_arrays(list(columns.values()), list(columns)), "id", ids=("id",))
        self.size_bytes = 0
        self.splits = list(dict.fromkeys(splits))

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([])


def open_id_patterns(patterns: list[NamedSource], options: Options) -> tuple[SizedSource, list[Entry]]:
    """Return the patterns side by side as one source, and all their files."""
    ids, files_by_pattern, splits = pair_files([pattern.value for pattern in patterns], options)
    members: list[SizedSource] = []
    for pattern, files in zip(patterns, files_by_pattern, strict=True):
        media = media_type_of_file(files[0].location.name)
        if media:
            members.append(MediaTable(str(pattern.value), pattern.feature_name, files, media=media.name))
        else:
            members.append(RowFiles(str(pattern.value), files, pattern.feature_name))
    source = ZipSource([*members, _RowIds(ids, splits)])
    if splits:
        source.notes = [splits_note(splits, patterns[0].value)]
    return with_null_tokens(source, options.null), [file for files in files_by_pattern for file in files]
