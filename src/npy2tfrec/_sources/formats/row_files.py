"""One NPY, NPZ, MATLAB, NIfTI or TIFF file for each row. Shapes and dtypes may differ between them."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch, NoteCounts
from ..._columns.evidence import InferredType
from ..._errors import SourceError
from ..._format.profile.coordinates import NAME_OF_MASKS
from ..._format.schema import NO_CHANNELS
from ..._integers import ceil_div
from ..._media.registry import media_type_of_file
from ..._options.allow import Check
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._storage import Entry, Location
from ..._storage.seekable import SeekableFile
from ..._wording import listed
from ..arrays.conversion import array_batch, array_types
from ..discovery.file_formats import sample_format
from ..discovery.layouts.part_names import is_mask_name
from ..scan import Scan, WantedColumns
from ..source import Piece, Report, Request, SizedSource
from ..streams import open_zip, reporting_damage, zip_members
from .arrays.npy_header import read_header
from .row_masks import FollowingFile
from .science.matlab import matlab_refusals, read_matlab_sample
from .science.nifti import is_one_volume, read_nifti
from .science.tiff import is_array, read_tiff

_TIFFS_LOOKED_AT = 16
#: The key of a file's array, if its format has no names for arrays.
_UNNAMED = ""


def hold_arrays(entries: Sequence[Entry], options: Options) -> bool:
    """Whether the files of one column are arrays rather than media. TIFF files are, unless most are ordinary photos."""
    if not media_type_of_file(entries[0].location.name):
        return True
    if options.format == "images" or any(sample_format(entry.location.name) != "tiff" for entry in entries):
        return False
    if options.format == "samples":
        return True
    some = [entry.location for entry in entries[:: ceil_div(len(entries), _TIFFS_LOOKED_AT)]]
    are_arrays = some[0].map_in_parallel(partial(is_array, pages_count=Check.FIRST_PAGE not in options.allow), some)
    return 2 * sum(are_arrays) >= len(some)


class RowFiles(SizedSource):
    """Files that are a row each, as the column `name`. The arrays of NPZ and MATLAB files keep their names.

    An entry is None where a row lacks its value.
    """

    def __init__(self, label: str, entries: Sequence[Entry | None], name: str) -> None:
        files = list(filter(None, entries))
        self._first_file = files[0].location
        self.label = label
        self.format = sample_format(self._first_file.name) or "npy"
        self.size_bytes = sum(entry.size_bytes for entry in files)
        self._entries = entries
        self._leaders: Sequence[Entry | None] = [None] * len(entries)
        self._must_fit = False
        first = _read_sample(self._first_file)
        self.is_array = _UNNAMED in first
        self._column_of_key = {key: key or name for key in first}
        # The size of a compressed file says little of its row's.
        self._least_row_bytes = 0 if self.format == "npy" else sum(array.nbytes for array in first.values())
        self.types = {}
        for key, array in first.items():
            types = array_types(key or name, array.dtype, array.shape)
            # The first file gives the type, but other files may have other shapes.
            self.types |= {column: replace(inferred, fixed_shape=False) for column, inferred in types.items()}
        if self.format == "nifti" and is_one_volume(self._first_file):
            self._mark_as_volumes(name)
        if self.format == "matlab":
            self.types |= {key: InferredType(refusal=why) for key, why in matlab_refusals(self._first_file).items()}

    def _mark_as_volumes(self, name: str) -> None:
        """Say that a column has no axis of channels, which its shape alone may not tell."""
        inferred = self.types[name]
        if inferred.feature:
            self.types[name] = replace(inferred, feature=replace(inferred.feature, channel_axis=NO_CHANNELS))

    def follow(self, leader: "RowFiles", *, must_fit: bool) -> None:
        """Lay each row's array on that of another column. `must_fit` refuses one that cannot be its mask."""
        self._leaders = leader._entries
        self._must_fit = must_fit

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        # A cluster's task gets each piece's source, which must not bring the list of all the files along.
        reader = copy(self)
        reader._entries = []
        reader._leaders = []
        for entry, leader in zip(self._entries, self._leaders, strict=True):
            size_bytes = entry.size_bytes if entry else 0
            yield Piece(
                source=reader,
                key=(entry and entry.location, leader and leader.location),
                rows=1,
                record_bytes=max(size_bytes, self._least_row_bytes) + scan.row_overhead_bytes,
                source_bytes=size_bytes,
            )

    def read(self, request: Request) -> Batch:
        file, leader = request.piece.key

        def locate(column: str, row: int) -> str:
            return str(file or self.label)

        if not request.columns or file is None:
            return Batch({}, 1, locate)
        arrays = _read_sample(file)
        if arrays.keys() != self._column_of_key.keys():
            raise SourceError(
                f"{file} holds {_describe(arrays)}, and {self._first_file} {_describe(self._column_of_key)}.",
                "Save the same arrays in every file.",
            )
        if leader:
            arrays[_UNNAMED] = FollowingFile(file, leader, self._must_fit).laid_on_leader(arrays[_UNNAMED])
        columns: dict[str, pa.Array] = {}
        for key, array in arrays.items():
            columns |= array_batch(self._column_of_key[key], array[None], request.columns, locate).columns
        return Batch(columns, 1, locate)

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([{"path": self.label, "format": self.format, "files": sum(map(bool, self._entries))}])


