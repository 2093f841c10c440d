"""What a source is.

A source lists its pieces without decoding them. Each piece is then fetched in order, which is the
cheap and sequential step, and read on any thread. Pieces can be pickled, so a cluster can read them.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .._errors import SourceError
from .._format.schema import MAX_COLUMNS, Feature
from .._records.columns import Column
from .findings import Finding, Findings, finding_of

Resource = TypeVar("Resource")

#: The size of the rows that one thread handles at a time. Larger parts were no faster.
PART_BYTES = 8 << 20
# Each column of a part has a fixed cost, which wide tables must spread over more rows.
_WIDE_FROM_COLUMNS = 32
_PART_BYTES_PER_COLUMN = 4 << 10
#: The hidden column through which a source says which split a row belongs to.
SPLIT_COLUMN = "\0split"
#: A kind of remark. The other kinds are the encodings that a file was seen to have.
EMPTY_ROWS = "empty rows"

#: The columns to read, each with its CSV spelling if it has one.
Spellings = Mapping[str, str | None]


def check_width(label: object, columns: int) -> None:
    """To be called before any work is done for each column."""
    if columns > MAX_COLUMNS:
        raise SourceError(
            f"{label} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.", "Save them as one NumPy array."
        )


class Misfit(SourceError):
    """A value does not fit the type that was guessed from the rows before it. A survey may find one that does."""

    #: The number of the part that it is in.
    part = 0


class PartTooLarge(SourceError):
    """Some rows are far larger than a file's mean, by which it was cut into parts. See `Request.measure_rows`."""


class Undecided(SourceError):
    """The rows so far allow two readings. A survey may find a row that tells."""


@dataclass(frozen=True)
class Request:
    columns: frozenset[str]
    #: What a record adds to a row's values: framing and keys.
    row_overhead_bytes: int = 0
    #: The columns whose type the user or an existing dataset has fixed.
    pins: Mapping[str, Feature] = field(default_factory=dict)
    #: Whether a source must read its rows to learn their sizes, instead of going by their mean.
    measure_rows: bool = False

    @property
    def part_bytes(self) -> int:
        columns = len(self.columns)
        return max(PART_BYTES * (2 if columns >= _WIDE_FROM_COLUMNS else 1), _PART_BYTES_PER_COLUMN * columns)

    def cut(self, rows: int, row_bytes: float) -> Iterator[tuple[int, int, int]]:
        """Even ranges of rows that each fill a part at most: start, stop and weight."""
        row_bytes = max(1, row_bytes + self.row_overhead_bytes)
        count = -(-rows // max(1, int(self.part_bytes // row_bytes)))
        step = -(-rows // count) if rows else 1
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            yield start, stop, int((stop - start) * row_bytes)


@dataclass(frozen=True)
class Found:
    """A column in the type that its source has."""

    feature: Feature | None  # None where a file holds only nulls, of no type.
    column: Column
    #: Why it cannot be stored unless the user asks for a cast.
    objection: str = ""
    #: Whether it is empty lists of no type, so that only the feature's shape counts.
    untyped: bool = False

    def finding(self) -> Finding:
        return replace(finding_of(self.feature, self.column), objection=self.objection, untyped=self.untyped)


@dataclass
class Chunk:
    rows: int
    columns: dict[str, Found]
    #: Says where a column's row is, as in "sales.csv, line 48".
    place: Callable[[str, int], str]
    #: Counts of what the user should hear of, by file and kind.
    remarks: Counter[tuple[str, str]] = field(default_factory=Counter)
    rejects: list[dict[str, Any]] = field(default_factory=list)


class Fetched(ABC):
    @abstractmethod
    def read(self, spellings: Spellings) -> Chunk: ...

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        """The number of rows, and the types that they allow. `spellings` are likely ones, to try first."""
        chunk = self.read(spellings)
        return chunk.rows, {name: found.finding() for name, found in chunk.columns.items()}


@dataclass
class Deferred(Fetched):
    """A piece whose reading is one call."""

    reader: Callable[[Spellings], Chunk]
    #: What `observe` would say, if a header has said it already.
    known: tuple[int, Findings] | None = None

    def read(self, spellings: Spellings) -> Chunk:
        return self.reader(spellings)

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        if self.known is None:
            return super().observe(spellings)
        return self.known[0], {name: finding for name, finding in self.known[1].items() if name in spellings}


class Cursors:
    """What one pass keeps open between pieces: a stream's position, a shared buffer."""

    def __init__(self, spare_bytes: int) -> None:
        #: The memory that a source may hold on to.
        self.spare_bytes = spare_bytes
        self._open: dict[Any, Any] = {}

    def get(self, key: Any, make: Callable[[], Resource]) -> Resource:
        if key not in self._open:
            self._open[key] = make()
        return self._open[key]

    def release(self, key: Any) -> None:
        if hasattr(resource := self._open.pop(key, None), "close"):
            resource.close()

    def close(self) -> None:
        for key in list(self._open):
            self.release(key)


@dataclass(kw_only=True)
class Piece(ABC):
    #: Roughly its bytes as records. Parts are made of pieces by this.
    weight: int
    #: Its share of the source's size, for progress.
    source_bytes: float
    #: None if only reading can tell.
    rows: int | None
    #: Whether reaching it means decoding the piece before it too.
    follows: bool = False

    @abstractmethod
    def fetch(self, cursors: Cursors) -> Fetched: ...

    def forget_data(self) -> None:  # noqa: B027
        """Let go of any bytes that were read to find this piece. Fetching it will read them again."""


class Source(ABC):
    #: What to call it in a message.
    label: str
    size_bytes: int
    #: Its columns in order, with all that its header says of them.
    findings: Findings
    #: An array is one unnamed feature; all else has columns.
    is_array: bool = False
    #: Whether its pieces know their rows without being read.
    knows_rows: bool = True
    #: Columns that identify rows rather than describe them.
    ids: Sequence[str] = ()
    notes: Sequence[str] = ()
    #: For the manifest: the file, its format, and the options that fix what was detected.
    detected: Sequence[dict[str, Any]] = ()

    @abstractmethod
    def pieces(self, request: Request) -> Iterator[Piece]: ...
