"""A file that has a dataset or a group for each sample, as a source with a row for each."""

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch, NoteCounts
from ....._columns.buffers import to_arrow
from ....._columns.from_arrow import infer_schema
from ....._errors import SourceError
from ....._format.names import SPLIT_COLUMN
from ....._integers import arange
from ....._notes import Note
from ....._options.convert import Options
from ....._storage import Location
from ....._wording import counted, option, quoted
from ....arrays.file_bytes import media_columns
from ....arrays.hdf5.files import import_h5py, open_hdf5_item, reporting_hdf5_damage
from ....arrays.hdf5.packing import PACKING_ATTRIBUTES, packing_refusal, unpacked
from ....arrays.hdf5.refusals import refusal_of, unwritten_refusal
from ....discovery.split_names import split_of_name
from ....discovery.splits import splits_note, splits_of_class_folders
from ....scan import Scan, WantedColumns
from ....source import Piece, Report, Request, SizedSource
from ...name_columns import text_column
from .catalog import ArrayForm, Catalog, ItemPath, encoded, form_of, unpacked_by_id
from .sample_columns import SampleColumn, describe_column
from .sample_layout import SampleLayout, are_sample_names

# A header does not tell the size of a string of variable length, so this is assumed.
_STRING_BYTES = 256
# Libraries write these attributes for themselves.
_RESERVED_ATTRIBUTES = ("CLASS", "VERSION", "TITLE", "FLAVOR", "NAME", "DIMENSION_", "IMAGE_", "INTERLACE_", "_")


class _PieceKey(NamedTuple):
    """What a piece's rows are made of."""

    #: For each column that is read from the file, the path at which each row has its value, or None.
    paths: dict[str, list[ItemPath | None]]
    #: The columns that come from the samples' names.
    from_names: dict[str, pa.Array]
    samples: list[ItemPath]


