"""Running the steps of a conversion that read the sources, as tasks on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..._errors import Npy2TfrecError, StorageError, UsageError, require
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import SizedSource
from ..._version import VERSION
from ..._wording import option, quoted
from ..._writer.totals import Totals
from ..._writer.writer import Job, Written
from .chunks import Chunk, Resources
from .local import LocalRunner
from .tasks import call_with_retries, list_chunks, map_task, write_task

Result = TypeVar("Result")

# Each task ends with a part-filled shard for each split, so a task is several shards long.
_SHARDS_PER_TASK = 4
_MAX_TASK_BYTES = 2 << 30
_QUEUED_TASKS_PER_THREAD = 3
_CONNECT_TIMEOUT_S = 10


class _SubmittedTask(NamedTuple):
    """The chunks of a task, and Dask's future of its result."""

    chunks: list[Chunk]
    future: Any


class ClusterRunner(LocalRunner):
    """A runner that leaves all reading and writing to the workers of a Dask `client`."""

    def __init__(self, options: Options, client: Any) -> None:
        _check_versions(client)
        self._client = client
        self._resources = Resources(options.workers or 1, options.memory_bytes)
        self._task_bytes = min(_MAX_TASK_BYTES, _SHARDS_PER_TASK * options.shard_bytes)
        # Listing chunks may take a pass over the source, so those of the latest scan are kept.
        self._listed_scan: Scan | None = None
        self._listed_chunks: list[Chunk] = []

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function on a worker, and wait for its result."""
        return _result_of(self._submit(function, *arguments))

    def chunks(self, source: SizedSource, scan: Scan) -> Iterable[Chunk]:
        """Return a source's chunks, which a worker lists."""
        if scan != self._listed_scan:
            self._listed_chunks = self.call(list_chunks, source, scan)
            self._listed_scan = scan
        return self._listed_chunks

    def map(
        self, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Generator[tuple[float, Result], None, None]:
        for _, results in self._run_tasks(partial(map_task, function), chunks):
            yield from results

    def write(
        self, job: Job, chunks: Iterable[Chunk], columns: WantedColumns, source_bytes: int, progress: Progress
    ) -> Written:
        """Have each task write shards of its own, and gather those and their totals in the order of the chunks."""
        schema = job.encoder.schema
        if job.reorders:
            raise UsageError(
                f"The rows are not in the order of {quoted(schema.time)}, and a cluster cannot sort them.",
                f"Leave out {option('scheduler')}.",
            )
        written = Written({}, Totals())
        for task_chunks, result in self._run_tasks(partial(write_task, job, columns), chunks):
            for totals in result.chunk_totals:
                written.totals.merge(Totals.from_json(totals, schema), schema)
            for split, shards in result.shards.items():
                written.shards.setdefault(split, []).extend(shards)
            progress("Converting", sum(chunk.source_bytes for chunk in task_chunks))
        return written

    def _run_tasks(
        self, task: Callable[[Resources, list[Chunk]], Result], chunks: Iterable[Chunk]
    ) -> Iterator[tuple[list[Chunk], Result]]:
        """Run a task on each group of chunks, a bounded number ahead. Yield each group and its result, in order."""
        pending: deque[_SubmittedTask] = deque()

        def finish_oldest() -> tuple[list[Chunk], Result]:
            oldest = pending.popleft()
            return oldest.chunks, _result_of(oldest.future)

        try:
            for group in self._group_into_tasks(chunks):
                pending.append(_SubmittedTask(group, self._submit(task, self._resources, group)))
                if len(pending) > self._queue_length():
                    yield finish_oldest()
            while pending:
                yield finish_oldest()
        except Npy2TfrecError:
            for submitted in pending:  # A running task cannot be stopped, and would write after the clean-up.
                with suppress(Exception):
                    submitted.future.result()
            raise
        finally:
            self._client.cancel([submitted.future for submitted in pending])

    def _group_into_tasks(self, chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
        """Yield the chunks of each task. A chunk that can be read only by decoding the one before shares its task."""
        group: list[Chunk] = []
        record_bytes = 0
        for chunk in chunks:
            if record_bytes >= self._task_bytes and not chunk.pieces[0].follows:
                yield group
                group = []
                record_bytes = 0
            group.append(chunk)
            record_bytes += chunk.record_bytes
        if group:
            yield group

    def _queue_length(self) -> int:
        """Return how many tasks may be pending. The cluster is asked each time, since it may grow or shrink."""
        threads = sum(self._client.nthreads().values())
        return _QUEUED_TASKS_PER_THREAD * max(1, threads)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Start a call on some worker, and return its future."""
        key = f"npy2tfrec-{os.urandom(8).hex()}"
        # The arguments are bound beforehand, so that Dask does not search them for keys and futures.
        return self._client.submit(lambda: call_with_retries(function, *arguments), key=key)


def _result_of(future: Any) -> Any:
    """Wait for a task's result. Raise any failure that is not one of our errors as a StorageError."""
    try:
        return future.result()
    except Npy2TfrecError:
        raise
    except Exception as error:
        raise StorageError(
            f"The cluster could not finish a task: {type(error).__name__}: {error}",
            "Check the workers' logs, and that each has this version of npy2tfrec.",
        ) from error


def _check_versions(client: Any) -> None:
    """Refuse a cluster unless every worker has this version of the package."""
    # This is source text, since a function of ours could not be unpickled where the package is missing or differs.
    program = "getattr(__import__('npy2tfrec'), '__version__', None)"
    for worker, version in client.run(eval, program, {}, on_error="return").items():
        if version != VERSION:
            installed = f"npy2tfrec {version}" if isinstance(version, str) else "no npy2tfrec that it can import"
            raise UsageError(
                f"The worker {worker} has {installed}, and this machine has {VERSION}.",
                "Install the same version on every worker, and start them again.",
            )


@contextmanager
def cluster_runner(options: Options) -> Iterator[ClusterRunner]:
    """Give a runner for the cluster that the options name. A client that the user passed is left open."""
    is_client = hasattr(options.scheduler, "submit")
    if is_client:
        yield ClusterRunner(options, options.scheduler)
    else:
        with _connect(options.scheduler) as client:
            yield ClusterRunner(options, client)


def _connect(scheduler: Any) -> Any:
    """Return a Dask client for a cluster object or an address."""
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address:
        raise UsageError(f"{option('scheduler')} must be an address or a Dask Client, not {address!r}.")
    distributed = require("distributed", "dask", option("scheduler"))
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"Cannot reach a Dask scheduler at {quoted(address)}: {error}.", "Check the address, as in tcp://host:8786."
        ) from None
