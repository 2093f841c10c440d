"""Columns that a reader makes of the names of files, folders or classes."""

from collections.abc import Sequence

import pyarrow as pa

from ..._columns.buffers import TEXT, strings_from
from ..._errors import SourceError
from ..._wording import quoted


def text_column(texts: Sequence[str | None]) -> pa.Array:
    """Return the names of files or classes as an Arrow array. A name that is not UTF-8 is an error."""
    try:
        array = strings_from(((text or "").encode() for text in texts), TEXT)
    except UnicodeEncodeError as error:
        raise SourceError(f"The name {quoted(ascii(error.object))} is not UTF-8 text.", "Rename it.") from None
    if None in texts:  # `pa.array` imports pandas, and so is used only where there are nulls.
        return pa.array(texts, TEXT)
    return array
