"""What a source is: a schema, and parts that can be read apart, each as an Arrow batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from .._columns.batch import Batch, Remarks
from .._columns.evidence import Types
from .._columns.from_arrow import infer_schema
from .._columns.nesting import prefixes
from .._errors import SourceError
from .._format.manifest import Manifest
from .._format.schema import MAX_COLUMNS, Feature
from .._notes import Note

Resource = TypeVar("Resource")

#: The size of the rows that one thread handles at a time. Larger parts were no faster.
PART_BYTES = 8 << 20
#: A part may outgrow its planned size up to this size. Past it, it is cut again by the sizes of its rows.
LARGEST_PART_BYTES = 96 << 20
# Each column of a part has a fixed cost, which wide tables must spread over more rows.
_WIDE_FROM_COLUMNS = 32
_PART_BYTES_PER_COLUMN = 4 << 10


class PartTooLarge(SourceError):
    """Some rows are far larger than a file's mean, by which it was cut into parts. See `Scan.measure_rows`."""


def check_width(label: object, columns: int) -> None:
    """To be called before any work is done for each column."""
    if columns > MAX_COLUMNS:
        raise SourceError(
            f"{label} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.", "Save them as one NumPy array."
        )


@dataclass(frozen=True)
class Scan:
    """What a conversion will read, which decides how a source is cut into parts."""

    columns: frozenset[str]
    #: What a record adds to a row's values: framing and keys.
    row_overhead_bytes: int = 0
    #: The columns whose type the user or an existing dataset has fixed.
    type_overrides: Mapping[str, Feature] = field(default_factory=dict)
    #: Whether a source must read its rows to learn their sizes, instead of going by their mean.
    measure_rows: bool = False

    @property
    def part_bytes(self) -> int:
        columns = len(self.columns)
        return max(PART_BYTES * (2 if columns >= _WIDE_FROM_COLUMNS else 1), _PART_BYTES_PER_COLUMN * columns)

    def cut(self, rows: int, row_bytes: float) -> Iterator[tuple[int, int, int]]:
        """Even ranges of rows that each fill a part at most: start, stop, and size as records."""
        row_bytes = max(1, row_bytes + self.row_overhead_bytes)
        count = -(-rows // max(1, int(self.part_bytes // row_bytes)))
        step = -(-rows // count) if rows else 1
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            yield start, stop, int((stop - start) * row_bytes)


class ReadAs(NamedTuple):
    """Hints for reading a column. A source with types of its own has no need of them."""

    #: The type that it will be stored in.
    target: Feature | None = None
    #: The `format` of its `Parsing`.
    format: Any = None
    #: Whether an image is wanted as its file is, unchecked and at its own size.
    as_is: bool = False


Columns = Mapping[str, ReadAs]


def fields_of(columns: Iterable[str], fields: Iterable[str]) -> list[str]:
    """The top-level fields that hold some leaf columns. A field's own name may have dots too."""
    wanted = {prefix for name in columns for prefix in prefixes(name)}
    return [name for name in fields if name in wanted]


class Cursors:
    """What one pass over the sources keeps open between parts: a stream's position, a shared buffer."""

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
        for key in reversed(list(self._open)):
            self.release(key)


@dataclass(kw_only=True)
class Part(ABC):
    """Consecutive rows of a source. A part can be pickled, so that a cluster can read it."""

    #: Roughly its size as records.
    record_bytes: int
    #: Its share of the source's size, for progress.
    source_bytes: float
    #: None if only reading can tell.
    rows: int | None
    #: Whether reaching it means decoding the part before it too.
    follows: bool = False

    def fetch(self, cursors: Cursors) -> "Part":
        """A copy that holds what must be read in order, as from a compressed stream. It is called in order."""
        return self

    def without_data(self) -> "Part":
        """A copy for a cluster, without any bytes that were read to find the part. Fetching reads them again."""
        return self

    @abstractmethod
    def read(self, columns: Columns) -> Batch:
        """At least these columns of a fetched part. It is called on any thread."""

    def infer(self, columns: Columns) -> Batch:
        """As `read`, for a caller that wants only the rows' number and types."""
        return self.read(columns)


@dataclass(frozen=True)
class Report:
    """What the user is told of how a source was read."""

    #: For the manifest: each file or folder, its format, and what was detected of it.
    detected: list[dict[str, Any]]
    notes: list[Note] = field(default_factory=list)
    #: The options that would fix what was detected. None where files disagree.
    options: dict[str, Any] = field(default_factory=dict)


class Source(ABC):
    #: What to call it in a message.
    label: str
    format: str
    size_bytes: int
    schema: pa.Schema
    #: An array is one feature that has no name of its own; all else has columns.
    is_array: bool = False
    #: Whether a column that it lacks, and another file has, is a column of gaps and no mistake.
    columns_vary: bool = False
    #: Columns that identify rows rather than describe them.
    ids: Sequence[str] = ()
    #: The labels, unless the user names others.
    labels: Sequence[str] = ()
    #: The column that says which time series a row belongs to, unless the user names another.
    series: str | None = None
    #: The splits that it declares. Its column SPLIT_COLUMN then names each row's.
    splits: Sequence[str] = ()
    #: The datasets of our own that its rows come from.
    datasets: Sequence[Manifest] = ()
    notes: Sequence[Note] = ()

    @cached_property
    def types(self) -> Types:
        """Its leaf columns, with all that is known of them before any row is read."""
        return infer_schema(self.schema)

    @abstractmethod
    def parts(self, scan: Scan) -> Iterator[Part]:
        """Where they are cut must depend on the data and the scan alone, since the bytes written follow from it."""

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        """Once the rows have been read with `columns`, and their batches have had these remarks."""
        return Report([{"path": self.label, "format": self.format}], list(self.notes))
