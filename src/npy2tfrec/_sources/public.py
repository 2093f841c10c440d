"""`npy2tfrec.Source`: what another package implements to add a file format. `batched.py` adapts it to `base.py`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from io import BufferedReader
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa

from .._storage import locate
from .formats.streams import SeekableFile


class Source(ABC):
    """One file of a format, as Arrow record batches.

    Name a subclass in the entry-point group `npy2tfrec.sources`, and its files convert like any others: from folders,
    globs and buckets, and on Dask. The entry point's name is the format's. An instance may also be passed to `convert`.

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
        """The file as a seekable binary stream, wherever it is."""
        return BufferedReader(SeekableFile(locate(self.path)), 1 << 20)

    @abstractmethod
    def schema(self) -> pa.Schema:
        """The schema of every batch."""

    def parts(self) -> Iterable[Any]:
        """A value for each run of rows that can be read alone, in order. For Dask, they and the source are pickled."""
        return [None]

    @abstractmethod
    def read(self, part: Any) -> Iterable[pa.RecordBatch]:
        """The rows of a part, a few MiB at a time.

        It is called once to count the rows and again to convert them, and must give the same rows each time. A batch's
        memory must not be reused for the next.
        """
