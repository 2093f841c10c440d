"""What a conversion asks of a source: which columns, read in what way, and in pieces of what size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._columns.nesting import prefixes
from .._errors import SourceError
from .._format.schema import MAX_COLUMNS, Feature

#: The size of the rows that one thread handles at a time. Larger pieces were no faster.
PIECE_BYTES = 8 << 20
LARGEST_PIECE_BYTES = 96 << 20
# Each column of a piece has a fixed cost, which wide tables must spread over more rows.
_WIDE_FROM_COLUMNS = 32
_PIECE_BYTES_PER_COLUMN = 4 << 10


class PieceTooLarge(SourceError):
    """Some rows are far larger than the mean size by which their file was cut into pieces.

    The conversion catches this, and starts again with `Scan.measure_rows` set.
    """


@dataclass(frozen=True)
class Scan:
    """One pass: a reading of a source from start to end. A conversion may make several, as for types and then values.

    Together with the data, it decides where the source is cut into pieces, the rows that one thread handles at a time.
    """

    columns: frozenset[str] = frozenset()
    #: What a record adds to a row's values: framing and keys.
    row_overhead_bytes: int = 0
    #: The columns whose type the user or an existing dataset has fixed.
    type_overrides: Mapping[str, Feature] = field(default_factory=dict)
    #: Whether a source must read its rows to learn their sizes, instead of going by their mean.
    measure_rows: bool = False
    #: How many times larger the rows become after they are read, as when they are cut into tiles that overlap.
    growth: float = 1
    #: Whether the pass writes nothing. Sources side by side then need not be known to line up before it starts.
    is_preliminary: bool = field(default=False, compare=False)

    @property
    def piece_bytes(self) -> int:
        """The size that a piece should have as records."""
        columns = len(self.columns)
        usual_bytes = 2 * PIECE_BYTES if columns >= _WIDE_FROM_COLUMNS else PIECE_BYTES
        return max(int(usual_bytes / self.growth), _PIECE_BYTES_PER_COLUMN * columns)

    @property
    def largest_piece_bytes(self) -> int:
        """The size up to which a piece may outgrow its plan. Past it, it is cut again by the sizes of its rows."""
        return LARGEST_PIECE_BYTES


class ReadAs(NamedTuple):
    """Hints for reading a column. A source with types of its own has no need of them."""

    #: The type that it will be stored in.
    target: Feature | None = None
    #: How a text column's cells are written, as inference decided in `Parsing.format`. It is not a file format.
    format: Any = None
    #: Whether media is wanted as its file is, unchecked and at its own size.
    as_is: bool = False


#: The columns to read, by name.
WantedColumns = Mapping[str, ReadAs]


def fields_of(columns: Iterable[str], fields: Iterable[str]) -> list[str]:
    """Return the top-level fields that hold some leaf columns. A field's own name may have dots too."""
    wanted = {prefix for name in columns for prefix in prefixes(name)}
    return [name for name in fields if name in wanted]


def check_width(label: object, columns: int) -> None:
    """Refuse a table with too many columns. Call this before doing any work column by column."""
    if columns > MAX_COLUMNS:
        raise SourceError(
            f"{label} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.", "Save them as one NumPy array."
        )
