"""Parsing a segment with Arrow's CSV reader, so that nothing is lost.

Arrow first gets the bytes as they are, with the columns' types. Only if that fails, or might have hidden something,
are the rows checked one by one, or the cells read as text. The *sound* rows are those that such a check leaves: they
are neither empty nor malformed.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ....._columns.buffers import TEXT, string_parts, valid_of
from ....._errors import SourceError
from ....._format.schema import Feature
from ....._wording import option
from ..syntax.dialect import SPACE
from ..values.looks import MISSING_MARKERS
from ..values.matching import text_array
from ..values.null_numbers import with_tokens_as_nulls
from .misread_numbers import count_suspect_zeros, may_have_misread_numbers
from .segment_text import SegmentText

#: The columns to read, each with its cell format, such as "float:comma", if that is known.
ColumnFormats = Mapping[str, str | None]

#: Stand-ins for "int:dot" in a column that is about to be cast, which Arrow reads faster straight into its dtype.
NARROW_DTYPES = {"int8:dot": "int8", "int16:dot": "int16", "int32:dot": "int32"}
#: The formats that Arrow can read as numbers, and the dtype that it gives.
NUMBER_DTYPES = {
    "int:dot": "int64",
    "uint:dot": "uint64",
    "float:dot": "float64",
    "float:comma": "float64",
    **NARROW_DTYPES,
}
_ARROW_TYPES = {cell_format: pa.type_for_alias(dtype) for cell_format, dtype in NUMBER_DTYPES.items()}
# Arrow converts a block column by column, which is quickest while the block is in the cache.
_BLOCK_BYTES = 1 << 20
_MIN_ROWS_PER_BLOCK = 256
_NULL_VALUES = sorted({form for marker in MISSING_MARKERS for form in (marker, marker.upper(), marker.title())})


def narrowed_format(cell_format: str | None, target: Feature | None) -> str | None:
    """Return the format in which to read a column that is to be stored as `target`."""
    if cell_format != "int:dot" or target is None:
        return cell_format
    narrow_format = f"{target.dtype}:dot"
    return narrow_format if narrow_format in NARROW_DTYPES else cell_format


def parse_columns(text: SegmentText, formats: ColumnFormats) -> dict[str, pa.Array]:
    """Parse each column as numbers, if its format says so and Arrow reads them faithfully, and else as text."""
    reads_decimal_commas = "float:comma" in formats.values() and text.table.dialect.delimiter != ","
    decimal = "," if reads_decimal_commas else "."
    number_formats = _formats_left_to_arrow(text, formats, decimal)
    types = dict.fromkeys(formats, TEXT)
    for name, cell_format in number_formats.items():
        types[name] = _ARROW_TYPES[cell_format]

    arrays = _parse_with_types(text, types, decimal, has_numbers=bool(number_formats))
    if arrays is None:
        arrays = _run_arrow(text, dict.fromkeys(formats, TEXT), decimal, in_blocks=False)
    if arrays is None:
        raise SourceError(
            f"{text.label}, line {text.first_line:,} or later: the quotes and delimiters do not form rows.",
            f"Check {option('delimiter')}, or use {option('quoting', False)} if quotes are only text.",
        )

    columns = {}
    null_tokens = text.table.cell_options.null_tokens
    for name in formats:
        array = arrays[name]
        if array.type == TEXT:
            columns[name] = text.table.escapes.restore_cells(array)
        else:
            cell_format = number_formats[name]
            columns[name] = with_tokens_as_nulls(array, NUMBER_DTYPES[cell_format], cell_format, null_tokens)
    return columns


def parse_all_as_text(text: SegmentText) -> dict[str, pa.Array]:
    """Parse every column of a segment as text. Return nothing if Arrow refuses."""
    return _run_arrow(text, dict.fromkeys(text.table.names, TEXT), ".", in_blocks=False) or {}


def _formats_left_to_arrow(text: SegmentText, formats: ColumnFormats, decimal: str) -> dict[str, str]:
    """Return the columns that Arrow may read as numbers, with their formats. Arrow takes only one decimal mark."""
    if text.table.cell_options.null_tokens and (text.data == SPACE).any():
        return {}  # Arrow trims a number before reading it, but not before comparing it with the tokens of --null.
    with_other_mark = "float:dot" if decimal == "," else "float:comma"
    return {
        name: cell_format
        for name, cell_format in formats.items()
        if cell_format in NUMBER_DTYPES and cell_format != with_other_mark
    }


def _parse_with_types(
    text: SegmentText, types: dict[str, pa.DataType], decimal: str, *, has_numbers: bool
) -> dict[str, pa.Array] | None:
    """Parse the sound rows in some types. Return None if Arrow refuses them, or may have misread a number."""
    # A suspect zero is one that Arrow would drop from a number, as in 007 or 0x1F. It is harmless in a column of text.
    suspect_zeros = count_suspect_zeros(text.data, decimal) if has_numbers else 0
    if suspect_zeros:  # The columns that were not asked for are then read too, as text, since they may hold the zeros.
        types = dict.fromkeys(text.table.names, TEXT) | types

    arrays = None
    if not len(text.quotes.broken):
        arrays = _run_arrow(text, types, decimal, in_blocks=True)
    if arrays is None or (len(text.table.names) > 1 and _may_have_empty_rows(arrays)):
        has_changed = text.drop_unsound_rows()
        if has_changed or arrays is None:
            arrays = _run_arrow(text, types, decimal, in_blocks=False)
            if suspect_zeros:
                suspect_zeros = count_suspect_zeros(text.sound_data, decimal)

    if arrays is None or may_have_misread_numbers(arrays, suspect_zeros, decimal):
        return None
    return arrays


def _may_have_empty_rows(arrays: dict[str, pa.Array]) -> bool:
    """Return whether some row has no value in any of the columns that were read."""
    is_empty = None
    for array in arrays.values():
        if array.type == TEXT:
            _, offsets = string_parts(pc.ascii_ltrim(array, " \t"))
            lacks_value = np.diff(offsets) == 0
        else:
            is_valid = valid_of(array)
            if is_valid is None:
                return False
            lacks_value = ~is_valid
        is_empty = lacks_value if is_empty is None else is_empty & lacks_value
        if not is_empty.any():
            return False
    return True


def _run_arrow(
    text: SegmentText, types: dict[str, pa.DataType], decimal: str, *, in_blocks: bool
) -> dict[str, pa.Array] | None:
    """Return some columns of the sound rows, or None if Arrow refuses them.

    Reading `in_blocks` is quicker, but it also refuses a row that is longer than a block.
    """
    table = text.table
    data = text.sound_data
    if not len(data):
        return dict.fromkeys(types, text_array([]))
    has_quotes = text.quotes.enclose_fields
    block_bytes = len(data) + 1
    if in_blocks and not has_quotes:  # Arrow drops the LF of a quoted CRLF that straddles two blocks.
        block_bytes = max(_BLOCK_BYTES, _MIN_ROWS_PER_BLOCK * table.row_bytes)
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
                null_values=[*_NULL_VALUES, *table.cell_options.null_tokens],
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(types, parsed.combine_chunks().to_batches()[0].columns, strict=True))
