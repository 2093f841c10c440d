"""Columns to records, with no object per row.

Stretches of a record that have one width in all rows are built as a matrix. If that is the whole record
we are done; otherwise Arrow joins the matrices and the values of varying size, row by row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from .._format.schema import MAX_RECORD_BYTES, Feature
from . import varints
from .buffers import allocate, as_bytes, at_every_byte, make_strings, offsets_of, string_parts, strings_from
from .checksums import length_checksums
from .columns import Column
from .fields import EXAMPLE_HEADER_BYTES, FIRST, SECOND, Field, fields_of
from .framing import FOOTER_BYTES, FRAME_BYTES, Records, seal

_SCATTER_FROM_CELLS = 24
_SCATTERED_AT_ONCE = 1 << 15  # Values, so that the work stays in the cache.


class RecordTooLarge(Exception):
    def __init__(self, row: int, size_bytes: int) -> None:
        super().__init__(row, size_bytes)
        self.row, self.size_bytes = row, size_bytes


@dataclass(frozen=True)
class _Varints:
    values: np.ndarray
    width: int


#: Part of a matrix: the same bytes in every row, a varint for each row, or each row's raw values.
_Cell = bytes | _Varints | np.ndarray


def _width(cell: _Cell) -> int:
    if isinstance(cell, np.ndarray):
        return cell.nbytes // len(cell)
    return len(cell) if isinstance(cell, bytes) else cell.width


def _matrix(cells: list[_Cell], rows: int) -> np.ndarray:
    starts = list(accumulate(map(_width, cells), initial=0))
    matrix = allocate((rows, starts[-1]))
    template = bytearray()
    # Cells of one kind are written together: one sweep over the matrix, not one for each.
    kinds: dict[Any, list[tuple[Any, int]]] = {}

    def lay_template(stop: int) -> None:
        if template:
            matrix[:, stop - len(template) : stop].view(f"V{len(template)}")[...] = np.void(bytes(template))
            template.clear()

    for cell, (start, stop) in zip(cells, pairwise(starts), strict=True):
        if isinstance(cell, bytes):
            template += cell
        elif isinstance(cell, _Varints) or cell.ndim == 1:
            template += bytes(stop - start)
            values = cell.values if isinstance(cell, _Varints) else cell
            kinds.setdefault((isinstance(cell, _Varints), stop - start, values.dtype), []).append((values, start))
        elif stop > start:
            lay_template(start)
            target, whole = matrix[:, start:stop], f"V{stop - start}"
            if cell.flags.c_contiguous:
                target.view(whole)[:, 0] = as_bytes(cell).view(whole)
            else:
                target.view(cell.dtype).reshape(cell.shape)[...] = cell
    lay_template(starts[-1])
    for (is_varint, width, _), members in kinds.items():
        _write_scalars(matrix, members, width, is_varint)
    return matrix


def _write_scalars(matrix: np.ndarray, members: list[tuple[np.ndarray, int]], width: int, is_varint: bool) -> None:
    if len(members) < _SCATTER_FROM_CELLS:
        for values, start in members:
            if is_varint:
                varints.write(values, matrix[:, start : start + width])
            else:
                matrix[:, start : start + width].view(values.dtype)[:, 0] = values
        return
    columns, step = np.stack([values for values, _ in members]), max(1, _SCATTERED_AT_ONCE // len(members))
    places = np.arange(step)[:, None] * matrix.shape[1] + np.array([start for _, start in members])
    for first in range(0, len(matrix), step):
        values = np.ascontiguousarray(columns[:, first : first + step].T)
        if is_varint:
            varints.write(values, encoded := np.empty((*values.shape, width), np.uint8))
            values = encoded.reshape(len(values), -1)
        at_every_byte(matrix[first:].reshape(-1), f"V{width}")[places[: len(values)]] = values.view(f"V{width}")


def _as_strings(matrix: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    return make_strings(matrix, np.arange(len(matrix) + 1) * matrix.shape[1], valid)


def _join(strings: list[pa.Array]) -> pa.Array:
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*strings, strings_from([b""])[0], null_handling="replace")


def _varying_values(field: Field, column: Column) -> pa.Array:
    """The value of a field of varying size, as one string for each row."""
    if field.level is not None:
        encoded = _matrix(
            [_Varints(column.lengths[field.level], varints.LENGTH_WIDTH)], len(column.lengths[field.level])
        )
        return make_strings(encoded.ravel(), column.bounds()[field.level] * varints.LENGTH_WIDTH, column.valid)
    if not column.is_text:
        item_bytes = column.values.itemsize * int(np.prod(column.values.shape[1:]))
        return make_strings(as_bytes(column.values), column.bounds()[-1] * item_bytes)
    if not field.is_string_list:
        return column.values
    sizes = np.diff(string_parts(column.values)[1])
    headers = _matrix([FIRST, _Varints(sizes, varints.width_for(int(sizes.max(initial=0))))], len(sizes))
    data, offsets = string_parts(_join([_as_strings(headers), column.values]))
    bounds = column.bounds()[-1]
    return make_strings(data, offsets[bounds], column.valid)


def _varying_header(field: Field, sizes: np.ndarray) -> list[_Cell]:
    """The cells before values of these sizes. All its lengths have one width, which the decoder relies on."""
    tags = [field.list_tag, field.key + SECOND, FIRST]
    if not field.is_string_list:
        tags.insert(0, FIRST)
    largest = int(sizes.max()) + sum(map(len, tags))
    width = next((w for w in range(1, varints.LENGTH_WIDTH) if largest + 3 * w < 1 << 7 * w), varints.LENGTH_WIDTH)
    cells: list[_Cell] = []
    for tag in tags:
        cells[:0] = [tag, _Varints(sizes, width)]
        sizes = sizes + (len(tag) + width)
    return cells


class Encoder:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = fields_of(features)

    def encode(self, columns: dict[str, Column], rows: int) -> Records:
        # Each stretch is a list of cells with the rows that have it, or a finished Arrow array.
        stretches: list[Any] = [([], None)]
        entry_bytes = np.zeros(1, np.int64)

        def add(cells: list[_Cell], valid: np.ndarray | None) -> None:
            if valid is None and isinstance(stretches[-1], tuple) and stretches[-1][1] is None:
                stretches[-1][0].extend(cells)
            else:
                stretches.append((cells, valid))

        for field in self._fields:
            column = columns[field.feature.name]
            valid = column.valid
            sizes: Any = field.entry_bytes
            if field.value_bytes is None:
                values = _varying_values(field, column)
                sizes = np.diff(string_parts(values)[1])
                header = _varying_header(field, sizes)
                sizes = sizes + sum(map(_width, header))
                add(header, valid)
                stretches.append(values)
            elif field.encoding == "int64":
                add([field.header, _Varints(column.values, field.value_bytes)], valid)
            else:
                add([field.header, column.values], valid)
            entry_bytes = entry_bytes + (sizes if valid is None else sizes * valid)
        add([bytes(FOOTER_BYTES)], None)

        lengths = entry_bytes + EXAMPLE_HEADER_BYTES
        if lengths.max() > MAX_RECORD_BYTES:
            raise RecordTooLarge(int(lengths.argmax()), int(lengths.max()))
        frame: list[_Cell] = [lengths, length_checksums(lengths), FIRST, _Varints(entry_bytes, varints.LENGTH_WIDTH)]
        one_size = len(stretches) == 1
        stretches[0][0][:0] = [_matrix(frame, 1).tobytes()] if one_size else frame
        if one_size:
            data = _matrix(stretches[0][0], rows).reshape(-1)
        else:
            strings = [_as_strings(_matrix(s[0], rows), s[1]) if isinstance(s, tuple) else s for s in stretches]
            data = string_parts(_join(strings))[0]
        records = Records(data, offsets_of(np.broadcast_to(lengths + FRAME_BYTES, rows)))
        assert records.offsets[-1] == len(data)
        seal(records)
        return records
