"""`Source`: the one contract for all that can be converted, from a plug-in's format to two sources side by side.

A source has a schema, lists its parts, and reads them as Arrow. To add a format, write a subclass in `formats/`, and a
line in `registry.py`. For arrays, subclass `ArraySource`, which leaves only the reading of some rows to you.

A *part* is a unit that can be read alone, such as a row group. A *piece* is as many rows as one thread reads at once.
A *step* changes each piece's batch on behalf of a wrapping source, as by renaming its columns.

A source can be written in two ways:

- **Plainly,** as plug-ins are. `parts` gives any values, and `read` yields the record batches of one. The registry
  wraps such a source in a `CountedSource`, which reads it once to learn its sizes.
- **With sizes,** as a `SizedSource`, if it knows them. `parts` gives `Part`s, and `partition.py` cuts those into
  `Piece`s. `read` then gets a `Request` for one piece, on any thread, and returns one `Batch`. What must be read in
  order needs a `PieceCursor`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from typing import Any, BinaryIO, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from .._columns.batch import Batch, NoteCounts
from .._columns.evidence import Types
from .._columns.from_arrow import infer_schema
from .._format.conventions import TextConventions
from .._format.manifest import Manifest
from .._notes import Note
from .._storage import locate
from .._storage.seekable import SeekableFile
from .record_batches import BatchSizes
from .scan import Scan, WantedColumns

_BUFFER_BYTES = 1 << 20


class Source(ABC):
    """One file of a format, as Arrow record batches.

    Name a subclass in the entry-point group `npy2tfrec.sources`, and its files convert like any others: from folders,
    globs and buckets, and on Dask. The entry point's name is the format's. An instance may also be passed to `convert`.
    It needs only `extensions`, `schema`, `read` and perhaps `parts`.

    Args:
        path: The file, on a disk or in a bucket.
    """

    #: The endings of its files' names, such as (".fasta", ".fa"). One that unpacks files itself adds ".fa.gz".
    extensions: ClassVar[tuple[str, ...]] = ()

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self, 'path', '')!r})"

    def open(self) -> BinaryIO:
        """Return the file as a seekable binary stream, wherever it is."""
        return BufferedReader(SeekableFile(locate(self.path)), _BUFFER_BYTES)

    @abstractmethod
    def schema(self) -> pa.Schema:
        """Return the schema of every batch."""

    def parts(self) -> Iterable[Any]:
        """Give a value for each run of rows that can be read alone, in order. Dask pickles them, and the source."""
        return [None]

    @abstractmethod
    def read(self, part: Any) -> Iterable[pa.RecordBatch] | Any:
        """Yield the rows of a part, a few MiB at a time.

        It is called once to count the rows and again to convert them, and must give the same rows each time. A batch's
        memory must not be reused for the next.
        """


class SizedSource(Source):
    """A source that knows the number and the sizes of its rows, and so can be cut into pieces without being read.

    Its members are not those of `Source` itself, so that a plug-in may use their names for its own purposes.
    """

    #: What to call the source in a message, such as its path. It has nothing to do with `labels`.
    label: str
    #: The name of its format, for the manifest.
    format: str
    #: Its size where it is stored, for showing progress.
    size_bytes: int
    #: An array is one feature that has no name of its own. All other sources have named columns.
    is_array: bool = False
    #: Whether it may lack columns that other files have, as JSON Lines may. Their values then count as missing.
    columns_vary: bool = False
    #: The columns that identify rows rather than describe them.
    ids: Sequence[str] = ()
    #: The columns that a model is to predict, unless the user names others.
    labels: Sequence[str] = ()
    #: The column that says which time series a row belongs to, unless the user names another.
    series: str | None = None
    #: The column by whose values its rows have to share a split, as the tiles of one image do.
    group_key: str | None = None
    #: The columns that hold a class for each pixel, if their types cannot say so.
    masks: Sequence[str] = ()
    #: The splits that it declares. Its column SPLIT_COLUMN then names each row's.
    splits: Sequence[str] = ()
    #: The manifests of the npy2tfrec datasets that its rows come from, if it reads any.
    datasets: Sequence[Manifest] = ()
    #: What the user should be told of how it was opened.
    notes: Sequence[Note] = ()

    def schema(self) -> pa.Schema:
        raise NotImplementedError(f"{type(self).__name__} has neither a schema nor types")

    @cached_property
    def types(self) -> Types:
        """Its leaf columns, with all that is known of them before any row is read.

        A source sets this, and has no `schema`, if Arrow cannot say it all: a CSV file has no types, for example.
        """
        return infer_schema(self.schema())

    def parts_for(self, scan: Scan) -> Iterable["Part | Piece"]:
        """Give the parts, if their sizes depend on the columns. A source that must cut itself gives pieces.

        They must follow from the data and the scan alone, since the bytes that are written follow from them.
        """
        return self.parts()

    def open_cursor(self, spare_bytes: int) -> "PieceCursor | None":
        """Return a cursor, if its pieces cannot be read independently. It may hold on to `spare_bytes` of memory."""
        return None

    def row_name(self, row: int) -> str:
        """Return what a message calls one of its rows."""
        return f"{self.label}, row {row:,}"

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> "Report":
        """Say how it was read, once all the rows have been read with `columns` and their batches left these counts."""
        return Report([{"path": self.label, "format": self.format}], list(self.notes))


@dataclass(frozen=True)
class Part:
    """A run of rows that can be read without the source's other rows, such as an array or a row group."""

    rows: int
    #: The mean size of a row's values in memory.
    row_bytes: float
    #: Whatever the source needs to find these rows. Each of the part's pieces has it too.
    key: Any = None
    #: Its share of the source's `size_bytes`, if that is not the size of its values.
    source_bytes: float | None = None
    #: Whether a row can be reached only by decoding those before it, as in a compressed stream.
    is_sequential: bool = False
    #: How its size is spread over its rows, if that is known. Rows far larger than the mean are then cut finer.
    batch_sizes: BatchSizes | None = None
    #: Ascending rows at which a new piece must start.
    breaks: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Consecutive rows of a source, few enough for one thread to read at once. It can be pickled, for a cluster."""

    #: The source that reads it.
    source: SizedSource
    key: Any = None
    #: How many rows it has, or None if only reading can tell.
    rows: int | None
    #: Whether its steps leave another number of rows than that, which only reading can tell.
    steps_change_rows: bool = False
    #: The number of its first row within its part, and within the source.
    start: int = 0
    first_row: int = 0
    ends_part: bool = True
    #: Roughly its size as records.
    record_bytes: int
    #: Its share of the source's `size_bytes`.
    source_bytes: float
    #: Whether reaching it means decoding the piece before it too. A cluster then keeps the two in one task.
    follows: bool = False
    #: What the source's cursor fetched for it.
    data: Any = field(default=None, repr=False)
    #: What wrapping sources do to its batches, the innermost first.
    steps: tuple["Step", ...] = ()

    @property
    def stop(self) -> int:
        """The number of the row after its last, within its part."""
        assert self.rows is not None
        return self.start + self.rows

    def locate(self, column: str, row: int) -> str:
        """Return what a message calls one of its rows."""
        return self.source.row_name(self.first_row + row)

    def then(self, step: "Step") -> "Piece":
        """Return the same rows, with one more step done to their batches."""
        return replace(self, steps=(*self.steps, step))

    def read(self, columns: WantedColumns, *, types_only: bool = False) -> Batch:
        """Return at least these columns. `Fetcher` must have fetched the piece first. Any thread may call this."""
        if self.steps:
            # The outermost step gets a request for the piece without that step, and reads it in turn.
            inner = replace(self, steps=self.steps[:-1])
            return self.steps[-1](Request(inner, columns, types_only))
        batch = self.source.read(Request(self, columns, types_only))
        assert isinstance(batch, Batch)
        return batch


class Request(NamedTuple):
    """A piece, and what is wanted of it."""

    piece: Piece
    columns: WantedColumns
    #: Whether only the number of rows and the columns' types are wanted. The batch may then give `types`, not values.
    types_only: bool

    def read(self) -> Batch:
        """Return what the piece gives. A step calls this, and changes the result."""
        return self.piece.read(self.columns, types_only=self.types_only)


#: Answers a request by reading its piece and changing the batch. It must be picklable.
Step = Callable[[Request], Batch]


class PieceCursor(Protocol):
    """What a source keeps open from one piece to the next, such as a stream. Only one thread uses it."""

    def fetch(self, piece: Piece) -> Any:
        """Return a piece's `data`. Pieces come in order, though some may be left out or come again."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Report:
    """What the user is told of how a source was read."""

    #: For the manifest: each file or folder, its format, and what was detected of it.
    detected: list[dict[str, Any]]
    notes: list[Note] = field(default_factory=list)
    #: The options that would state what was detected, such as {"header": True}. A value is None where files disagree.
    options: dict[str, Any] = field(default_factory=dict)
    conventions: TextConventions = field(default_factory=TextConventions)
