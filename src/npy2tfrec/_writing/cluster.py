"""A conversion's steps as tasks on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from .._errors import Npy2TfrecError, StorageError, UsageError, quoted, require
from .._format.manifest import Shard
from .._sources.protocol import Request, Source
from .options import Options
from .parts import Part, Resources, Surveyor, map_parts, parts_of
from .pipeline import Job, Progress, Shards, Written, write_parts
from .runners import LocalRunner, Surveyed
from .totals import Totals

Result = TypeVar("Result")

# Each task ends with a part-filled shard for each split, so a task is several shards long.
_SHARDS_PER_TASK = 4
_MAX_TASK_BYTES = 2 << 30
_QUEUED_TASKS_PER_THREAD = 3
_CONNECT_TIMEOUT_S = 10


def _list_parts(source: Source, request: Request) -> list[Part]:
    parts = []
    for part in parts_of(source, request):
        for piece in part.pieces:
            piece.forget_data()
        parts.append(part)
    return parts


def _survey_task(surveyor: Surveyor, resources: Resources, parts: list[Part]) -> list[Surveyed]:
    return [surveyed for _, surveyed in map_parts(surveyor, parts, resources)]


def _write_task(job: Job, resources: Resources, parts: list[Part]) -> dict[str, Any]:
    journal, name = job.journal, f"task-{parts[0].number}"
    if not journal.work.entry():
        raise StorageError(
            f"A worker cannot see {journal.folder}.", "Write to a bucket, or to a mount that all workers share."
        )
    done = journal.read(name)
    if done and all(journal.is_whole(Shard.from_json(shard)) for own in done["shards"].values() for shard in own):
        return done
    # Each attempt has file names of its own, so that one given up for lost cannot harm the one that counts.
    with closing(Shards(job, f"task{parts[0].number:05d}_{os.urandom(3).hex()}")) as shards:
        totals = [added.to_json(job.converter.schema) for _, added in write_parts(job, parts, shards, resources)]
        done = {"totals": totals, "shards": {s: [x.to_json() for x in own] for s, own in shards.finish().items()}}
    journal.write(name, done)
    return done


class ClusterRunner(LocalRunner):
    def __init__(self, options: Options, client: Any) -> None:
        self._client, self._resources = client, Resources(options.workers or 1, options.memory_bytes)
        self._task_bytes = min(_MAX_TASK_BYTES, _SHARDS_PER_TASK * options.shard_bytes)
        self._listed: tuple[Request, list[Part]] | None = None

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._result(self._submit(function, *arguments))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Bound beforehand, so that Dask does not search the arguments for keys and futures.
        return self._client.submit(lambda: function(*arguments), key=f"npy2tfrec-{os.urandom(8).hex()}")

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

    def parts(self, source: Source, request: Request) -> Iterable[Part]:
        if self._listed is None or self._listed[0] != request:
            self._listed = request, self.call(_list_parts, source, request)
        return self._listed[1]

    def _tasks(self, parts: Iterable[Part]) -> Iterator[list[Part]]:
        task: list[Part] = []
        weight = 0
        for part in parts:
            if weight >= self._task_bytes and not part.pieces[0].follows:
                yield task
                task, weight = [], 0
            task.append(part)
            weight += part.weight
        if task:
            yield task

    def _map(
        self, function: Callable[..., Result], subject: Any, parts: Iterable[Part]
    ) -> Iterator[tuple[list[Part], Result]]:
        pending: deque[tuple[list[Part], Any]] = deque()
        try:
            for task in self._tasks(parts):
                pending.append((task, self._submit(function, subject, self._resources, task)))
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

    def survey(self, surveyor: Surveyor, parts: Iterable[Part]) -> Iterator[tuple[Part, Surveyed]]:
        for task, results in self._map(_survey_task, surveyor, parts):
            yield from zip(task, results, strict=True)

    def write(self, job: Job, parts: Iterable[Part], progress: Progress) -> Written:
        written, schema = Written({}, Totals()), job.converter.schema
        for task, done in self._map(_write_task, job, parts):
            for added in done["totals"]:
                written.totals.merge(Totals.from_json(added, schema), schema)
            for split, shards in done["shards"].items():
                written.shards.setdefault(split, []).extend(map(Shard.from_json, shards))
            progress("Converting", sum(part.source_bytes for part in task))
        return written


@contextmanager
def cluster_runner(options: Options) -> Iterator[ClusterRunner]:
    if hasattr(options.scheduler, "submit"):
        yield ClusterRunner(options, options.scheduler)
        return
    address = getattr(options.scheduler, "scheduler_address", options.scheduler)
    if not isinstance(address, str) or not address:
        raise UsageError(f"--scheduler must be an address or a Dask Client, not {address!r}.")
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"Cannot reach a Dask scheduler at {quoted(address)}: {error}.", "Check the address, as in tcp://host:8786."
        ) from None
    with client:
        yield ClusterRunner(options, client)
