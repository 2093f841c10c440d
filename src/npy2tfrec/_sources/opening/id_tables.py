"""Joining a table to the files of patterns with {id}, by a column that holds the ids."""

from typing import NamedTuple

from ..._errors import SourceError, UsageError
from ..._format.names import SPLIT_COLUMN
from ..._format.schema import Feature
from ..._options.allow import Check
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._wording import counted, listed, option, quoted
from ..discovery.by_id import ID, PairedFiles
from ..formats.media.columns import TextCell, read_cells
from ..source import SizedSource


class JoinedFiles(NamedTuple):
    """The files in the order of a table's rows, and the table's column that names them."""

    files: PairedFiles
    column: str


def in_order_of_table(files: PairedFiles, table: SizedSource, options: Options) -> JoinedFiles:
    """Put the files in the table's order. Each row must have files, and each id one row."""
    column, cells = _column_of_ids(table, set(files.ids), options)
    position_of_id = {row_id: position for position, row_id in enumerate(files.ids)}
    _check_ids_are_distinct(cells, column)
    without_files = [cell for cell in cells if cell.text not in position_of_id]
    if without_files:
        text, where, _ = without_files[0]
        raise SourceError(
            f"{where}: no file has the id {quoted(text)}. The files have ids such as {listed(files.ids, 3)}.",
            f"Add the files of {counted(len(without_files), 'such row')}, or remove the rows. "
            f"If another column than {quoted(column)} has the ids, name it with {option('id')}.",
        )
    order = [position_of_id.pop(cell.text) for cell in cells]
    if position_of_id:
        first_file = files.files_by_pattern[0][min(position_of_id.values())]
        raise SourceError(
            f"{first_file.location} has no row in {table.label}.",
            f"{quoted(column)} lacks {counted(len(position_of_id), 'id')}: {listed(position_of_id)}. "
            "Add their rows, or remove those files.",
        )

    ordered = PairedFiles(
        ids=[cell.text for cell in cells],
        files_by_pattern=[[entries[position] for position in order] for entries in files.files_by_pattern],
        splits=[files.splits[position] for position in order] if files.splits else [],
    )
    if ordered.splits and table.splits:
        _check_splits_agree(ordered, table)
        ordered = ordered._replace(splits=[])
    return JoinedFiles(ordered, column)


def _column_of_ids(table: SizedSource, ids: set[str], options: Options) -> tuple[str, list[TextCell]]:
    """Return the column that has most of the files' ids, of "id" and those that `id=` names, and its cells."""
    named = ColumnSelector(options.id).pick(table.types)
    columns = [name for name in dict.fromkeys([*named, "id"]) if name in table.types]
    if not columns:
        raise UsageError(
            f'Files with {ID} are paired by id, and {table.label} has no column "id" to be paired by.',
            f"Name the column that has the ids with {option('id')}, or give every source as a pattern with {ID}.",
        )
    candidates = ((name, _cells_of(table, name)) for name in columns)
    return max(candidates, key=lambda candidate: len(ids.intersection(cell.text for cell in candidate[1])))


def _cells_of(table: SizedSource, column: str) -> list[TextCell]:
    """Return a column as text, without the rows that are empty or unreadable."""

    def refuse_lists(feature: Feature) -> None:
        raise UsageError(f"{quoted(column)} does not hold one id in each row.", f"Name another with {option('id')}.")

    inferred = table.types[column]
    if inferred.feature and inferred.feature.shape:
        refuse_lists(inferred.feature)
    return list(filter(None, read_cells(table, column, refuse_lists)))


def _check_ids_are_distinct(cells: list[TextCell], column: str) -> None:
    places: dict[str, str] = {}
    for text, where, _ in cells:
        if text in places:
            raise SourceError(
                f"{where}: the id {quoted(text)} is repeated from {places[text]}.",
                f"Keep one row for each id. If another column than {quoted(column)} has the ids, "
                f"name it with {option('id')}.",
            )
        places[text] = where


def _check_splits_agree(files: PairedFiles, table: SizedSource) -> None:
    cells = _cells_of(table, SPLIT_COLUMN)
    for entry, split, cell in zip(files.files_by_pattern[0], files.splits, cells, strict=True):
        if split != cell.text:
            raise UsageError(
                f"{entry.location} is in the split {quoted(split)}, and its row in {quoted(cell.text)}.",
                f"Move one of them, or ignore the splits with {Check.DECLARED_SPLITS.override}.",
            )
