"""What the user said of how to read the sources. None leaves a choice to detection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceOptions:
    format: str | None
    delimiter: str | None
    header: bool | None
    quoting: bool | None
    skip_rows: int | None
    encoding: str | None
    null: tuple[str, ...]
    date_format: str | None
    on_error: str
    #: For a source whose arrangement depends on which of its columns are wanted.
    select: tuple[str, ...]
    drop: tuple[str, ...]
