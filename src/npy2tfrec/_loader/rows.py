"""`rows`: any row of a split by its number, and all of them as a table."""

import numbers
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from .._data.opening import recognise
from .._errors import UsageError, require
from .._format.schema import Feature
from .._integers import arange
from .._options.checks import checked, whole_number
from .._options.keywords import Data
from .._options.load import ReadOptions
from .._options.load_values import names_in
from .._preprocess.transforms.transform import Context
from .._sampling.mixed_order import in_mixed_order
from .._store.row_store import RowStore
from .._store.scan import scan
from .._store.tables import record_batches
from .._wording import counted, listed, quoted, safe
from .row_maker import RowMaker

if TYPE_CHECKING:
    import pandas as pd

_NULLABLE_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


class Rows:
    """The rows of a split, read and checked as they are asked for. A DataLoader or Grain can take it as it is."""

    def __init__(self, store: RowStore, names: list[str] | None, options: ReadOptions) -> None:
        self._store = store
        self._requested = names
        self._options = options
        self._epoch = options.epoch
        self._maker = RowMaker(store, names, options)
        self._reader = store.reader(self._maker.names_to_read)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self._store, self._requested, replace(self._options, epoch=self._epoch))

    def set_epoch(self, epoch: int) -> None:
        """Make random transforms draw anew. They depend on the seed, this epoch and the row's number."""
        self._epoch = checked("epoch", epoch, whole_number(0))

    @property
    def _features(self) -> list[Feature]:
        """The features that were asked for, as they are stored."""
        by_name = self._store.profile.by_name
        return [by_name[name] for name in self._requested or by_name if name in by_name]

    def __repr__(self) -> str:
        where = f"{quoted(self._store.name)} of {safe(self._store.profile.name)}"
        return f"<Rows: {len(self):,} from {where}, with {listed(self._maker.names, 5)}>"

    def __len__(self) -> int:
        return self._store.rows

    def _context(self, row_numbers: np.ndarray) -> Context:
        return Context(self._options.seed or 0, self._epoch, row_numbers)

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
        row_numbers = self._row_numbers(key)
        return self._maker.batch(self._reader.read(row_numbers), self._context(row_numbers))

    def __getitems__(self, keys: Sequence[int]) -> list[dict[str, Any]]:
        """Return a dict for each row, from one read. A DataLoader calls this for a batch."""
        row_numbers = self._row_numbers(keys)
        return list(self._maker.each_row(self._reader.read(row_numbers), self._context(row_numbers)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        start = 0
        for columns in scan(self._store, self._maker.names_to_read):
            stop = start + len(next(iter(columns.values())))
            yield from self._maker.each_row(columns, self._context(arange(start, stop)))
            start = stop

    def to_arrow(self) -> pa.Table:
        """Return all the rows in memory, with Arrow's types for text, times, lists and missing values.

        Images and sounds are their files' bytes, and no transform is applied.
        """
        return pa.Table.from_batches(list(record_batches(self._store, self._features)))

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table of `to_arrow` as a DataFrame. Integers and bools with missing values get nullable dtypes."""
        pd = require("pandas", "", "to_pandas()")
        nullable_dtypes = {pa.bool_(): pd.BooleanDtype()}
        for name in _NULLABLE_INTEGERS:
            nullable_dtypes[pa.from_numpy_dtype(name.lower())] = pd.api.types.pandas_dtype(name)
        table = self.to_arrow()
        series = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Without such a dtype, pandas would round integers with missing values to float64.
            series[name] = column.to_pandas(types_mapper=nullable_dtypes.get if column.null_count else None)
        return pd.DataFrame(series)


def rows(
    path: Data,
    split: str | None = None,
    features: str | Sequence[str] | None = None,
    *,
    where: str | None = None,
    encode: Literal[False, "labels"] = False,
    transform: Any = None,
    seed: int | None = None,
    image_size: Sequence[int] | None = None,
    channels: Literal[1, 3, 4] = 3,
    sample_rate: int | None = None,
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
        transform: Crops, flips and the like, or functions of a row and a random generator, as in `load`.
        seed: With the row's number and `set_epoch`, it fixes what transforms draw.
        image_size: Resize images and masks to (height, width). Boxes follow.
        channels: Images are grey (1), RGB (3) or RGBA (4). With 1, sounds are mixed down.
        sample_rate: Resample sounds to so many samples a second.
        decode: Images and sounds are arrays, and not their files' bytes.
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
        transform=transform,
        seed=seed,
        image_size=image_size,
        sample_rate=sample_rate,
        channels=channels,
        decode=decode,
        cache_dir=cache_dir,
        cache_mb=cache_mb,
    )
    store = in_mixed_order(recognise(path)._open(split, options))
    return Rows(store, list(dict.fromkeys(names_in(options.features))) or None, options)
