"""Opening patterns with {id}, whose files are a row each."""

from collections import Counter

import pyarrow as pa

from ..._columns.batch import NoteCounts
from ..._format.names import SPLIT_COLUMN
from ..._media.registry import media_type_of_file
from ..._options.convert import Options
from ..._storage import Entry
from ..combine.adapted import AdaptedSource
from ..combine.zip import ZipSource
from ..discovery.by_id import pair_files
from ..discovery.splits import splits_note
from ..formats.media.table import MediaTable
from ..formats.name_columns import text_column
from ..formats.row_files import RowFiles, hold_arrays, lay_on_first_array
from ..memory.tables import TableSource
from ..scan import WantedColumns
from ..source import Report, SizedSource
from .arrange import Side, with_its_name
from .id_tables import in_order_of_table
from .named import NamedSource
from .null_tokens import with_null_tokens


class _RowIds(TableSource):
    """Each row's id, and perhaps its split. They come from the files' names, and so are no input of their own."""

    def __init__(self, column: str, ids: list[str], splits: list[str]) -> None:
        columns = {column: text_column(ids)}
        if splits:
            columns[SPLIT_COLUMN] = text_column(splits)
        super().__init__(pa.Table.from_arrays(list(columns.values()), list(columns)), "id", ids=(column,))
        self.size_bytes = 0
        self.splits = list(dict.fromkeys(splits))

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([])


def open_id_patterns(
    patterns: list[NamedSource], table: SizedSource | None, options: Options
) -> tuple[SizedSource, list[Entry]]:
    """Return the patterns, and any table, side by side as one source. Return all the patterns' files too."""
    paired = pair_files([pattern.value for pattern in patterns], options)
    id_column = "id"
    if table:
        paired, id_column = in_order_of_table(paired, table, options)
    ids, files_by_pattern, splits = paired
    members = [_open_files(pattern, files, options) for pattern, files in zip(patterns, files_by_pattern, strict=True)]
    lay_on_first_array(members, options)
    members = _with_their_names(patterns, members)
    if table:
        members.append(_without_column(table, id_column))
    source = ZipSource([*members, _RowIds(id_column, ids, splits)])
    if splits:
        source.notes = [splits_note(splits, patterns[0].value)]
    return with_null_tokens(source, options.null), [file for files in files_by_pattern for file in files]


def _open_files(pattern: NamedSource, files: list[Entry], options: Options) -> SizedSource:
    media = media_type_of_file(files[0].location.name)
    if media and not hold_arrays(files, options):
        return MediaTable(str(pattern.value), pattern.feature_name, files, media=media.name)
    return RowFiles(str(pattern.value), files, pattern.feature_name)


def _with_their_names(patterns: list[NamedSource], members: list[SizedSource]) -> list[SizedSource]:
    """Give the arrays of NPZ files the name of their pattern, as the columns of a named table get it."""
    uses_of_column = Counter(column for member in members for column in member.types)
    return [
        with_its_name(Side(pattern.name, member), uses_of_column) if member.format == "npz" else member
        for pattern, member in zip(patterns, members, strict=True)
    ]


def _without_column(table: SizedSource, column: str) -> SizedSource:
    """Return a table without its ids. Those of the files take their place, since they are text as it was written."""
    others = AdaptedSource(table)
    del others.types[column]
    return others
