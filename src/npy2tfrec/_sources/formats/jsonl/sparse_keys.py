"""Keeping the cost of JSON in proportion to its size, even if its objects use their keys as data.

Arrow gives every row a cell for every key that any row has. So where each row brings a new key, the cells grow with the
square of the rows.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa

from ...._columns.nesting import prefixes
from ...._errors import SourceError
from ...._integers import ceil_div
from ...._wording import option, quoted

#: A slice of rows could not have more cells than this, even if all its keys differed.
_SLICE_CELLS = 1 << 24
#: The columns that are read of a block may have this many cells, or more if `memory_mb` has room for them.
_CELLS_ALWAYS_ALLOWED = 50_000_000
_BYTES_PER_CELL = 16
# Inside an object or an array, a comma would stand between the two braces.
_END_OF_ROW = re.compile(rb"\}[ \t\r]*\n(?=\s*\{)")


def slices_of_few_cells(lines: memoryview) -> Iterator[memoryview]:
    """Cut lines into slices of whole rows, each of which is cheap to parse whatever its keys are."""
    characters = np.frombuffer(lines, np.uint8)
    most_objects = int(np.count_nonzero(characters == ord("{")))
    most_keys = int(np.count_nonzero(characters == ord(":")))
    if most_objects * most_keys <= _SLICE_CELLS:
        yield lines
        return
    # The margin spares most slices a second cut, which they would need for being a little denser than the mean.
    slice_count = math.ceil(1.1 * math.sqrt(most_objects * most_keys / _SLICE_CELLS))
    slice_bytes = len(lines) // slice_count
    start = 0
    while end_of_row := _END_OF_ROW.search(lines, start + slice_bytes):
        yield from slices_of_few_cells(lines[start : end_of_row.end()])
        start = end_of_row.end()
    if not start:  # The last row is very long, and any rows before it must still be cut.
        start = max((end_of_row.end() for end_of_row in _END_OF_ROW.finditer(lines)), default=0)
        if not start:
            yield lines
            return
        yield from slices_of_few_cells(lines[:start])
    yield from slices_of_few_cells(lines[start:])


def fields_with_only(columns: Collection[str], fields: Iterable[pa.Field]) -> list[pa.Field]:
    """Return the fields that hold some leaf columns, with all other keys taken out of their objects."""
    wanted = {prefix for name in columns for prefix in prefixes(name)}

    def narrowed_fields(fields: Iterable[pa.Field], parent: str) -> Iterator[pa.Field]:
        for field in fields:
            name = parent + field.name
            if name in columns:
                yield field
            elif name in wanted:
                yield field.with_type(narrowed_type(field.type, name))

    def narrowed_type(arrow_type: pa.DataType, name: str) -> pa.DataType:
        if pa.types.is_list(arrow_type):
            return pa.list_(narrowed_type(arrow_type.value_type, name))
        if pa.types.is_struct(arrow_type):
            return pa.struct(narrowed_fields(arrow_type, f"{name}."))
        return arrow_type

    return list(narrowed_fields(fields, ""))


def check_cells_fit(label: str, columns: Collection[str], rows: int, memory_mb: float) -> None:
    """Refuse to read so many columns of a block's rows that their cells, nearly all empty, would fill the memory."""
    cells = len(columns) * rows
    needed_mb = ceil_div(cells * _BYTES_PER_CELL, 2**20)
    if cells <= _CELLS_ALWAYS_ALLOWED or needed_mb <= memory_mb:
        return
    keys_by_parent = Counter(parent for name in columns for parent in prefixes(name)[:-1])
    parents_of_most = [parent for parent, keys in keys_by_parent.items() if 2 * keys > len(columns)]
    if parents_of_most:
        parent = max(parents_of_most, key=len)
        problem = f"{quoted(parent)} has {keys_by_parent[parent]:,} different keys"
        remedy = f"Leave it out with {option('drop', parent)}"
    else:
        problem = f"its objects have {len(columns):,} different keys"
        remedy = f"Name the keys to keep with {option('select')}"
    raise SourceError(
        f"{label}: {problem}, and each would be a column that is empty in nearly every row.",
        f'{remedy}, or write such data as a list of objects like {{"key": "a", "value": 1}}. '
        f"To store every column all the same, use {option('memory_mb', needed_mb)}.",
    )