class Hdf5Samples(SizedSource):
    """The samples of a file: their datasets and attributes, and the ids, labels and splits in their paths.

    Args:
        root: The open file. It is used only to learn the samples' attributes.
        name: The name of the feature, if each sample is one dataset.
    """

    format = "hdf5"

    def __init__(
        self, location: Location, root: Any, catalog: Catalog, layout: SampleLayout, name: str, options: Options
    ) -> None:
        self.label = str(location)
        self._samples = layout.samples
        self._paths: dict[str, list[ItemPath | None]] = {}
        self._columns: dict[str, SampleColumn] = {}
        self._value_bytes: dict[str, np.ndarray] = {}
        self._media = media_columns(options)
        for feature, by_sample in layout.features.items():
            paths = [by_sample.get(sample) for sample in self._samples]
            self._add_column(feature or name, paths, [catalog.datasets[path] if path else None for path in paths])
        self._add_attributes(root, catalog.with_attributes)

        if options.format != "samples":
            self.notes = [Note(f"{location} is read as {counted(len(self._samples), 'sample')}, with a row for each.")]
        self._from_names = self._columns_from_names(location, options)
        self.types = {name: column.inferred for name, column in self._columns.items()}
        self.types |= infer_schema(pa.schema([(name, array.type) for name, array in self._from_names.items()]))
        self.size_bytes = int(sum(sizes.sum() for sizes in self._value_bytes.values()))
        self._reader = _SampleReader(location, self._columns, options)

    def _add_column(
        self, name: str, paths: list[ItemPath | None], forms: list[ArrayForm | None], attribute: str | None = None
    ) -> None:
        column = describe_column(name, list(filter(None, forms)), is_media=name in self._media)
        inferred = replace(column.inferred, has_missing=None in paths)
        self._columns[name] = replace(column, inferred=inferred, attribute=attribute)
        self._paths[name] = paths
        self._value_bytes[name] = np.fromiter(map(_size_of, forms), np.int64, len(forms))

    def _add_attributes(self, root: Any, with_attributes: Collection[ItemPath]) -> None:
        """Add a column for each attribute of the samples themselves, which is where a label is often kept."""
        h5py = import_h5py()
        forms: dict[str, dict[ItemPath, ArrayForm]] = {}
        for sample in self._samples:
            if sample not in with_attributes:
                continue
            item = h5py.h5o.open(root.id, encoded(sample))
            for index in range(h5py.h5a.get_num_attrs(item)):
                attribute = h5py.h5a.open(item, index=index)
                forms.setdefault(attribute.name.decode(errors="replace"), {})[sample] = form_of(attribute)
        for attribute, by_sample in forms.items():
            if attribute in PACKING_ATTRIBUTES or attribute.startswith(_RESERVED_ATTRIBUTES):
                continue
            paths = [sample if sample in by_sample else None for sample in self._samples]
            self._add_column(self._free_name(attribute), paths, list(map(by_sample.get, self._samples)), attribute)

    def _free_name(self, name: str) -> str:
        while name in self._columns:
            name = f"sample_{name}"
        return name

    def _columns_from_names(self, location: Location, options: Options) -> dict[str, pa.Array]:
        """Return the samples' ids, and any labels and splits that the groups above them name."""
        splits, other_groups = splits_of_class_folders(location, [list(sample[:-1]) for sample in self._samples])
        splits = splits or _splits_in_names(self._samples)
        columns = {}
        self.ids = [self._free_name("id")]
        if len(set(map(tuple, other_groups))) > 1:
            # The outermost group that tells samples apart is their class.
            labels = next(names for names in _by_depth(other_groups) if len(set(names)) > 1)
            if are_sample_names(set(filter(None, labels))):  # A group such as patient_7 is no class.
                name = self._free_name("group")
                self.ids = [*self.ids, name]
            else:
                name = self._free_name("label")
                self.labels = [name]
            columns[name] = text_column(labels)
        columns[self.ids[0]] = text_column(["/".join(sample) or location.name for sample in self._samples])
        if splits and not options.merges_splits:
            if not all(splits):
                outside = "/".join(self._samples[[bool(split) for split in splits].index(False)])
                raise SourceError(
                    f"{location} names the splits of its samples, but not of all, such as {quoted(outside)}.",
                    f"Leave those out with {option('drop')}.",
                )
            columns[SPLIT_COLUMN] = text_column(splits)
            self.splits = list(dict.fromkeys(splits))
            self.notes = [*self.notes, splits_note(splits, location)]
        return columns

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        """Yield pieces of consecutive samples. Each ends with the one that brings it up to `scan.piece_bytes`."""
        wanted = [name for name in self._columns if name in scan.columns]
        value_bytes = sum((self._value_bytes[name] for name in wanted), np.zeros(len(self._samples), np.int64))
        record_bytes = value_bytes + scan.row_overhead_bytes
        ends = np.cumsum(record_bytes)
        start = 0
        while start < len(ends):
            full_at = ends[start] - record_bytes[start] + scan.piece_bytes
            stop = min(len(ends), int(np.searchsorted(ends, full_at)) + 1)
            # The rows are copied, since a slice would be pickled with all of its array.
            rows = to_arrow(arange(start, stop))
            key = _PieceKey(
                {name: self._paths[name][start:stop] for name in wanted},
                {name: array.take(rows) for name, array in self._from_names.items()},
                self._samples[start:stop],
            )
            yield Piece(
                source=self._reader,
                key=key,
                rows=stop - start,
                record_bytes=int(record_bytes[start:stop].sum()),
                source_bytes=int(value_bytes[start:stop].sum()),
            )
            start = stop

    def read(self, request: Request) -> Batch:
        """Have the piece's own reader read it."""
        return request.read()

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([{"path": self.label, "format": self.format, "samples": len(self._samples)}], list(self.notes))


