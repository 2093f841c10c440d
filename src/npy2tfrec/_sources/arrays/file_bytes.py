"""Arrays whose rows are the bytes of image or audio files, which may be padded with zeros to one length."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ..._columns.buffers import strings_from
from ..._media.registry import MEDIA_TYPES
from ..._options.convert import Options

# The last byte of a JPEG, PNG or GIF file is never 0.
_NEVER_END_IN_ZERO = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")
# WAV and WebP files start with this and then with the size of the rest.
_RIFF = b"RIFF"
_RIFF_HEADER_BYTES = 8
_SIGNATURES = (*_NEVER_END_IN_ZERO, _RIFF, b"fLaC", b"OggS", b"ID3", b"II*\0", b"MM\0*")
# Every file of media has one of these, and a path has none.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08]")


def media_columns(options: Options) -> set[str]:
    """Return the columns that hold media or their paths, by the options or by the dataset that is appended to."""
    names = {name for media_name in MEDIA_TYPES for name in getattr(options, media_name)}
    if options.earlier:
        names |= {feature.name for feature in options.earlier.features.values() if feature.media}
    return names


def is_byte(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype.itemsize == 1


def is_opaque(dtype: np.dtype) -> bool:
    """Return whether a dtype is that of `np.void`: bytes that have no type."""
    return dtype.kind == "V" and not dtype.names and not dtype.subdtype


def are_files(rows: np.ndarray) -> bool:
    """Return whether the first rows of an array hold files, rather than their paths, pixels or samples."""
    if rows.ndim == 2 and is_byte(rows.dtype):
        return any(row.tobytes().startswith(_SIGNATURES) for row in rows)
    if rows.ndim != 1:
        return False
    if is_opaque(rows.dtype):
        return True
    for row in rows:
        if isinstance(row, np.ndarray) and is_byte(row.dtype):
            return True
        if isinstance(row, bytes) and _CONTROL_CHARACTER.search(row):
            return True
    return False


def files_in(rows: np.ndarray) -> pa.Array:
    """Return the file in each row of an array."""
    if rows.dtype.hasobject:
        return strings_from(map(bytes, rows))
    # A slice keeps the zeros at the end of a fixed-width string, and an item does not. They may belong to the file.
    return strings_from(_without_padding(rows[row : row + 1].tobytes()) for row in range(len(rows)))


def _without_padding(content: bytes) -> bytes:
    """Return a file without the zeros that follow it. They stay if its format does not show where it ends."""
    if content.startswith(_RIFF):
        size_bytes = _RIFF_HEADER_BYTES + int.from_bytes(content[len(_RIFF) : _RIFF_HEADER_BYTES], "little")
        return content[:size_bytes] + content[size_bytes:].rstrip(b"\0")
    if content.startswith(_NEVER_END_IN_ZERO):
        return content.rstrip(b"\0")
    return content
