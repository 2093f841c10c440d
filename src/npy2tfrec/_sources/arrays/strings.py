"""NumPy's fixed-width strings as Arrow strings, without a Python object for each."""

import numpy as np
import pyarrow as pa

from ..._columns.batch import Locator
from ..._columns.buffers import BYTES, TEXT, make_strings, offsets_of, strings_from
from ..._errors import SourceError
from ..._integers import arange
from ..._wording import option, quoted

# NumPy holds text as UTF-32.
_CODE_POINT_BYTES = 4
# From each of these code points on, UTF-8 needs one more byte.
_UTF8_THRESHOLDS = [0x80, 0x800, 0x10000]


def unpadded_strings(column: str, values: np.ndarray, locate: Locator) -> pa.Array:
    """Return the text or the bytes of an array as one flat Arrow array, without the zeros that pad them."""
    is_text = values.dtype.kind == "U"
    if not values.size:
        return strings_from([], TEXT if is_text else BYTES)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    characters, offsets = _join(values, np.uint32 if is_text else np.uint8)
    if not is_text:
        return make_strings(characters, offsets)
    try:
        utf8 = str(characters.data, "utf-32-le").encode()
    except UnicodeError as error:
        position = getattr(error, "start", 0) // _CODE_POINT_BYTES
        string_number = int(np.searchsorted(offsets, position, side="right")) - 1
        row = string_number * len(values) // values.size
        raise SourceError(
            f"{locate(column, row)}, column {quoted(column)}: U+{int(characters[position]):04X} is not a character, "
            "so UTF-8 cannot hold it.",
            f"Correct the text, or leave the column out with {option('drop')}.",
        ) from None
    is_ascii = len(utf8) == len(characters)
    if not is_ascii:
        offsets = _utf8_offsets(characters)[offsets]
    return make_strings(utf8, offsets, kind=TEXT)


def _join(values: np.ndarray, character_type: type) -> tuple[np.ndarray, np.ndarray]:
    """Return the characters of all the strings end to end, without padding, and the offsets of the strings in them."""
    strings = np.ascontiguousarray(values).reshape(-1)
    padded: np.ndarray = strings.view(character_type).reshape(len(strings), -1)
    lengths = np.char.str_len(strings)
    is_content = arange(padded.shape[1]) < lengths[:, None]
    return padded[is_content], offsets_of(lengths)


def _utf8_offsets(code_points: np.ndarray) -> np.ndarray:
    """Return the byte at which each character starts in UTF-8, and then the number of all bytes."""
    bytes_per_character = 1 + np.searchsorted(_UTF8_THRESHOLDS, code_points, side="right")
    return offsets_of(bytes_per_character)