def _splits_in_names(samples: list[ItemPath]) -> list[str] | None:
    """Return each sample's split, if their own names are such as train_7 and test_7."""
    if not samples[0] or not split_of_name(samples[0][-1]):
        return None
    splits = [split_of_name(sample[-1]) or "" for sample in samples]
    return splits if len(set(splits) - {""}) > 1 else None


def _by_depth(groups: list[list[str]]) -> Iterator[list[str | None]]:
    """Yield the outermost name of each path, then the second of each, and so on. A short path has None."""
    for depth in range(max(map(len, groups))):
        yield [names[depth] if depth < len(names) else None for names in groups]


def _size_of(form: ArrayForm | None) -> int:
    if form is None:
        return 0
    return math.prod(form.shape) * (_STRING_BYTES if form.dtype.hasobject else form.dtype.itemsize)


class _SampleReader(SizedSource):
    """The source of the pieces. It has no list of the samples, so that a cluster's task gets only its own."""

    def __init__(self, location: Location, columns: dict[str, SampleColumn], options: Options) -> None:
        self.location = location
        self.columns = columns
        self.options = options

    def open_cursor(self, spare_bytes: int) -> "_SampleCursor":
        return _SampleCursor(self)

    def read(self, request: Request) -> Batch:
        key = request.piece.key

        def locate(column: str, row: int) -> str:
            return f"{self.location}[{'/'.join(key.samples[row])}]"

        return Batch(request.piece.data | key.from_names, len(key.samples), locate)


class _SampleCursor:
    """An open file, from which one thread reads the samples. h5py would only make other threads wait."""

    def __init__(self, reader: _SampleReader) -> None:
        self._reader = reader
        self._h5py = import_h5py()
        self._closers = ExitStack()
        with reporting_hdf5_damage(reader.location):
            self._root = self._closers.enter_context(open_hdf5_item(reader.location))
        self._root_id = self._root.id

    def fetch(self, piece: Piece) -> dict[str, pa.Array]:
        arrays = {}
        for name, paths in piece.key.paths.items():
            column = self._reader.columns[name]
            with reporting_hdf5_damage(self._reader.location):
                values = [None if path is None else self._read(path, column) for path in paths]
            arrays[name] = column.to_arrow(values)
        return arrays

    def _read(self, path: ItemPath, column: SampleColumn) -> np.ndarray | None:
        h5py = self._h5py
        if column.attribute:
            value = self._root[encoded(path)].attrs[column.attribute]
            return np.asarray(value, object if isinstance(value, str | bytes) else None)
        dataset_id = h5py.h5d.open(self._root_id, encoded(path))
        # Only a dataset that was written, in one run of this file, has an offset. It needs none of the slow checks.
        is_plain = column.dtype is not None and dataset_id.get_offset() is not None and dataset_id.get_storage_size()
        if is_plain and (not h5py.h5a.get_num_attrs(dataset_id) or unpacked_by_id(h5py, dataset_id) is dataset_id):
            values = np.empty(dataset_id.shape, dataset_id.dtype)
            dataset_id.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
            return values
        return self._read_checked(h5py.Dataset(dataset_id), path)

    def _read_checked(self, dataset: Any, path: ItemPath) -> np.ndarray | None:
        """Return a dataset's values, or None if it is a single value that is missing."""
        refusal = refusal_of(dataset) if dataset.shape else ""
        refusal = refusal or unwritten_refusal(dataset, self._reader.options) or packing_refusal(dataset)
        values = None if refusal else unpacked(dataset)[...]
        if np.ma.is_masked(values):
            if not dataset.shape:
                return None
            refusal = "it has missing values among its integers"
        if refusal:
            raise SourceError(
                f"{self._reader.location}[{'/'.join(path)}] cannot be stored: {refusal}.",
                f"Leave it out with {option('drop', '/'.join(path))}.",
            )
        return np.asarray(values)

    def close(self) -> None:
        self._closers.close()