def lay_on_first_array(columns: Sequence[SizedSource], options: Options) -> None:
    """Make the columns with a file of one array for each row follow the first of them that is no mask."""
    of_one_array = [column for column in columns if isinstance(column, RowFiles) and column.is_array]
    arrays = {name: column for column in of_one_array for name in column.types}
    masks = {*ColumnSelector(options.mask).pick(arrays), *filter(NAME_OF_MASKS.search, arrays)}
    masks.update(name for name, column in arrays.items() if column.format == "nifti" and is_mask_name(name))
    leader = next((column for name, column in arrays.items() if name not in masks), None)
    for name, column in arrays.items():
        if leader and column is not leader and (name in masks or column.format == "nifti"):
            column.follow(leader, must_fit=name in masks and Check.MASK_FIT not in options.allow)


def _describe(keys: Collection[str]) -> str:
    return "one array" if _UNNAMED in keys else listed(keys)


def _read_sample(file: Location) -> dict[str, np.ndarray]:
    """Return a file's arrays by their keys."""
    format = sample_format(file.name)
    if format == "npz":
        return _read_npz(file)
    if format == "matlab":
        return read_matlab_sample(file)
    if format == "nifti":
        return {_UNNAMED: read_nifti(file)}
    if format == "tiff":
        return {_UNNAMED: read_tiff(file)}
    array = _parse_npy(str(file), file.read_bytes())
    if array.dtype.hasobject:
        raise SourceError(f"{file} holds pickled Python objects; a file for one row must hold a plain array.")
    return {_UNNAMED: array}


def _read_npz(file: Location) -> dict[str, np.ndarray]:
    arrays = {}
    with reporting_damage(file), SeekableFile(file) as raw, open_zip(raw) as archive:
        for member in zip_members(archive):
            key = member.filename.removesuffix(".npy")
            arrays[key] = _parse_npy(f"{file}[{key}]", archive.read(member))
    if not arrays:
        raise SourceError(f"{file} holds no arrays.")
    return arrays


def _parse_npy(label: str, content: bytes) -> np.ndarray:
    """Return the array in the bytes of an NPY file. Pickled objects are never loaded: only their dtype is kept."""
    data = np.frombuffer(content, np.uint8)
    header = read_header(label, len(data), lambda offset, size_bytes: data[offset : offset + size_bytes])
    if header.dtype.names:
        raise SourceError(f"{label} holds a structured array; a file for one row must hold a plain array.")
    if header.dtype.hasobject:
        return np.empty((), object)
    return np.ndarray(
        header.shape, header.dtype, content, header.data_offset, order="F" if header.fortran_order else "C"
    )
