"""A dry run: what converting would detect and store, going by the first part of the sources."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .._errors import SourceError
from .._format.schema import Feature
from .._format.validation import read_manifest
from .._records.columns import Column
from .._sources.discover import open_sources, parse_sources
from .._sources.protocol import Fetched
from .assembly import detected_sources, notes_of
from .inheritance import inherit, named_as_stored
from .options import Options
from .parts import Converted, Part, Resources, map_parts
from .planning import Plan
from .runners import LocalRunner
from .schema import PLAIN_INTEGERS
from .selection import select
from .splits import Splitter


@dataclass(frozen=True)
class Preview:
    sources: list[dict[str, Any]]
    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    notes: list[str]
    #: The first rows, and how many those are.
    head: dict[str, Column]
    rows_read: int
    rows: int
    rows_are_exact: bool
    output_bytes: int
    #: Whether any CSV column is written with a decimal point.
    has_points: bool


def preview(sources: Any, options: Options) -> Preview:
    base = None if options.like is None else read_manifest(options.like)
    options, given = inherit(options, base), parse_sources(sources)
    source = named_as_stored(open_sources(given, options.for_sources, None).source, given, base)
    selection = select(source, options, base)
    splitter = Splitter("single", {"": 1}, None, 0)
    plan = Plan(source, selection, splitter, options, LocalRunner(options), lambda *_: None, None)
    plan.begin()
    converter = replace(plan.converter(), measure=False)

    def convert(part: Part, fetched: list[Fetched]) -> tuple[dict[str, Column], Converted]:
        return converter.columns(fetched)[1], converter(part, fetched)

    with closing(plan.parts()) as parts:  # type: ignore[type-var]
        first = list(map_parts(convert, islice(parts, 1), Resources(1, 0)))
        is_whole = next(iter(parts), None) is None
    if not first or not first[0][1][0]:
        raise SourceError(f"{source.label} has no rows.")
    part, (head, converted) = first[0]
    records, known = converted.records[""], plan.part_rows()
    multiple = 1 if is_whole else source.size_bytes / max(1, part.source_bytes)
    rows = sum(known) if known else round(len(records) * multiple)
    schema, totals = plan.schema, converted.totals
    return Preview(
        detected_sources(source, schema, totals),
        schema.features,
        schema.labels,
        schema.ids,
        notes_of(source, schema, totals),
        head,
        len(records),
        rows,
        bool(known) or is_whole,
        len(records.data) * rows // len(records),
        any(":dot" in s and s not in PLAIN_INTEGERS for s in schema.spellings.values() if s),
    )
