"""Arrow's CSV reader, with the settings under which it loses nothing, and a check for what it still can."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...._columns.buffers import TEXT, string_parts, strings_from, to_numpy
from . import numbers
from .looks import MISSING
from .table import Table

#: The formats that Arrow can read as numbers, and the dtype that it gives.
DTYPES = {"int:dot": "int64", "uint:dot": "uint64", "float:dot": "float64", "float:comma": "float64", **numbers.NARROW}
ARROW_TYPES = {cell_format: pa.type_for_alias(dtype) for cell_format, dtype in DTYPES.items()}
# Arrow converts a block column by column, which is quickest while the block is in the cache.
_BLOCK_BYTES = 1 << 20
_ROWS_PER_BLOCK = 256
_NULLS = sorted({form for token in MISSING for form in (token, token.upper(), token.title())})


def read_arrays(
    table: Table, data: np.ndarray, types: dict[str, pa.DataType], decimal: str, has_quotes: bool, in_blocks: bool
) -> dict[str, pa.Array] | None:
    """None if Arrow refuses. `in_blocks` is quicker, but it also refuses a row that is longer than a block."""
    if not len(data):
        return dict.fromkeys(types, strings_from([], TEXT))
    block_bytes = max(_BLOCK_BYTES, _ROWS_PER_BLOCK * table.row_bytes)
    if has_quotes or not in_blocks:  # Arrow drops the LF of a quoted CRLF that straddles two blocks.
        block_bytes = len(data) + 1
    try:
        parsed = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            csv.ReadOptions(use_threads=False, block_size=block_bytes, column_names=table.names),
            csv.ParseOptions(
                delimiter=table.dialect.delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=[*_NULLS, *table.cell_options.null],
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(types, parsed.combine_chunks().to_batches()[0].columns, strict=True))


def is_trustworthy(arrays: dict[str, pa.Array], suspects: int, decimal: str) -> bool:
    """Whether Arrow cannot have dropped a leading zero, read hex, rounded an integer or overflowed."""
    for array in arrays.values():
        if array.type.id == pa.float64().id:
            values = np.abs(to_numpy(array, np.float64))
            if (values >= numbers.EXACT_IN_FLOAT).any():
                return False
        elif suspects and array.type == TEXT:
            nothing, newline = strings_from([b"", b"\n"], TEXT)
            suspects -= numbers.suspect_zeros(
                string_parts(pc.binary_join_element_wise(array, nothing, newline))[0], decimal
            )
    return suspects == 0
