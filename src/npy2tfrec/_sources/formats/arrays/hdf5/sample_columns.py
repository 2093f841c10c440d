"""A feature that has a dataset or an attribute in each sample: its type, and its values as an Arrow array."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ....._columns.buffers import TEXT, offsets_of, strings_from, to_arrow
from ....._columns.evidence import InferredType
from ....._columns.from_numpy import tensors_of
from ....._format.schema import Feature
from ....arrays.conversion import array_types, numpy_to_arrow
from ....arrays.file_bytes import is_byte, is_opaque
from ....arrays.sliced import is_hdf5_text
from .catalog import ArrayForm

_NUMBER_KINDS = "biufc"


@dataclass(frozen=True)
class SampleColumn:
    """How the values that the samples have for one feature are joined."""

    inferred: InferredType
    #: The dtype that holds the numbers of all samples. It is None for text and for files.
    dtype: np.dtype | None = None
    #: This has None for each axis whose size differs between samples.
    shape: tuple[int | None, ...] = ()
    #: Whether each sample's value is one string of bytes.
    is_binary: bool = False
    #: The name of the attribute that holds its values, unless datasets do.
    attribute: str | None = None

    def to_arrow(self, values: Sequence[np.ndarray | None]) -> pa.Array:
        """Return an array with a row for each value. None is a missing one."""
        present = [value for value in values if value is not None]
        if not present:
            return pa.nulls(len(values))
        array = strings_from(value.tobytes() for value in present) if self.is_binary else self._nested(present)
        if len(present) == len(values):
            return array
        is_missing = np.array([value is None for value in values])
        return array.take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))

    def _nested(self, values: list[np.ndarray]) -> pa.Array:
        """Return values as lists down to their last ragged axis, and as tensors below that."""
        list_axes = max((axis + 1 for axis, size in enumerate(self.shape) if size is None), default=0)
        item_shape = values[0].shape[list_axes:]
        sizes = np.array([value.shape[:list_axes] for value in values], np.int64)
        item_count = int(sizes.prod(axis=1).sum())
        if self.dtype is None:
            strings = strings_from((_encoded(text) for value in values for text in value.flat), TEXT)
            array = tensors_of(strings, item_count, item_shape)
        else:
            numbers = np.concatenate(values, axis=None, dtype=self.dtype)
            array = numpy_to_arrow(numbers.reshape(item_count, *item_shape))
        for axis in reversed(range(list_axes)):
            lengths = np.repeat(sizes[:, axis], sizes[:, :axis].prod(axis=1))
            array = pa.LargeListArray.from_arrays(to_arrow(offsets_of(lengths)), array)
        return array


def describe_column(name: str, forms: Collection[ArrayForm], *, is_media: bool) -> SampleColumn:
    """Return the column whose samples have these forms. `is_media` says that it holds media files or their paths."""
    are_opaque = all(is_opaque(dtype) and not shape for shape, dtype in forms)
    are_bytes = all(is_byte(dtype) and len(shape) == 1 for shape, dtype in forms)
    if are_opaque or (is_media and are_bytes):
        return SampleColumn(InferredType(Feature(name, "binary")), is_binary=True)

    shapes = {form.shape for form in forms}
    if len(set(map(len, shapes))) > 1:
        return _refused(f"it has the shape {min(shapes, key=len)} in one sample and {max(shapes, key=len)} in another")
    shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))
    if all(is_hdf5_text(form.dtype) for form in forms):
        return SampleColumn(InferredType(), shape=shape)  # Only the values show whether they are UTF-8.
    dtypes = {form.dtype for form in forms}
    if any(dtype.kind not in _NUMBER_KINDS for dtype in dtypes):
        return _refused("it is neither an array of numbers in every sample, nor text in every sample")

    dtype = np.result_type(*dtypes).newbyteorder("=")
    if dtype.kind in "fc" and any(other.kind in "iu" and other.itemsize == 8 for other in dtypes):
        return _refused("it has 64-bit integers in some samples, which the type of the others cannot hold exactly")
    inferred = array_types(name, dtype, max(shapes, key=math.prod))[name]
    feature = inferred.feature and replace(inferred.feature, shape=shape)
    return SampleColumn(replace(inferred, feature=feature, fixed_shape=False), dtype, shape)


def _refused(reason: str) -> SampleColumn:
    return SampleColumn(InferredType(refusal=reason))


def _encoded(text: str | bytes) -> bytes:
    """Return a string's bytes. h5py decodes those of an attribute, and escapes any that are not UTF-8."""
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text
