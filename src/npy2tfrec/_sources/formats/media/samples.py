"""A folder with a file of arrays for each row, perhaps within a folder for each class and for each split."""

import pyarrow as pa

from ...._format.names import SPLIT_COLUMN
from ...._options.convert import Options
from ...combine.adapted import AdaptedSource
from ...combine.zip import ZipSource
from ...discovery.file_set import FileSet
from ...discovery.paths import names_below
from ...memory.tables import TableSource
from ...source import SizedSource
from ..row_files import RowFiles
from .folders import columns_of_paths
from .layouts import notes_on_unused_files


def open_samples(files: FileSet, name: str | None, options: Options) -> SizedSource:
    """Open the files as a table with their paths as ids, and with labels and splits if their folders name any."""
    entries = files.with_role("data")
    is_npy = entries[0].location.name.lower().endswith(".npy")
    arrays: SizedSource = RowFiles(str(files.root), entries, name or ("x" if is_npy else "image"))
    if name and len(arrays.types) == 1:
        arrays = AdaptedSource(arrays, dict.fromkeys(arrays.types, name))
    paths = ["/".join(names_below(entry, files.root)) for entry in entries]
    columns, notes = columns_of_paths(files.root, paths, options)
    # An NPZ file may have a label and an id of its own.
    table = TableSource(pa.table({key: values for key, values in columns.items() if key not in arrays.types}), "id")
    table.size_bytes = 0

    source = ZipSource([arrays, table])
    source.label = str(files.root)
    source.details = {"path": source.label, "files": len(entries)}
    source.ids = ["id"]
    source.labels = ["label"] if "label" in columns else []
    source.splits = columns[SPLIT_COLUMN].unique().to_pylist() if SPLIT_COLUMN in columns else []
    source.notes = [*notes_on_unused_files(files, options), *notes]
    return source
