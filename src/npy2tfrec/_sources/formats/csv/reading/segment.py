"""A segment: some whole rows of a file, with all that is needed to parse them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ....._format.schema import Feature
from ..table import CsvTable


@dataclass(frozen=True, kw_only=True)
class CsvSegment:
    """Consecutive whole rows of a CSV file. It can be pickled, with or without its bytes."""

    table: CsvTable
    #: The type of each column whose type is fixed beforehand, as by --dtype, and not inferred from its cells.
    overrides: Mapping[str, Feature]
    #: Where its bytes lie in the stream that the table opens.
    offset: int
    size_bytes: int
    #: The line on which it starts, and the line on which the next segment does.
    first_line: int
    next_line: int
    is_last: bool
    #: Roughly how many bytes its rows take once they are written as records.
    record_bytes: int
    #: Its share of the file as that is stored, which may be compressed.
    file_bytes: int
    #: Whether reaching it means decoding the segments before it too.
    needs_earlier_bytes: bool
    #: Its bytes, unless they have been dropped.
    data: np.ndarray | None = field(repr=False)
