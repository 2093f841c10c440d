"""Delta Lake, Iceberg and Hudi: folders of Parquet files, of which only their metadata knows the live ones."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._errors import SourceError, StorageError
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Location


class _TableFormat(NamedTuple):
    """A format of tables, and how to recognize one."""

    name: str
    #: The table's folder has this subfolder, with a file in it whose name has this ending.
    metadata_folder: str
    metadata_ending: str
    #: How to get the live rows in Python.
    live_rows: str


_TABLE_FORMATS = (
    _TableFormat("Delta Lake", "_delta_log", "", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    _TableFormat("Apache Iceberg", "metadata", ".metadata.json", "table.scan().to_arrow(), from PyIceberg"),
    _TableFormat("Apache Hudi", ".hoodie", "", "the table as Hudi reads it"),
)
# A table may spread its files over folders with random names that are at most this long.
_RANDOM_PREFIX_LENGTH = 2


def check_is_no_table_format(files: Iterable[Location], options: Options) -> None:
    """Refuse Parquet files that belong to a Delta Lake, Iceberg or Hudi table."""
    if Check.TABLE_FORMAT in options.allow:
        return
    data_folders = dict.fromkeys(file.parent.absolute() for file in files if file.name.endswith(".parquet"))
    table_folders = dict.fromkeys(table for folder in data_folders for table in _possible_table_folders(folder))
    for folder in table_folders:
        for table_format in _TABLE_FORMATS:
            if _has_metadata(folder, table_format):
                raise SourceError(
                    f"{folder} is a table in the {table_format.name} format, "
                    "whose files also hold deleted and old rows.",
                    f"In Python, pass its live rows to npy2tfrec.convert: {table_format.live_rows}. "
                    f"If these files are just the live ones, use {Check.TABLE_FORMAT.override}.",
                )


def _possible_table_folders(folder: Location) -> Iterator[Location]:
    """Yield the folders, from this one upwards, that could be a table which has files in this one."""
    while _may_be_inside_table(folder) and _has_parent(folder):
        if not _is_partition(folder):
            yield folder
        folder = folder.parent
    yield folder


def _may_be_inside_table(folder: Location) -> bool:
    """Whether a folder is named as a table's subfolders are: `data`, a partition, or a short random prefix."""
    return folder.name == "data" or _is_partition(folder) or len(folder.name) <= _RANDOM_PREFIX_LENGTH


def _is_partition(folder: Location) -> bool:
    return "=" in folder.name


def _has_parent(folder: Location) -> bool:
    """Whether a folder is neither the root of a disk nor a bucket, such as s3://bucket."""
    is_bucket = not folder.is_local and folder.path.count("/") <= 2
    return folder.parent != folder and not is_bucket


def _has_metadata(folder: Location, table_format: _TableFormat) -> bool:
    try:
        entries = (folder / table_format.metadata_folder).entries()
        return any(entry.location.name.endswith(table_format.metadata_ending) for entry in entries)
    except StorageError:  # The user may not be allowed to list the folders above the data.
        return False
