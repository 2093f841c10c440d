"""`from_arrays`: arrays with names, labels and splits, which a loader reads where they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._convert.columns.resolve import resolve_schema
from ..._convert.columns.select import select
from ..._convert.runners.chunks import chunks_of
from ..._convert.runners.local import LocalRunner
from ..._convert.splits.splitter import make_splitter
from ..._convert.steps.newest_first import find_newest_first
from ..._errors import SourceError, UsageError
from ..._format.manifest import Split
from ..._format.names import fold_name
from ..._format.profile.data_profile import DataProfile
from ..._format.statistics import SplitStatistics
from ..._options.convert import Options
from ..._options.load import ReadOptions
from ..._sources.arrays.tensors import is_mapping
from ..._sources.combine.zip import ZipSource
from ..._sources.memory.tables import is_frame
from ..._store.row_store import RowStore
from ..._wording import counted, listed, quoted
from ..._writer.manifest.lineage import Lineage
from ..._writer.manifest.training import choose_training
from ..._writer.totals import check_categories_are_counted
from ..openable import Openable, matching_rows
from .measuring import measure_splits, names_to_measure
from .opened import OpenArray, open_array
from .splits import runs_backwards, split_rows
from .store import ArrayStore
from .table import ArrayTable


class Arrays(Openable):
    """Arrays with their labels and splits. `from_arrays` makes it, and a loader takes it in place of a path.

    It keeps the statistics that it has taken, so the arrays must not change while it is in use.
    """

    def __init__(self, arrays: Sequence[OpenArray], options: Options) -> None:
        _check_lengths(arrays)
        source = ZipSource([array.source for array in arrays])
        selection = select(source, options, base=None)
        splitter = make_splitter(source, selection.split_columns, options, base=None)
        self._options = options
        self._table = ArrayTable(arrays, resolve_schema(selection, source.types, {}, options))
        self._chunk_rows = [chunk.rows or 0 for chunk in chunks_of(source, selection.scan())]
        self._newest_first = find_newest_first(source, self._table.schema, options, LocalRunner(options))
        if self._newest_first and splitter.method == "ordered":
            raise runs_backwards(self._newest_first)
        self._rows_by_split = split_rows(self._table, splitter, options)
        self._is_scattered = splitter.method not in ("single", "ordered")
        #: For each split, the statistics of the features that have been measured.
        self._statistics: dict[str, dict[str, dict[str, Any]]] = {split: {} for split in self._rows_by_split}
        # Missing rows change the dtype that a feature loads in, so they have to be known beforehand.
        self._measure({name for array in arrays for name in array.may_lack_rows()})

    def __repr__(self) -> str:
        names = listed((feature.name for feature in self._table.schema.features), 5)
        splits = ", ".join(f"{len(rows):,} in {quoted(split)}" for split, rows in self._rows_by_split.items())
        without_label = "" if self._table.schema.labels else ", with no label"
        return f"<Arrays {names}: {counted(self._table.rows, 'row')}, {splits}{without_label}>"

    def _measure(self, names: set[str]) -> None:
        """Take the statistics of those of some features that have none yet."""
        names = names - next(iter(self._statistics.values())).keys()
        if not names:
            return
        measured = measure_splits(self._table, self._rows_by_split, self._chunk_rows, names)
        for documents in measured.values():
            uncounted = {name for name, document in documents.items() if "counts" not in document}
            check_categories_are_counted(self._table.schema, uncounted)
        self._statistics = {split: documents | measured[split] for split, documents in self._statistics.items()}

    def _profile(self, options: ReadOptions) -> DataProfile:
        self._measure(names_to_measure(self._known_profile(), options))
        return self._known_profile().for_fold(options.fold)

    def _known_profile(self) -> DataProfile:
        """Return the profile with the statistics that have been taken so far."""
        schema = self._table.schema
        statistics = self._statistics
        splits = {name: SplitStatistics(len(rows), statistics[name]) for name, rows in self._rows_by_split.items()}
        features = [
            replace(feature, gaps=any(split.of(feature).missing for split in splits.values()))
            for feature in schema.features
        ]
        measured = [feature for feature in features if all(split.knows(feature) for split in splits.values())]
        without_shards = {name: Split((), documents) for name, documents in statistics.items()}
        training = choose_training(measured, schema.labels, without_shards, Lineage(), self._options)
        return DataProfile(
            name=f"the data of {listed((array.name for array in self._table.arrays), 3)}",
            features=tuple(features),
            labels=schema.labels,
            ids=schema.ids,
            splits=splits,
            training=training.constants,
            how_to_redo="Pass the arrays to npy2tfrec.from_arrays",
            group_key=self._options.group,
            folds=tuple(map(fold_name, range(training.fold_count))),
        )

    def _open(self, split: str | None, options: ReadOptions) -> RowStore:
        if options.cache:
            raise UsageError("cache_dir keeps copies of shards, and arrays have none.", "Leave it out.")
        self._known_profile().for_fold(options.fold).slices(split)  # A wrong name must not cost a pass.
        profile = self._profile(options)
        store = ArrayStore(
            self._table,
            self._rows_by_split,
            profile,
            split,
            is_scattered=self._is_scattered,
            newest_first=self._newest_first,
        )
        return matching_rows(store, options)


def _check_lengths(arrays: Sequence[OpenArray]) -> None:
    first = arrays[0]
    for array in arrays:
        if array.source.rows != first.source.rows:
            raise SourceError(
                f"{quoted(first.name)} has {counted(first.source.rows, 'row')}, "
                f"but {quoted(array.name)} has {array.source.rows:,}.",
                "Each array needs a row for each example, on its first axis.",
            )
    if not first.source.rows:
        raise SourceError(f"{quoted(first.name)} has no rows.")


def from_arrays(
    arrays: Mapping[str, Any] | Any,
    *,
    label: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    split: str | Mapping[str, float] | None = None,
    folds: int | None = None,
    stratify: str | None = None,
    group: str | None = None,
    ordered: bool = False,
    seed: int | None = None,
    categorical: str | Sequence[str] | None = None,
    channel_axis: str | Sequence[str] | Mapping[str, int | str | None] | None = None,
    allow: str | Sequence[str] | None = None,
) -> Arrays:
    """Return arrays as data for `load`, `batches` and `rows`, with the splits that `convert` would give.

    Nothing is copied whole, and nothing is written. Statistics take one pass, and only when an option needs them.

    Args:
        arrays: Arrays by name, a DataFrame, or one array, which is called "x". An array is a NumPy array, a memmap,
            the path of an NPY file, an h5py dataset or a Zarr array.
        label: The target; there may be several.
        id: Do not feed this array to the model.
        split: Shares, as in {"train": 0.8, "val": 0.2}, or one name. Default: train.
        folds: Equal splits fold0 to fold{K-1}, for cross-validation.
        stratify: Keep each class of this array in proportion.
        group: Keep rows with one value of this array in one split.
        ordered: Cut the splits in row order, as for a time series.
        seed: Seed for splitting. Default: 0.
        categorical: These are categories, even if integers.
        channel_axis: The axis of an array's channels, from 0, or "none". Scaling and transforms use it.
        allow: Turn off the check that an error names.

    Returns:
        The arrays, which `load`, `batches` and `rows` take in place of a dataset's path.

    Raises:
        UsageError: An option is wrong, or a value is not an array.
        SourceError: The arrays differ in length, one holds objects, or a file is missing or damaged.

    Example:
        data = npy2tfrec.from_arrays({"x": x, "y": "y.npy"}, label="y", split={"train": 0.8, "val": 0.2})
        model.fit(npy2tfrec.load(data, shuffle=True), validation_data=npy2tfrec.load(data, "val"))
    """
    options = Options.parse(
        label=label,
        id=id,
        split=split,
        folds=folds,
        stratify=stratify,
        group=group,
        ordered=ordered,
        seed=seed,
        categorical=categorical,
        channel_axis=channel_axis,
        allow=allow,
    )
    if is_frame(arrays):
        arrays = dict(arrays)
    if isinstance(arrays, tuple | list) or (is_mapping(arrays) and not arrays):
        raise UsageError("from_arrays needs arrays with names.", 'Pass a dict, such as {"x": x, "y": y}.')
    by_name = arrays if is_mapping(arrays) else {"x": arrays}
    return Arrays([open_array(str(name), value) for name, value in by_name.items()], options)
