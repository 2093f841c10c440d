"""A dataset as a folder for each split, with an NPY file for each feature."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._columns.buffers import TEXT, as_bytes, string_parts, to_numpy
from .._columns.column import Column
from .._columns.times import NOT_A_TIME, numpy_time
from .._errors import UsageError
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._integers import EXACT_IN_FLOAT64
from .._notes import Note
from .._preprocess.fills import filled
from .._storage import Location
from .._store.row_store import RowStore
from .._store.scan import scan
from .._store.tables import as_given, given_columns
from .._wording import listed, option, quoted
from .sink import Sink
from .splits import ReportBytes, SplitToExport, splits_to_export

# Systems limit the files that a process has open. With more features than this, each split is read in several passes.
_MAX_OPEN_FILES = 128
# Each string is padded to the longest, so a small piece of text can become a very large array.
_TEXT_BYTES_AT_ONCE = 16 << 20
# Some system refuses each of these characters in a name, or hides a file for it.
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f"%*/:<>?\\|]|^\.')
_USE_PARQUET = f"Export with {option('to', 'parquet')}, which keeps it."


def npy_files(manifest: Manifest, folder: Location) -> list[Location]:
    """Return the files that `export_npy` writes."""
    return [folder / split / _file_name(feature) for split in manifest.splits for feature in manifest.features]


def _file_name(feature: Feature) -> str:
    """Return the name of a feature's file, with unsafe characters written as in a URL."""
    stem = _UNSAFE_IN_NAME.sub(lambda match: f"%{ord(match[0]):02X}", feature.name)
    return f"{stem}.npy"


def export_npy(manifest: Manifest, folder: Location, report_bytes: ReportBytes) -> None:
    """Write SPLIT/FEATURE.npy for each split and feature."""
    features = manifest.features
    ragged = [feature.name for feature in features if feature.ragged_rank]
    if ragged:
        raise UsageError(f"{quoted(ragged[0])} is ragged, and an NPY file holds rows of one shape.", _USE_PARQUET)
    for split in splits_to_export(manifest, report_bytes):
        split_folder = folder / split.name
        split_folder.make_folder()
        for first in range(0, len(features), _MAX_OPEN_FILES):
            in_this_pass = features[first : first + _MAX_OPEN_FILES]
            _write_features(split, in_this_pass, split_folder, share_of_row=len(in_this_pass) / len(features))
    incomplete = [feature.name for feature in features if feature.is_optional]
    if incomplete:
        Note(f'NPY has no missing values: those of {listed(incomplete)} became NaN, NaT or "".').log()


def _write_features(
    split: SplitToExport, stored_features: Sequence[Feature], folder: Location, share_of_row: float
) -> None:
    """Write the files of some features in one pass over a split. They count as `share_of_row` of its progress."""
    # A one-hot feature is stored as class ids. `as_given` and `given_columns` make it one-hot again.
    features = [as_given(feature) for feature in stored_features]
    dtypes = _file_dtypes(split.store, features)
    with ExitStack() as stack:
        write_functions = {}
        for feature in features:
            shape = (split.store.rows, *feature.item_shape)
            file = _npy_file(folder / _file_name(feature), dtypes[feature.name], shape)
            write_functions[feature.name] = stack.enter_context(file)
        for columns in given_columns(split.store, stored_features):
            for feature in features:
                write = write_functions[feature.name]
                for array in _arrays(feature, columns[feature.name], dtypes[feature.name]):
                    write(as_bytes(array).data)
            rows = len(columns[features[0].name])
            split.report_rows(rows * share_of_row)


@contextmanager
def _npy_file(location: Location, dtype: np.dtype, shape: tuple[int, ...]) -> Iterator[Callable[[Any], None]]:
    """Write the header of an NPY file, and yield the function that writes its data."""
    with location.writing() as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(Sink(file.write), header)
        yield file.write


def _file_dtypes(store: RowStore, features: Sequence[Feature]) -> dict[str, np.dtype]:
    """Return the dtype of each feature's file, by name. Text is read for this, to find its longest value."""
    dtypes = {feature.name: _number_dtype(feature) for feature in features if not feature.is_text}
    text_features = [feature for feature in features if feature.is_text]
    if not text_features:
        return dtypes
    for columns in scan(store, [feature.name for feature in text_features]):
        for feature in text_features:
            dtype = _text_dtype(feature, columns[feature.name])
            widest_so_far = dtypes.get(feature.name, dtype)
            dtypes[feature.name] = np.promote_types(dtype, widest_so_far)
    return dtypes


def _number_dtype(feature: Feature) -> np.dtype:
    """Return the dtype of a numeric feature's file. Integers with missing values become float64, to hold NaN."""
    if feature.time:
        return numpy_time(feature)
    return np.dtype("float64" if feature.widens_for_gaps else feature.dtype)


def _text_dtype(feature: Feature, column: Column) -> np.dtype:
    """Return the narrowest dtype that holds every string of a column."""
    import pyarrow.compute as pc

    data, offsets = string_parts(column.values)
    sizes = np.diff(offsets)
    ends = offsets[1:]
    last_bytes = data[ends[sizes > 0] - 1]
    if not last_bytes.all():
        raise UsageError(f"NumPy would drop the zero bytes at the end of {quoted(feature.name)}.", _USE_PARQUET)
    if feature.dtype == "binary":
        return np.dtype(f"S{sizes.max(initial=1)}")
    characters = to_numpy(pc.utf8_length(column.values.view(TEXT)), np.int64)
    return np.dtype(f"U{characters.max(initial=1)}")


def _arrays(feature: Feature, column: Column, dtype: np.dtype) -> Iterator[np.ndarray]:
    """Yield the arrays whose bytes a column has in its file."""
    if column.is_text:
        strings = column.values.view(TEXT) if feature.dtype == "string" else column.values
        step = max(1, _TEXT_BYTES_AT_ONCE // dtype.itemsize)
        for start in range(0, len(strings), step):
            yield np.array(strings[start : start + step].to_pylist(), dtype)
    elif feature.time:
        yield filled(column, NOT_A_TIME, "int64").values
    elif feature.is_optional:
        if feature.is_integer:
            _check_exact_in_float64(feature, column.values)
        yield filled(column, np.nan, dtype.name).values
    else:
        yield column.values


def _check_exact_in_float64(feature: Feature, integers: np.ndarray) -> None:
    least = int(integers.min(initial=0))
    greatest = int(integers.max(initial=0))
    if max(-least, greatest) > EXACT_IN_FLOAT64:
        raise UsageError(
            f"{quoted(feature.name)} has missing values, and integers that float64 would round.", _USE_PARQUET
        )
