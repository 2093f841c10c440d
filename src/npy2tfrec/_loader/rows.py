"""`rows`: any row of a split by its number, and all of them as a table."""

import numbers
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from .._columns.items import BatchGroup, ColumnSelection
from .._data.opening import recognise
from .._errors import UsageError, require
from .._format.profile.classes import class_names
from .._format.schema import Feature
from .._integers import arange
from .._options.keywords import Data
from .._options.load import ReadOptions
from .._options.load_values import names_in
from .._preprocess.boxes import box_transforms
from .._preprocess.media import ColumnDecoder, check_decode_options_are_used
from .._preprocess.tensor_builder import TensorBuilder
from .._preprocess.tensors import Tensor, as_array, as_objects
from .._preprocess.transform import Context
from .._preprocess.value_checks import check_label_has_no_gaps
from .._sampling.mixed_order import in_mixed_order
from .._store.row_store import Columns, RowStore
from .._store.scan import scan
from .._store.tables import record_batches
from .._wording import counted, listed, quoted

if TYPE_CHECKING:
    import pandas as pd

_NULLABLE_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


class Rows:
    """The rows of a split, read and checked as they are asked for. A DataLoader or Grain can take it as it is."""

    def __init__(self, store: RowStore, names: list[str], options: ReadOptions) -> None:
        self._store = store
        self._names = names
        self._options = options
        self._features = [store.profile.feature(name) for name in names]
        check_decode_options_are_used(self._features, options)
        self._transforms = box_transforms(self._features, options)
        extra_columns = (selection for transform in self._transforms for selection in transform.extra_columns)
        self._names_to_read = {*names, *(selection.name for selection in extra_columns)}
        self._reader = store.reader(self._names_to_read)
        for label in filter(self._is_encoded, self._features):
            class_names(store.profile, label)  # It refuses a label whose classes are not known.
            check_label_has_no_gaps(label, store.statistics)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self._store, self._names, self._options)

    def __repr__(self) -> str:
        where = f"{quoted(self._store.name)} of {quoted(self._store.profile.name, 200)}"
        return f"<Rows: {len(self):,} from {where}, with {listed(self._names, 5)}>"

    def __len__(self) -> int:
        return self._store.rows

    @cached_property
    def _makers(self) -> dict[str, Tensor | ColumnDecoder]:
        """What makes each feature's values. Media gets a decoder and not a `Tensor`, whose shape is fixed."""
        store = self._store
        builder = TensorBuilder(store.profile, store.statistics, replace(self._options, missing="nan"))  # NaN is shown.
        makers: dict[str, Tensor | ColumnDecoder] = {}
        try:
            for feature in self._features:
                if feature.media and self._options.decode:
                    is_target = feature.name in store.profile.labels
                    makers[feature.name] = ColumnDecoder(feature, store.statistics, self._options, is_target=is_target)
                elif self._is_encoded(feature):
                    makers[feature.name] = builder.label(feature, is_repeated=False)
                else:
                    makers[feature.name] = builder.input(feature)
        except UsageError as error:
            raise UsageError(error.problem, "Use to_arrow() or to_pandas(), or leave it out of features=.") from None
        return makers

    def _is_encoded(self, feature: Feature) -> bool:
        return bool(self._options.encode) and feature.is_category and feature.name in self._store.profile.labels

    def _values(self, columns: Columns, row_numbers: np.ndarray, *, stacks_media: bool) -> dict[str, Any]:
        """Return each feature's values in some rows, as an array or, for media that is not stacked, an iterator."""
        group = BatchGroup(len(row_numbers), {ColumnSelection(name): column for name, column in columns.items()})
        for transform in self._transforms:
            group = transform(group, Context(seed=None, epoch=0, positions=row_numbers))
        values: dict[str, Any] = {}
        for name, maker in self._makers.items():
            if isinstance(maker, Tensor):
                values[name] = as_array(as_objects(maker.make(group)))
            elif stacks_media:
                values[name] = maker.stack_if_alike(columns[name])
            else:
                values[name] = maker.each(columns[name])
        return values

    def _read(self, key: Any, *, stacks_media: bool) -> dict[str, Any]:
        row_numbers = self._row_numbers(key)
        return self._values(self._reader.read(row_numbers), row_numbers, stacks_media=stacks_media)

    def _row_numbers(self, key: Any) -> np.ndarray:
        """Return the rows that a slice, a mask or a list of numbers stands for, counted from 0."""
        if isinstance(key, slice):
            return arange(*key.indices(len(self)))
        chosen = np.asarray(key)
        if chosen.dtype == bool and chosen.shape == (len(self),):
            return np.flatnonzero(chosen)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise self._bad_key_error(key, chosen)
        if chosen.size:
            for number in (int(chosen.max()), int(chosen.min())):
                if not -len(self) <= number < len(self):
                    raise IndexError(f"There is no row {number:,}: {self._store.name} has {counted(len(self), 'row')}.")
        return chosen.astype(np.int64) % len(self)

    def _bad_key_error(self, key: Any, chosen: np.ndarray) -> Exception:
        if chosen.ndim == 1 and all(type(number) is int for number in chosen):  # They are too large for int64.
            return IndexError(f"There are {counted(len(self), 'row')}.")
        if chosen.ndim == 1 and chosen.dtype == bool and len(chosen) > 1:
            return TypeError(f"A mask needs a value for each of the {len(self):,} rows, not {len(chosen):,}.")
        problem = f"Rows are chosen by a number, a slice, a list of numbers or a mask, not by {quoted(repr(key))}."
        if isinstance(key, str):
            problem += " To choose features, pass features= to rows()."
        return TypeError(problem)

    @overload
    def __getitem__(self, key: int | np.integer) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | np.ndarray) -> dict[str, np.ndarray]: ...

    def __getitem__(self, key: Any) -> dict[str, Any]:
        """Return a dict of one row's values; or, for several rows, of arrays as in a batch."""
        # A bool comes this way too. `_row_numbers` then takes it for a mask of one row, and not for row 0 or 1.
        if isinstance(key, numbers.Integral) or getattr(key, "ndim", None) == 0:
            number = key.item() if hasattr(key, "item") else key
            return self.__getitems__([number])[0]
        return self._read(key, stacks_media=True)

    def __getitems__(self, keys: Sequence[int]) -> list[dict[str, Any]]:
        """Return a dict for each row, from one read. A DataLoader calls this for a batch."""
        return list(_each_row(self._read(keys, stacks_media=False)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        start = 0
        for columns in scan(self._store, self._names_to_read):
            stop = start + len(columns[self._names[0]])
            yield from _each_row(self._values(columns, arange(start, stop), stacks_media=False))
            start = stop

    def to_arrow(self) -> pa.Table:
        """Return all the rows in memory: text as strings, times as times, each axis as a list, and gaps as nulls.

        Images are their files' bytes, and boxes are as they are stored.
        """
        return pa.Table.from_batches(list(record_batches(self._store, self._features)))

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table of `to_arrow` as a DataFrame. Integers and bools with gaps get nullable dtypes."""
        pd = require("pandas", "", "to_pandas()")
        nullable_dtypes = {pa.bool_(): pd.BooleanDtype()}
        for name in _NULLABLE_INTEGERS:
            nullable_dtypes[pa.from_numpy_dtype(name.lower())] = pd.api.types.pandas_dtype(name)
        table = self.to_arrow()
        series = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Without such a dtype, pandas would round integers with gaps to float64.
            series[name] = column.to_pandas(types_mapper=nullable_dtypes.get if column.null_count else None)
        return pd.DataFrame(series)


def _each_row(values_by_name: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for row in zip(*values_by_name.values(), strict=True):
        yield dict(zip(values_by_name, row, strict=True))


def rows(
    path: Data,
    split: str | None = None,
    features: str | Sequence[str] | None = None,
    *,
    where: str | None = None,
    encode: Literal[False, "labels"] = False,
    image_size: Sequence[int] | None = None,
    channels: Literal[1, 3, 4] = 3,
    decode: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_mb: float | None = None,
) -> Rows:
    """Random access to a split, without TensorFlow.

    Args:
        path: A dataset's folder or manifest, on a disk or in a bucket; arrays or NPY files; or what `from_arrays` or
            `mix` returns.
        split: A name, or an expression such as "train+val" or "train[:10%]". Default: the only split, or else "train".
        features: Default: all, with labels and ids.
        where: Only the rows that match, as in "age >= 18 and city != 'Oslo'".
        encode: With "labels", text labels are class ids.
        image_size: Resize images and masks to (height, width). Boxes follow.
        channels: Images are grey (1), RGB (3) or RGBA (4).
        decode: Images are pixels, and not their files' bytes.
        cache_dir: Keep copies of the shards in this local folder.
        cache_mb: The most that folder may hold, in MiB.

    Returns:
        The rows, with `len()`, indexing, `to_arrow()` and `to_pandas()`. It can be pickled.

    Raises:
        UsageError: There is no such split or feature.
        DatasetError: The dataset is missing or damaged. Damage is found as it is read.

    Example:
        rows = npy2tfrec.rows("data", "val")
        rows[17], rows[10:20], rows[[5, 3, 5]]
    """
    if encode not in (False, None, "labels"):
        raise UsageError('rows() takes only encode="labels".', "To encode the inputs, use batches() or a Preprocessor.")
    options = ReadOptions.parse(
        features=features,
        where=where,
        encode=encode,
        image_size=image_size,
        channels=channels,
        decode=decode,
        cache_dir=cache_dir,
        cache_mb=cache_mb,
    )
    store = in_mixed_order(recognise(path)._open(split, options))
    names = names_in(options.features) or store.profile.by_name
    return Rows(store, list(dict.fromkeys(names)), options)
