"""The steps of a conversion that read the sources, run on this machine's threads."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .._sources.findings import Findings
from .._sources.protocol import Request, Source
from .._threads import usable_cores
from .options import Options
from .parts import Part, Resources, Surveyor, map_parts, parts_of
from .pipeline import Job, Progress, Written, write_locally

Result = TypeVar("Result")
Surveyed = tuple[Findings, dict[str, int]]


class LocalRunner:
    def __init__(self, options: Options) -> None:
        self._resources = Resources(options.workers or usable_cores(), options.memory_bytes)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run something that reads the sources."""
        return function(*arguments)

    def parts(self, source: Source, request: Request) -> Iterable[Part]:
        return parts_of(source, request)

    def survey(self, surveyor: Surveyor, parts: Iterable[Part]) -> Iterator[tuple[Part, Surveyed]]:
        return map_parts(surveyor, parts, self._resources)

    def write(self, job: Job, parts: Iterable[Part], progress: Progress) -> Written:
        return write_locally(job, parts, self._resources, progress)
