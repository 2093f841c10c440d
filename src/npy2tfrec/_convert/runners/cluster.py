"""A conversion's steps as tasks on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..._errors import Npy2TfrecError, StorageError, UsageError, option, quoted, require
from ..._format.manifest import Shard
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import Source
from ..._version import VERSION
from ..._writer.totals import Totals
from ..._writer.writer import Job, TaskWriter, Written
from .chunks import Chunk, Resources, chunks_of, map_chunks
from .local import LocalRunner, feed

Result = TypeVar("Result")

# Each task ends with a part-filled shard for each split, so a task is several shards long.
_SHARDS_PER_TASK = 4
_MAX_TASK_BYTES = 2 << 30
_QUEUED_TASKS_PER_THREAD = 3
_CONNECT_TIMEOUT_S = 10
_ATTEMPTS = 3


def _attempts(function: Callable[..., Result], *arguments: Any) -> Result:
    """Only a fault of the storage may pass. Bad data would be as bad again, so Dask's own retries are not used."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(StorageError):
            return function(*arguments)
    return function(*arguments)


def _check_versions(client: Any) -> None:
    # Source text, since a function of ours could not be unpickled where the package is missing or is another version.
    program = "getattr(__import__('npy2tfrec'), '__version__', None)"
    for worker, found in client.run(eval, program, {}, on_error="return").items():
        if found != VERSION:
            theirs = f"npy2tfrec {found}" if isinstance(found, str) else "no npy2tfrec that it can import"
            raise UsageError(
                f"The worker {worker} has {theirs}, and this machine has {VERSION}.",
                "Install the same version on every worker, and start them again.",
            )


def _list_chunks(source: Source, scan: Scan) -> list[Chunk]:
    """Return all the chunks, without any bytes that were read to find them. Each task reads its own again."""
    chunks = chunks_of(source, replace(scan, is_preliminary=False))
    return [replace(chunk, pieces=[replace(piece, data=None) for piece in chunk.pieces]) for chunk in chunks]


def _map_task(
    function: Callable[[Chunk], Result], resources: Resources, chunks: list[Chunk]
) -> list[tuple[float, Result]]:
    return list(map_chunks(function, chunks, resources))


def _write_task(job: Job, columns: WantedColumns, resources: Resources, chunks: list[Chunk]) -> dict[str, Any]:
    journal, name = job.journal, f"task-{chunks[0].number}"
    if not journal.work.entry():
        raise StorageError(
            f"A worker cannot see {journal.folder}.", "Write to a bucket, or to a mount that all workers share."
        )
    done = journal.read(name)
    if done and all(journal.is_whole(Shard.from_json(shard)) for own in done["shards"].values() for shard in own):
        return done
    writer = TaskWriter(job, chunks[0].number)
    shards = feed(writer, chunks, columns, resources, lambda *_: None).shards
    done = {"totals": writer.chunk_totals, "shards": {s: [x.to_json() for x in own] for s, own in shards.items()}}
    journal.write(name, done)
    return done


class ClusterRunner(LocalRunner):
    def __init__(self, options: Options, client: Any) -> None:
        _check_versions(client)
        self._client, self._resources = client, Resources(options.workers or 1, options.memory_bytes)
        self._task_bytes = min(_MAX_TASK_BYTES, _SHARDS_PER_TASK * options.shard_bytes)
        self._listed: tuple[Scan, list[Chunk]] | None = None

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._result(self._submit(function, *arguments))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Bound beforehand, so that Dask does not search the arguments for keys and futures.
        return self._client.submit(lambda: _attempts(function, *arguments), key=f"npy2tfrec-{os.urandom(8).hex()}")

    @staticmethod
    def _result(future: Any) -> Any:
        try:
            return future.result()
        except Npy2TfrecError:
            raise
        except Exception as error:
            raise StorageError(
                f"The cluster could not finish a task: {type(error).__name__}: {error}",
                "Check the workers' logs, and that each has this version of npy2tfrec.",
            ) from error

    def chunks(self, source: Source, scan: Scan) -> Iterable[Chunk]:
        if self._listed is None or self._listed[0] != scan:
            self._listed = scan, self.call(_list_chunks, source, scan)
        return self._listed[1]

    def _tasks(self, chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
        task: list[Chunk] = []
        record_bytes = 0
        for chunk in chunks:
            if record_bytes >= self._task_bytes and not chunk.pieces[0].follows:
                yield task
                task, record_bytes = [], 0
            task.append(chunk)
            record_bytes += chunk.record_bytes
        if task:
            yield task

    def _map(self, function: Callable[..., Result], chunks: Iterable[Chunk]) -> Iterator[tuple[list[Chunk], Result]]:
        pending: deque[tuple[list[Chunk], Any]] = deque()
        try:
            for task in self._tasks(chunks):
                pending.append((task, self._submit(function, self._resources, task)))
                if len(pending) > _QUEUED_TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values())):
                    yield pending[0][0], self._result(pending.popleft()[1])
            while pending:
                yield pending[0][0], self._result(pending.popleft()[1])
        except Npy2TfrecError:
            for _, future in pending:  # A running task cannot be stopped, and would write after the clean-up.
                with suppress(Exception):
                    future.result()
            raise
        finally:
            self._client.cancel([future for _, future in pending])

    def map(
        self, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Generator[tuple[float, Result], None, None]:
        for _, results in self._map(partial(_map_task, function), chunks):
            yield from results

    def write(
        self, job: Job, chunks: Iterable[Chunk], columns: WantedColumns, source_bytes: int, progress: Progress
    ) -> Written:
        if job.reorders:
            raise UsageError(
                f"The rows are not in the order of {quoted(job.encoder.schema.time)}, and a cluster cannot sort them.",
                f"Leave out {option('scheduler')}.",
            )
        written, schema = Written({}, Totals()), job.encoder.schema
        for task, done in self._map(partial(_write_task, job, columns), chunks):
            for added in done["totals"]:
                written.totals.merge(Totals.from_json(added, schema), schema)
            for split, shards in done["shards"].items():
                written.shards.setdefault(split, []).extend(map(Shard.from_json, shards))
            progress("Converting", sum(chunk.source_bytes for chunk in task))
        return written


@contextmanager
def cluster_runner(options: Options) -> Iterator[ClusterRunner]:
    if hasattr(options.scheduler, "submit"):
        yield ClusterRunner(options, options.scheduler)
        return
    address = getattr(options.scheduler, "scheduler_address", options.scheduler)
    if not isinstance(address, str) or not address:
        raise UsageError(f"{option('scheduler')} must be an address or a Dask Client, not {address!r}.")
    distributed = require("distributed", "dask", option("scheduler"))
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"Cannot reach a Dask scheduler at {quoted(address)}: {error}.", "Check the address, as in tcp://host:8786."
        ) from None
    with client:
        yield ClusterRunner(options, client)
