"""A dataset as the files that it could have come from: Parquet, or NPY."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.buffers import TEXT, as_bytes, string_parts, to_numpy
from .._columns.column import Column
from .._columns.times import NOT_A_TIME, numpy_time
from .._errors import UsageError, listed, option, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._notes import Note
from .._preprocess.fills import filled
from .._storage import Location
from .._store.scan import scan
from .._store.shards.store import ShardStore
from .._store.tables import as_given, given_columns, record_batches

Progress = Callable[[float], None]

_OPEN_FILES = 128
# A Parquet file ends with the length of its footer, and a magic number.
_PARQUET_TAIL_BYTES = 8
_TEXT_BYTES_AT_ONCE = 16 << 20
_USE_PARQUET = f"Export with {option('to', 'parquet')}, which keeps it."


def _file_name(feature: str) -> str:
    """Characters that some system refuses in a name, or hides a file for, are written as in a URL."""
    return re.sub(r'[\x00-\x1f"%*/:<>?\\|]|^\.', lambda match: f"%{ord(match[0]):02X}", feature) + ".npy"


def files_of(manifest: Manifest, to: str, folder: Location) -> list[Location]:
    if to == "parquet":
        return [folder / f"{split}.parquet" for split in manifest.splits]
    return [folder / split / _file_name(feature.name) for split in manifest.splits for feature in manifest.features]


class _Sink(io.RawIOBase):
    def __init__(self, write: Callable[[Any], None]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(data)
        return len(data)


def _parquet_mark(file: Location) -> str:
    """It holds the file's name, so that a renamed copy is the user's own."""
    return f"exported as {file.name}"


def is_exported_parquet(file: Location) -> bool:
    """Whether a file says that `export_parquet` wrote it."""
    import pyarrow.parquet as pq

    with file.reader() as reader:
        tail = reader.view(max(0, reader.size_bytes - _PARQUET_TAIL_BYTES), _PARQUET_TAIL_BYTES).tobytes()
        footer_bytes = min(int.from_bytes(tail[:4], "little") + _PARQUET_TAIL_BYTES, reader.size_bytes)
        footer = reader.view(reader.size_bytes - footer_bytes, footer_bytes).tobytes()
    try:
        metadata = pq.read_metadata(pa.BufferReader(footer))
    except (OSError, pa.ArrowInvalid):
        return False
    return (metadata.metadata or {}).get(b"npy2tfrec") == _parquet_mark(file).encode()


def export_parquet(manifest: Manifest, folder: Location, progress: Progress) -> None:
    import pyarrow.parquet as pq

    folder.make_folder()
    for split, location in zip(manifest.splits, files_of(manifest, "parquet", folder), strict=True):
        store, writer = ShardStore(manifest, split), None
        with location.writing() as file, ExitStack() as closers:
            for batch in record_batches(store, manifest.features):
                writer = writer or closers.enter_context(pq.ParquetWriter(_Sink(file.write), batch.schema))
                writer.write_batch(batch)
                progress(manifest.splits[split].bytes * batch.num_rows / store.rows)
            assert writer
            writer.add_key_value_metadata({"npy2tfrec": _parquet_mark(location)})


def _text_dtype(feature: Feature, column: Column) -> np.dtype:
    import pyarrow.compute as pc

    data, offsets = string_parts(column.values)
    if not data[offsets[1:][np.diff(offsets) > 0] - 1].all():
        raise UsageError(f"NumPy would drop the zero bytes at the end of {quoted(feature.name)}.", _USE_PARQUET)
    if feature.dtype == "binary":
        return np.dtype(f"S{np.diff(offsets).max(initial=1)}")
    return np.dtype(f"U{to_numpy(pc.utf8_length(column.values.view(TEXT)), np.int64).max(initial=1)}")


def _dtypes(store: ShardStore, features: Sequence[Feature]) -> dict[str, np.dtype]:
    """Text is read once beforehand, for its longest value."""
    dtypes = {
        f.name: numpy_time(f) if f.time else np.dtype("float64" if f.widens_for_gaps else f.dtype)
        for f in features
        if not f.is_text
    }
    texts = [feature for feature in features if feature.is_text]
    for columns in scan(store, [feature.name for feature in texts]) if texts else ():
        for feature in texts:
            own = _text_dtype(feature, columns[feature.name])
            dtypes[feature.name] = np.promote_types(own, dtypes.get(feature.name, own))
    return dtypes


def _npy_data(feature: Feature, column: Column, dtype: np.dtype) -> Iterator[np.ndarray]:
    if column.is_text:
        strings = column.values.view(TEXT) if feature.dtype == "string" else column.values
        step = max(1, _TEXT_BYTES_AT_ONCE // dtype.itemsize)
        yield from (np.array(strings[at : at + step].to_pylist(), dtype) for at in range(0, len(strings), step))
    elif feature.time:
        yield filled(column, NOT_A_TIME, "int64").values
    elif feature.is_optional:
        if feature.is_integer and max(-int(column.values.min(initial=0)), int(column.values.max(initial=0))) > 2**53:
            raise UsageError(f"{quoted(feature.name)} has gaps, and integers that float64 would round.", _USE_PARQUET)
        yield filled(column, np.nan, dtype.name).values
    else:
        yield column.values


@contextmanager
def _npy_file(location: Location, dtype: np.dtype, shape: tuple[int, ...]) -> Iterator[Callable[[Any], None]]:
    with location.writing() as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(_Sink(file.write), header)
        yield file.write


def export_npy(manifest: Manifest, folder: Location, progress: Progress) -> None:
    for feature in (feature for feature in manifest.features if feature.ragged_rank):
        raise UsageError(f"{quoted(feature.name)} is ragged, and an NPY file holds rows of one shape.", _USE_PARQUET)
    for split in manifest.splits:
        store = ShardStore(manifest, split)
        (folder / split).make_folder()
        for first in range(0, len(manifest.features), _OPEN_FILES):
            stored = manifest.features[first : first + _OPEN_FILES]
            features = list(map(as_given, stored))
            dtypes, share = _dtypes(store, features), len(stored) / len(manifest.features) / store.rows
            with ExitStack() as closers:
                files = [
                    _npy_file(folder / split / _file_name(f.name), dtypes[f.name], (store.rows, *f.item_shape))
                    for f in features
                ]
                writes = list(map(closers.enter_context, files))
                for columns in given_columns(store, stored):
                    for feature, write in zip(features, writes, strict=True):
                        for data in _npy_data(feature, columns[feature.name], dtypes[feature.name]):
                            write(as_bytes(data).data)
                    progress(manifest.splits[split].bytes * share * len(columns[stored[0].name]))
    if gapped := [feature.name for feature in manifest.features if feature.is_optional]:
        Note(f'NPY has no missing values: those of {listed(gapped)} became NaN, NaT or "".').log()
