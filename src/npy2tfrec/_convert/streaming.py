"""`Writer`: rows and batches from the caller's own loop. They go to a temporary file, and are converted at the end."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NoReturn

from .._errors import SourceError, UsageError
from .._format.manifest import Manifest
from .._notes import Note
from .._options.checks import progress_bar
from .._options.convert import Options
from .._options.keywords import Path, with_options
from .._sources.opening.named import NamedSource
from .._storage import locate
from .._wording import counted
from .steps.conversion import check_runs_locally, open_conversion

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options.typed_dicts import ConvertKeywords


@with_options(Options)
class Writer:
    """Writes a dataset from rows or batches as they are made. It is the dataset that `convert` makes of those rows.

    Leaving the `with` block commits, as does `close()`. After an exception nothing is committed, and a dataset that
    was there stays whole. Until then the rows wait in a temporary file, about as large as they are in memory: in
    `output`, or in the temporary folder if that is a bucket. Any thread may write, but no other process.

    Args:
        output: The dataset's folder, on a disk or in a bucket.
        progress: Show a progress bar.
        **options:

    Raises:
        UsageError: An option is wrong, or `output` holds a dataset and neither `overwrite` nor `append` is set.
        StorageError: `output` cannot be written, or another writer has it.

    Example:
        with npy2tfrec.Writer("data", label="y", split={"train": 0.9, "val": 0.1}) as writer:
            for images, labels in loader:
                writer.write_batch({"x": model(images), "y": labels})
    """

    def __init__(self, output: Path, *, progress: bool = False, **options: "Unpack[ConvertKeywords]") -> None:
        self._is_open = False
        self._lock = threading.RLock()
        self._process_id = os.getpid()
        self._folder = locate(output)
        parsed_options = Options.parse(**options)
        check_runs_locally(parsed_options)
        self._manifest: Manifest | None = None
        self._failure: BaseException | None = None
        with ExitStack() as closers:
            conversion = open_conversion(self._folder, parsed_options, progress_bar(progress))
            self._conversion = closers.enter_context(conversion)
            self._spool, self._collector = self._conversion.open_spool(is_only_source=True)
            # Nothing has failed, so the folder stays claimed until the writer commits or is abandoned.
            self._closers = closers.pop_all()
        self._is_open = True

    def write(self, row: Mapping[str, Any]) -> None:
        """Add one row. Its buffers may be reused afterwards.

        Args:
            row: A number, text, bytes, a time, a list, an array, a tensor or a dict of those for each key. An absent
                key or None is a missing value.

        Raises:
            SourceError: A value cannot join its column. Rows are checked in groups, so a later call may
                raise it. It names the row and the key.
        """
        self._run_step(self._collector.add_row, row)

    def write_batch(self, batch: Any) -> None:
        """Add many rows. Their buffers may be reused afterwards.

        Args:
            batch: A dict of arrays, tensors or lists, each with the rows on its first axis; a DataFrame; or an Arrow
                batch or table.

        Raises:
            SourceError: The values differ in their number of rows, or one cannot join its column.
        """
        self._run_step(self._collector.add_batch, batch)

    def close(self) -> Manifest:
        """Convert the rows and commit the dataset. A second call only returns the manifest again.

        Raises:
            SourceError: There are no rows, or a value cannot be kept exactly.
        """
        self._check_process()
        with self._lock:
            if self._manifest is None:
                self._run_step(self._commit)
            return self.manifest

    def _commit(self) -> None:
        self._collector.finish()
        if not self._spool.rows:
            raise SourceError(
                f"The Writer of {self._folder} was given no rows.", "Call write() or write_batch() first."
            )
        self._manifest = self._conversion.run([NamedSource(None, self._spool)], stacklevel=5)
        self._is_open = False
        self._closers.close()

    def _run_step(self, step: Callable[..., None], *arguments: Any) -> None:
        """Run a step under the lock. One that fails may have taken some of its rows, so it ends the writer."""
        self._check_process()
        with self._lock:
            if self._failure is not None:
                raise UsageError(
                    f"The Writer of {self._folder} has failed, and committed nothing.", "Start again with a new Writer."
                ) from self._failure
            if not self._is_open:
                raise UsageError(f"The Writer of {self._folder} is closed.", "To add rows, make one with append=True.")
            try:
                step(*arguments)
            except BaseException as error:
                self._abandon(error)
                raise

    @property
    def _is_forked(self) -> bool:
        return os.getpid() != self._process_id

    def _check_process(self) -> None:
        if self._is_forked:
            raise self._other_process_error()

    def _other_process_error(self) -> UsageError:
        return UsageError(
            f"The Writer of {self._folder} belongs to the process that made it, and rows from another would be lost.",
            "Return the rows to that process and write them there, or give each process a Writer with its own folder.",
        )

    def __reduce__(self) -> NoReturn:
        """Refuse to be pickled, which is how a writer would be sent to another process."""
        raise self._other_process_error()

    def _abandon(self, error: BaseException) -> None:
        """Give up the rows and the folder, cleaning up as after this error in a `with` block."""
        if self._is_open:
            self._is_open = False
            self._failure = error
            self._closers.__exit__(type(error), error, error.__traceback__)

    @property
    def manifest(self) -> Manifest:
        """The dataset, once it is committed."""
        if self._manifest is None:
            raise UsageError(
                f"The Writer of {self._folder} has not committed.", "Leave its with block, or call close()."
            )
        return self._manifest

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        elif not self._is_forked:
            with self._lock:
                self._abandon(error)

    def __del__(self) -> None:
        is_open = getattr(self, "_is_open", False)  # A call with the wrong arguments never gets into __init__.
        if is_open and not self._is_forked:
            Note(f"{self!r} was never closed, so its rows are lost.").warn(stacklevel=2)

    def __repr__(self) -> str:
        if self._is_open:
            state = "open"
        elif self._manifest is None:
            state = "failed"
        else:
            state = "committed"
        return f"<Writer {str(self._folder)!r}: {counted(self._collector.rows, 'row')}, {state}>"
