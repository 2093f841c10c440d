"""A dataset as a Parquet file for each split."""

from contextlib import ExitStack

import pyarrow as pa

from .._columns.roles import with_tile_ids
from .._format.manifest import Manifest
from .._sources.formats.dataset import id_of_tiled_pictures
from .._storage import Location
from .._store.tables import record_batches
from .sink import Sink
from .splits import ReportBytes, SplitToExport, splits_to_export

# A Parquet file ends with the size of its footer, and then a magic number.
_FOOTER_SIZE_BYTES = 4
_TAIL_BYTES = 8
# This key of a file's metadata says that it was exported.
_MARK_KEY = "npy2tfrec"


def parquet_files(manifest: Manifest, folder: Location) -> list[Location]:
    """Return the files that `export_parquet` writes."""
    return [_split_file(folder, split) for split in manifest.splits]


def _split_file(folder: Location, split: str) -> Location:
    return folder / f"{split}.parquet"


def export_parquet(manifest: Manifest, folder: Location, report_bytes: ReportBytes) -> None:
    """Write SPLIT.parquet for each split."""
    folder.make_folder()
    for split in splits_to_export(manifest, report_bytes):
        _write_split(split, manifest, _split_file(folder, split.name))


def _write_split(split: SplitToExport, manifest: Manifest, location: Location) -> None:
    import pyarrow.parquet as pq

    picture_id = id_of_tiled_pictures(manifest)
    has_picture_id = picture_id in manifest.ids
    ids_of_tiles = sorted(manifest.ids, key=lambda name: name != picture_id) if has_picture_id else []
    writer = None
    with location.writing() as file, ExitStack() as stack:
        for batch in record_batches(split.store, manifest.features):
            if writer is None:  # The first batch gives the schema.
                schema = with_tile_ids(batch.schema, ids_of_tiles)
                writer = stack.enter_context(pq.ParquetWriter(Sink(file.write), schema))
            writer.write_batch(batch)
            split.report_rows(batch.num_rows)
        assert writer
        writer.add_key_value_metadata({_MARK_KEY: _mark(location)})


def _mark(file: Location) -> str:
    """Return the text that marks a file as exported, so that a later export with `overwrite` may remove it.

    The text holds the file's name, so a renamed copy counts as the user's own file, and stays.
    """
    return f"exported as {file.name}"


def is_exported_parquet(file: Location) -> bool:
    """Whether a file says that `export_parquet` wrote it."""
    import pyarrow.parquet as pq

    footer = _read_footer(file)
    try:
        key_values = pq.read_metadata(pa.BufferReader(footer)).metadata or {}
    except (OSError, pa.ArrowInvalid):
        return False
    return key_values.get(_MARK_KEY.encode()) == _mark(file).encode()


def _read_footer(file: Location) -> bytes:
    """Return the end of a file, from where its footer starts if it is a Parquet file."""
    with file.reader() as reader:
        file_bytes = reader.size_bytes
        tail = reader.view(max(0, file_bytes - _TAIL_BYTES), _TAIL_BYTES).tobytes()
        footer_bytes = int.from_bytes(tail[:_FOOTER_SIZE_BYTES], "little")
        end_bytes = min(footer_bytes + _TAIL_BYTES, file_bytes)
        return reader.view(file_bytes - end_bytes, end_bytes).tobytes()
