"""NumPy values as columns."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from .._errors import SourceError, quoted
from .._format.schema import ITEM_BYTES, MAX_RANK, MAX_RECORD_BYTES, Feature
from .._records.buffers import make_strings, offsets_of
from .._records.columns import Column
from .findings import Finding, Findings
from .protocol import Chunk, Found, Spellings

_NOT_A_TIME = np.iinfo(np.int64).min
_REFUSALS = {
    "O": "it holds pickled Python objects, which are never unpickled",
    "V": "it holds bytes of no type, as bfloat16 does when saved; save it as float32",
}


def _leaves(dtype: np.dtype, path: tuple[str, ...], shape: tuple[int, ...]) -> Iterator[tuple]:
    if dtype.subdtype:
        yield from _leaves(dtype.subdtype[0], path, shape + dtype.subdtype[1])
    elif dtype.names:
        for name in dtype.names:
            yield from _leaves(dtype[name], (*path, name), shape)
    else:
        yield path, dtype, shape


def _finding(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> Finding:
    if len(shape) > MAX_RANK:
        return Finding(refusal=f"its rows have {len(shape)} axes, and the limit is {MAX_RANK}")
    if (size_bytes := np.prod(shape, dtype=object) * dtype.itemsize) > MAX_RECORD_BYTES:
        return Finding(refusal=f"one row takes {size_bytes:,} bytes, and a record's limit is 2 GiB")
    if dtype.kind in "US":
        return Finding(Feature(name, "string" if dtype.kind == "U" else "binary", shape), rigid=True)
    if dtype.kind in "Mm":
        unit, step = np.datetime_data(dtype)
        if unit == "generic" or step != 1:
            return Finding(refusal=f"its unit of time, {dtype}, is not a plain one")
        kind = "duration" if dtype.kind == "m" else "date" if unit in ("Y", "M", "W", "D") else "datetime"
        return Finding(Feature(name, "int64", shape, time=kind, unit=unit), rigid=True)
    if dtype.name in ITEM_BYTES:
        return Finding(Feature(name, dtype.name, shape), rigid=True)
    if dtype.kind in "fc":
        nearest = Feature(name, "float64" if dtype.kind == "f" else "complex128", shape)
        return Finding(nearest, rigid=True, objection=f"{dtype.name} has no TensorFlow type")
    return Finding(refusal=_REFUSALS.get(dtype.kind, f"{dtype} has no TensorFlow type"))


@lru_cache(maxsize=256)
def _layout(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> dict[str, tuple[tuple[str, ...], Finding]]:
    layout = {}
    for path, leaf, shape in _leaves(dtype, (), row_shape):
        column = ".".join(path) or name
        twice = Finding(refusal="two fields have that name")
        layout[column] = path, twice if column in layout else _finding(column, leaf, shape)
    return layout


def describe_array(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> Findings:
    """One column called `name`, or one for each field of a structured dtype."""
    return {column: finding for column, (_, finding) in _layout(name, dtype, row_shape).items()}


def array_chunk(name: str, rows: np.ndarray, spellings: Spellings, place: Callable[[str, int], str]) -> Chunk:
    columns = {}
    for column, (path, finding) in _layout(name, rows.dtype, rows.shape[1:]).items():
        if column in spellings:
            if finding.refusal:
                raise SourceError(f"{place(column, 0)}, column {quoted(column)}: {finding.refusal}.")
            values = rows
            for field in path:
                values = values[field]
            columns[column] = Found(finding.feature, _column(column, values, place), finding.objection)
    return Chunk(len(rows), columns, place)


def _column(name: str, values: np.ndarray, place: Callable[[str, int], str]) -> Column:
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind in "US":
        return _text(name, values, place)
    if values.dtype.kind == "b":  # Any byte but 0 is true, and only 1 is true to everyone.
        return Column(values.view(np.uint8) != 0)
    if values.dtype.kind not in "Mm":
        return Column(values)
    counts = values.view(np.int64)
    if values.ndim > 1:
        return Column(counts)
    valid = counts != _NOT_A_TIME
    return Column(counts[valid]).spread(valid)


def _text(name: str, values: np.ndarray, place: Callable[[str, int], str]) -> Column:
    """Fixed-width strings without their padding."""
    if not values.size:  # Rows of no strings have no length of their own, so they are stored as ragged.
        levels = [np.full(int(np.prod(values.shape[:axis])), values.shape[axis]) for axis in range(1, values.ndim)]
        return Column(make_strings(b"", np.zeros(1, np.int64)), tuple(levels))
    is_unicode = values.dtype.kind == "U"
    flat = np.ascontiguousarray(values).reshape(-1)
    units = flat.view(np.uint32 if is_unicode else np.uint8).reshape(len(flat), -1)
    offsets = offsets_of(lengths := np.strings.str_len(flat))
    content = units[np.arange(units.shape[1]) < lengths[:, None]]
    if is_unicode:
        try:
            data = str(content.data, "utf-32-le").encode()
        except UnicodeError as error:
            position = getattr(error, "start", 0) // 4
            row = (int(np.searchsorted(offsets, position, side="right")) - 1) * len(values) // len(flat)
            raise SourceError(
                f"{place(name, row)}, column {quoted(name)}: U+{int(content[position]):04X} is not a character, "
                "so UTF-8 cannot hold it.",
                "Mend the text, or leave the column out with --drop.",
            ) from None
        if len(data) > len(content):
            offsets = offsets_of(1 + np.searchsorted([0x80, 0x800, 0x10000], content, side="right"))[offsets]
        content = np.frombuffer(data, np.uint8)
    return Column(make_strings(content, offsets), text_shape=values.shape[1:])
