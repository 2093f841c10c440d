"""A segment: some whole rows of a file, with all that is needed to parse them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ....._errors import SourceError
from ....._format.schema import Feature
from ...streams import Stream
from ..table import CsvTable


@dataclass(frozen=True, kw_only=True)
class CsvSegment:
    """Consecutive whole rows of a CSV file. It can be pickled, with or without its bytes."""

    table: CsvTable
    #: The table's columns whose type is fixed.
    overrides: Mapping[str, Feature]
    #: Where its bytes lie in the stream that the table opens.
    offset: int
    size_bytes: int
    #: The line on which it starts, and the line on which the next segment does.
    first_line: int
    next_line: int
    is_last: bool
    #: Roughly its size as records.
    record_bytes: int
    #: Its share of the file as that is stored, which may be compressed.
    file_bytes: int
    #: Whether reaching it means decoding the segments before it too.
    needs_earlier_bytes: bool
    #: Its bytes, unless they have been dropped.
    data: np.ndarray | None = field(repr=False)

    def without_data(self) -> "CsvSegment":
        return replace(self, data=None)

    def with_data_from(self, stream: Stream) -> "CsvSegment":
        """Return a copy that has its bytes, read again from the table's stream."""
        data = stream.read(self.offset, self.size_bytes)
        if len(data) < self.size_bytes:
            raise SourceError(f"{self.table.location} was cut short while it was being read.")
        return replace(self, data=data)
