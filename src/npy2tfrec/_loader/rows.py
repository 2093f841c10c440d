"""`rows`: any row of a split by its number, and all of them as a table."""

import numbers
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from .._columns.column import Column
from .._errors import UsageError, counted, listed, quoted, require
from .._format.validation import read_manifest
from .._integers import arange
from .._options.keywords import Dataset
from .._options.load import ReadOptions
from .._preprocess.images import ImageDecoder
from .._preprocess.preprocessor import check_image_options, feature_names
from .._preprocess.tensor_builder import Transforms
from .._preprocess.tensors import Tensor, as_array, as_objects
from .._store.scan import scan
from .._store.shards.fetch import RowReader
from .._store.shards.store import View
from .._store.tables import record_batches
from .stream import BatchGroup, Pick

if TYPE_CHECKING:
    import pandas as pd


class Rows:
    """The rows of a split, read and checked as they are asked for. A DataLoader or Grain can take it as it is."""

    def __init__(self, view: View, names: list[str], options: ReadOptions) -> None:
        self._view, self._features, self._options = view, [view.manifest.feature(name) for name in names], options
        check_image_options(self._features, options)
        self._read = {*names, *(f.boxes_of for f in self._features if f.boxes_of and options.image_size)}
        self._reader = RowReader(view, self._read)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self._view, [feature.name for feature in self._features], self._options)

    def __repr__(self) -> str:
        where = f"{quoted(self._view.name)} of {quoted(self._view.manifest._folder, 200)}"
        return f"<Rows: {len(self):,} from {where}, with {listed((feature.name for feature in self._features), 5)}>"

    def __len__(self) -> int:
        return self._view.rows

    @cached_property
    def _makers(self) -> dict[str, Tensor | ImageDecoder]:
        """Images need no one size here, since a single row may be asked for."""
        manifest, options = self._view.manifest, self._options
        transforms = Transforms(manifest, self._view.whole_splits(), options)
        try:
            return {
                f.name: ImageDecoder(f, f.name in manifest.labels, options)
                if f.image and options.decode
                else transforms.input(f, Pick(f.name))
                for f in self._features
            }
        except UsageError as error:
            raise UsageError(error.problem, "Use to_arrow() or to_pandas(), or leave it out of features=.") from None

    def _values(self, columns: dict[str, Column], stacks_images: bool) -> dict[str, Any]:
        group = BatchGroup(len(next(iter(columns.values()))), {Pick(name): own for name, own in columns.items()})
        statistics = self._view.manifest.splits[self._view.slices[0].split].statistics

        def made(name: str, maker: Tensor | ImageDecoder) -> Any:
            if isinstance(maker, Tensor):
                return as_array(as_objects(maker.make(group)))
            if stacks_images:
                return maker.stacked_as_they_are(columns[name], statistics[name]["images"]).values
            return maker.each(columns[name])

        return {name: made(name, maker) for name, maker in self._makers.items()}

    def _numbers(self, key: Any) -> np.ndarray:
        if isinstance(key, slice):
            return arange(*key.indices(len(self)))
        found = np.asarray(key)
        if found.dtype == bool and found.shape == (len(self),):
            return np.flatnonzero(found)
        if found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
            if found.ndim == 1 and all(type(number) is int for number in found):
                raise IndexError(f"There are {counted(len(self), 'row')}.")
            if found.dtype == bool and found.ndim == 1 and len(found) > 1:
                raise TypeError(f"A mask needs a value for each of the {len(self):,} rows, not {len(found):,}.")
            raise TypeError(
                f"Rows are chosen by a number, a slice, a list of numbers or a mask, not by {quoted(repr(key))}."
                + " To choose features, pass features= to rows()." * isinstance(key, str)
            )
        if found.size and not -len(self) <= int(found.min()) <= int(found.max()) < len(self):
            outside = int(found.max()) if int(found.max()) >= len(self) else int(found.min())
            raise IndexError(f"There is no row {outside:,}: {self._view.name} has {counted(len(self), 'row')}.")
        return found.astype(np.int64) % len(self)

    @overload
    def __getitem__(self, key: int | np.integer) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | np.ndarray) -> dict[str, np.ndarray]: ...

    def __getitem__(self, key: Any) -> dict[str, Any]:
        """A dict of one row's values; or, for several rows, of arrays as in a batch."""
        if isinstance(key, numbers.Integral) or getattr(key, "ndim", None) == 0:  # A bool fails as a mask.
            return self.__getitems__([key.item() if hasattr(key, "item") else key])[0]
        return self._values(self._reader.read(self._numbers(key)), True)

    def __getitems__(self, keys: Sequence[int]) -> list[dict[str, Any]]:
        """A dict for each row, from one read. A DataLoader calls this for a batch."""
        return list(_apart(self._values(self._reader.read(self._numbers(keys)), False)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for columns in scan(self._view, self._read):
            yield from _apart(self._values(columns, False))

    def to_arrow(self) -> pa.Table:
        """All the rows, in memory: text as strings, times as times, each axis as a list, and gaps as nulls.

        Images are their files' bytes, and boxes are as they are stored.
        """
        return pa.Table.from_batches(list(record_batches(self._view, self._features)))

    def to_pandas(self) -> "pd.DataFrame":
        """As `to_arrow`. Integers and bools with gaps get pandas's nullable dtypes, so they stay exact."""
        pd, table = require("pandas", "", "to_pandas()"), self.to_arrow()
        nullable = {pa.from_numpy_dtype(name.lower()): pd.api.types.pandas_dtype(name) for name in _NULLABLE}
        nullable[pa.bool_()] = pd.BooleanDtype()
        columns = zip(table.column_names, table.columns, strict=True)
        return pd.DataFrame({n: c.to_pandas(types_mapper=nullable.get if c.null_count else None) for n, c in columns})


_NULLABLE = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


def _apart(arrays: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True))


def rows(
    path: Dataset,
    split: str | None = None,
    features: str | Sequence[str] | None = None,
    *,
    image_size: Sequence[int] | None = None,
    channels: Literal[1, 3, 4] = 3,
    decode: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_mb: float | None = None,
) -> Rows:
    """Random access to a split, without TensorFlow.

    Args:
        path: The dataset's folder or manifest, on a disk or in a bucket.
        split: A name, or an expression such as "train+val" or "train[:10%]". Default: the only split, or else "train".
        features: Default: all, with labels and ids.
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
    manifest = read_manifest(path)
    names = list(manifest._by_name) if features is None else feature_names("features", features)
    options = ReadOptions.parse(
        image_size=image_size, channels=channels, decode=decode, cache_dir=cache_dir, cache_mb=cache_mb
    )
    return Rows(View(manifest, split, None, options.cache), list(dict.fromkeys(names)), options)
