"""Delta Lake, Iceberg and Hudi: folders of Parquet files, of which only their metadata knows the live ones."""

from collections.abc import Iterable
from contextlib import suppress

from ..._errors import SourceError, StorageError
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Location

# A folder beside the data, how a file in it ends, and Python that reads the live rows.
_TABLE_FORMATS = {
    "Delta Lake": ("_delta_log", "", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "Apache Iceberg": ("metadata", ".metadata.json", "table.scan().to_arrow(), from PyIceberg"),
    "Apache Hudi": (".hoodie", "", "the table as Hudi reads it"),
}


def check_is_no_table_format(files: Iterable[Location], options: Options) -> None:
    """Refuse Parquet files that belong to such a table."""
    if Check.TABLE_FORMAT in options.allow:
        return
    folders: dict[Location, None] = {}
    for folder in {file.parent.absolute(): None for file in files if file.name.endswith(".parquet")}:
        # The files lie in the table's folder, or below it in partitions, in `data` or under a short random prefix.
        while (folder.name == "data" or "=" in folder.name or len(folder.name) <= 2) and _has_parent(folder):
            folders |= {} if "=" in folder.name else {folder: None}
            folder = folder.parent
        folders[folder] = None
    for folder in folders:
        for name, (below, ending, reader) in _TABLE_FORMATS.items():
            if _holds_file(folder / below, ending):
                raise SourceError(
                    f"{folder} is a table in the {name} format, whose files also hold deleted and old rows.",
                    f"In Python, pass its live rows to npy2tfrec.convert: {reader}. "
                    f"If these files are just the live ones, use {Check.TABLE_FORMAT.override}.",
                )


def _holds_file(folder: Location, ending: str) -> bool:
    with suppress(StorageError):  # Folders above the data may not be ours to list.
        return any(entry.location.name.endswith(ending) for entry in folder.entries())
    return False


def _has_parent(folder: Location) -> bool:
    return folder.parent != folder and (folder.is_local or folder.path.count("/") > 2)
