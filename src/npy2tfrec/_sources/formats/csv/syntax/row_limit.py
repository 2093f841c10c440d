"""The limit on a row's size. Without it, a quote that is never closed would draw the whole file into memory."""

from ....._errors import SourceError
from ....._wording import option

MAX_ROW_BYTES = 256 << 20


def row_too_long(label: str, line: int) -> SourceError:
    """Return the error for a row that starts on `line` and passes the limit."""
    return SourceError(
        f"{label}, line {line:,}: the row does not end within the limit of {MAX_ROW_BYTES >> 20} MiB.",
        f"Look there for a quote that is never closed, or use {option('quoting', False)} if quotes are only text.",
    )
